"""`Tracker`: the checkpoint series, taken from inside a training loop."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from outsample.errors import InputError
from outsample.report import Report
from outsample.verbs import options as o

if TYPE_CHECKING:
    from outsample.levels.tasks.checkpoints import Snapshot
    from outsample.study import Study


class Tracker:
    """Follow a model's score and g as it trains.

        tracker = outsample.Tracker(held_out_data, unseen=["fox", "owl"])
        for epoch in range(30):
            train_one_epoch(model)
            print(tracker(model, step=epoch))
        tracker.report(out="run")

    The options are `audit`'s. It works on a copy of the model and writes no cache, so training is as without it.
    """

    def __init__(self, data: o.Data, model: Any = None, *, preprocessing: Any = None, **options: Any) -> None:
        import inspect

        from outsample.cache import Cache
        from outsample.data.load import load
        from outsample.data.screen import require_labels, screen
        from outsample.engine.views import Prepared
        from outsample.models.networks.loaded import own_randomness
        from outsample.verbs import auditing, setup
        from outsample.verbs.audit import audit

        bound = inspect.signature(audit).bind(data, **options)
        bound.apply_defaults()
        self._options = dict(bound.arguments)
        self._named = auditing.check_names(self._options["only"])
        setup.check_common(self._options)
        setup.claim_out(self._options)
        with own_randomness(self._options["seed"], getattr(data, "generator", None)):
            samples = load(data, {**self._options, "hint": setup.task_hint(self._options, [])}, Cache())
        require_labels(samples)
        self._screened, self._prepared = screen(samples), Prepared()
        self._model, self._preprocessing = model, preprocessing
        self._snapshots: list[Snapshot] = []
        self._study: Study | None = None

    def __call__(self, model: Any = None, step: int | None = None) -> dict[str, float]:
        """Measure the model as it is now. Returns its headline figures by name, ready to be logged."""
        from outsample.cache import Cache
        from outsample.engine.views import Engine
        from outsample.levels.tasks import checkpoints
        from outsample.models.networks.loaded import device_of, own_randomness, unwrapped
        from outsample.models.resolve import resolve
        from outsample.study import Study
        from outsample.verbs import setup

        model = self._model if model is None else model
        module, preprocessing = model if isinstance(model, tuple) else (model, self._preprocessing)
        if not hasattr(module, "state_dict"):
            raise InputError("A Tracker is called with the torch module that is being trained.")
        steps = [shot.step for shot in self._snapshots]
        step = int(step) if step is not None else steps[-1] + 1 if steps else 0
        if steps and step <= steps[-1]:
            raise InputError(f"Steps must rise, but {step} follows {steps[-1]}.")
        options = {**self._options, "only": self._named or ["score", "unseen"]}
        options["device"] = device_of(module) if options["device"] == "auto" else options["device"]
        with own_randomness(options["seed"]):
            name = type(unwrapped(module)).__name__
            (network,) = resolve({name: (module, preprocessing) if preprocessing else module}, options, Cache())
            network.step = step
            samples = setup.introduce(self._screened.samples, [network], options)
            self._screened = replace(self._screened, samples=samples)
            if options["classes"] is None:
                options["classes"] = self._trained_classes(network.card.head)
                options["head"] = "own" if options["classes"] and options["head"] == "auto" else options["head"]
            self._study = Study(
                self._screened, [network], Engine(Cache(), options["precision"], self._prepared), options
            )
            self._snapshots.append(checkpoints.snapshot(self._study, network, step))
        return {name: figure.value for name, figure in self._snapshots[-1].figures.items()}

    def report(self, out: o.Out = None) -> Report:
        """The report that `audit` gives for a series of checkpoints, of all the calls so far."""
        from outsample.levels.tasks import checkpoints
        from outsample.models.networks.loaded import own_randomness
        from outsample.verbs import auditing, reporting

        study = self._study
        if study is None:
            raise InputError("The Tracker has not been called with a model yet.")
        options = {**self._options, "out": out or self._options["out"]}
        with own_randomness(options["seed"]):
            results = auditing.results(
                study, self._named, {"checkpoints": lambda: checkpoints.summarize(study, self._snapshots)}
            )
            return reporting.finish(reporting.report("audit", study, options, results), options)

    def _trained_classes(self, head: Any) -> list[str] | None:
        """Integer labels are the very outputs that a training loss compares them with."""
        from outsample.data.columns import names_in

        samples = self._screened.samples
        if head is None or head.names or samples.targets.task == "regression":
            return None
        stored = samples.table.names.get(samples.roles["label"][0])
        if not stored and samples.targets.values().dtype.kind != "i":
            return None
        if head.width == 1 and samples.targets.task == "classification":
            return ["0", "1"] if not stored else stored[:2]
        names = [stored[index] if stored and index < len(stored) else str(index) for index in range(head.width)]
        # Outputs for unseen classes would mean that the loop renumbers its labels, which only --classes can say.
        unseen = {samples.targets.code(name) for name in names_in(self._options["unseen"])}
        renumbered = head.width < len(samples.targets.classes) and unseen & set(map(samples.targets.code, names))
        return None if renumbered else names
