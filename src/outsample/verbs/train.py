"""`train`: fine-tuning, with generalization tracked."""

from typing import TYPE_CHECKING, Annotated, Any

from outsample.verbs import options as o

if TYPE_CHECKING:
    from outsample.verbs.train_report import TrainReport


def _training(text: str, metavar: str | None = None, kind: Any = str) -> o.Help:
    return o.Help(text, "Training", metavar, kind)


def _remedy(text: str, metavar: str | None = None, kind: Any = str) -> o.Help:
    return o.Help(text, "Remedies", metavar, kind)


Model = Annotated[
    Any, o.Help("The network to start from: a timm or transformers name, a folder or file.py:function.", "Model", "M")
]
Objective = Annotated[
    Any,
    _training(
        "erm (the default), coral, dann, irm, group-dro, hsic, contrastive, triplet, n-pair, lifted, angular, simclr, "
        "prototypical, maml, ewc or si. Name several to compare them.",
        "A,B", list[str],
    ),
]  # fmt: skip
Select = Annotated[
    str,
    _training(
        "What picks the checkpoint: the score on validation rows or on a held-out domain, g on held-out classes, or "
        "nothing.",
        "validation|domain|g|last",
    ),
]
Steps = Annotated[int, _training("How many updates.", "N", int)]
BatchSize = Annotated[int, _training("The rows in each update.", "N", int)]
Rate = Annotated[float, _training("AdamW's first learning rate. It falls in a line to zero.", "RATE", float)]
EvalEvery = Annotated[int | None, _training("Steps between checkpoints; a fifth of all by default.", "N", int)]
EvalRows = Annotated[int, _training("The most rows of each kind that a checkpoint is measured on.", "N", int)]
Freeze = Annotated[str | None, _training("Leave the network as it is up to this layer; all trains the head.", "LAYER")]
Seeds = Annotated[Any, _training("How many seeds to train each objective with, or which.", "N|A,B", list[str])]
KeepAll = Annotated[bool, _training("Also keep every checkpoint's weights, in checkpoints/.", kind=bool)]

WeightDecay = Annotated[float, _remedy("AdamW's weight decay.", "RATE", float)]
Dropout = Annotated[float, _remedy("The share of the features to drop.", "SHARE", float)]
Augment = Annotated[Any, _remedy("Random changes, such as auto, or rotate:10,flip.", "A,B", list[str])]
Adversarial = Annotated[float, _remedy("Train on attacked inputs of this strength, in 255ths.", "STRENGTH", float)]
Patience = Annotated[int | None, _remedy("Stop early after this many checkpoints with no gain.", "N", int)]
Swad = Annotated[bool, _remedy("Keep the dense average of the weights (SWAD).", kind=bool)]
Prune = Annotated[float, _remedy("The share of the weights to set to zero, the smallest first.", "SHARE", float)]
Auxiliary = Annotated[str | None, _remedy("A second label to learn beside the first.", "COLUMN")]
Teacher = Annotated[Any, _remedy("A model whose outputs are learnt too (distillation).", "M")]


def train(
    data: o.Data,
    model: Model = None,
    *,
    out: o.Out = None,
    objective: Objective = None,
    select: Select = "validation",
    steps: Steps = 500,
    batch_size: BatchSize = 64,
    lr: Rate = 2e-4,
    eval_every: EvalEvery = None,
    eval_rows: EvalRows = 1000,
    freeze: Freeze = None,
    seeds: Seeds = None,
    keep_all: KeepAll = False,
    weight_decay: WeightDecay = 0.0,
    dropout: Dropout = 0.0,
    augment: Augment = None,
    adversarial: Adversarial = 0.0,
    patience: Patience = None,
    swad: Swad = False,
    prune: Prune = 0.0,
    auxiliary: Auxiliary = None,
    teacher: Teacher = None,
    test: o.Test = None,
    input: o.Input = None,
    label: o.Label = None,
    split: o.Split = None,
    group: o.Group = None,
    domain: o.Domain = None,
    time: o.Time = None,
    drop: o.Drop = None,
    task: o.Task = None,
    label_separator: o.LabelSeparator = None,
    unseen: o.Unseen = None,
    weights: o.Weights = None,
    layers: o.Layers = None,
    backbone: o.Backbone = None,
    trust_pickle: o.TrustPickle = False,
    trust_remote_code: o.TrustRemoteCode = False,
    metric: o.Metric = None,
    positive: o.Positive = None,
    fail_on: o.FailOn = None,
    no_examples: o.NoExamples = False,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    precision: o.Precision = "auto",
    ray: o.Ray = None,
) -> "TrainReport":
    """Fine-tune a network, and watch how it generalizes as it learns. Repeat a killed command to resume it."""
    options = dict(locals())
    from outsample.verbs import training

    return training.run(options)
