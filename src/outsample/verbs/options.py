"""The options that verbs share, each described once for Python and for the command line."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any


@dataclass(frozen=True)
class Help:
    """`kind` is what the command line parses; Python callers may pass richer objects."""

    text: str
    panel: str = "Run"
    metavar: str | None = None
    kind: Any = str
    argument: bool = False


Place = str | os.PathLike[str]
Names = str | Sequence[Any] | None


def _column(text: str) -> Help:
    return Help(text, "Data", "COLUMN")


Data = Annotated[
    Any, Help("A folder of files, or a Parquet, CSV, TSV or JSON Lines table, or a glob of tables.", argument=True)
]
Test = Annotated[Any, Help("Test rows, from a second file or folder. DATA is then the training set.", "Data", "FILE")]
Target = Annotated[Any, Help("New data to judge the model on. Labels are optional.", "Data", "DATA")]
Window = Annotated[int | None, Help("Rows in each window of a stream; else one for each file.", "Data", "N", int)]
Input = Annotated[Names, _column("The column of images, audio or text, or a table's feature columns: a,b,c.")]
Label = Annotated[Any, _column("The label column, or several 0/1 columns: a,b,c.")]
Split = Annotated[Any, _column("The column that says train, validation or test.")]
Group = Annotated[Any, _column("The column of rows that belong together, such as a patient's.")]
Domain = Annotated[Any, _column("The column that says where a row comes from; `file` for the files of a glob.")]
Time = Annotated[Any, _column("The column of dates or times.")]
Coordinates = Annotated[Names, Help("The columns of latitude and longitude, in degrees.", "Data", "LAT,LON")]
Mask = Annotated[Any, _column("The column of masks that mark the object in each image.")]
Drop = Annotated[Names, Help("Columns to ignore.", "Data", "A,B", list[str])]
Task = Annotated[
    str | None, Help("classification, multilabel or regression, where the guess is wrong.", "Data", "TASK")
]
LabelSeparator = Annotated[str | None, Help("What separates several labels in one cell, such as '|'.", "Data", "TEXT")]
Unseen = Annotated[Names, Help("Classes to treat as never seen.", "Data", "A,B", list[str])]
Population = Annotated[
    Any, Help("Rows like those that the model will meet, or strata with a `share` column.", "Data", "FILE")
]

Adjust = Annotated[Names, Help("Confounders to hold fixed when groups are compared.", "Checks", "A,B", list[str])]
Ways = Annotated[int | None, Help("The classes in a few-shot episode; 5 by default.", "Checks", "N", int)]
Shots = Annotated[Names | int, Help("The examples of each class; 1,5 by default.", "Checks", "A,B", list[str])]
Episodes = Annotated[int | None, Help("The episodes for every few-shot figure.", "Checks", "N", int)]
Invariant = Annotated[
    Any, Help("Changes that must not matter: mirror, case and so on, or file.py:function.", "Checks", "A,B", list[str])
]

Models = Annotated[
    Any,
    Help(
        "A timm or transformers name, a folder, file.py:function, FILE.joblib, sklearn:ClassName, column:NAME, "
        "probabilities:NAME or embeddings:NAME. Repeat it to compare several.",
        "Model", "M", list[str],
    ),
]  # fmt: skip
SecondOpinion = Annotated[
    Any, Help("A strong, independent model, to estimate the score on --target with; or none.", "Model", "M")
]
Weights = Annotated[
    Place | Sequence[Place] | None,
    Help(
        "Your own weights for that architecture; a quoted glob for a series of checkpoints.", "Model", "FILE", list[str]
    ),
]
Backbone = Annotated[
    Any, Help("A fitted predictor's backbone, if it has moved or was a Python object.", "Model", "M", list[str])
]
Classes = Annotated[Any, Help("The names of the head's outputs, one on each line, in order.", "Model", "FILE")]
Head = Annotated[str, Help("Score the model's own head, or a linear probe.", "Model", "auto|own|probe")]
Layers = Annotated[Names, Help("The layers to examine, by name or pattern.", "Model", "A,B", list[str])]
TrustPickle = Annotated[bool, Help("Load a pickle, which can run any code.", "Model", kind=bool)]
TrustRemoteCode = Annotated[bool, Help("Run the code that a checkpoint comes with.", "Model", kind=bool)]

Metric = Annotated[
    str | Callable[..., float] | None,
    Help(
        "accuracy, balanced_accuracy, macro_f1, auc, average_precision, sensitivity, specificity, r2, mae, rmse "
        "or file.py:function.",
        "Metric", "NAME",
    ),
]  # fmt: skip
Positive = Annotated[Any, Help("The class that counts as positive.", "Metric", "CLASS")]
Threshold = Annotated[
    float | None, Help("The probability from which the positive class is called.", "Metric", "P", float)
]
Floor = Annotated[
    float | None, Help("The worst score that is still of use, under corruptions and attacks.", "Metric", "SCORE", float)
]

Attack = Annotated[Names, Help("Gradient attacks to add to the corruptions.", metavar="fgsm,pgd", kind=list[str])]
Out = Annotated[Place | None, Help("The run folder to write.", metavar="FOLDER")]
Only = Annotated[Names, Help("The checks to run.", metavar="A,B", kind=list[str])]
FailOn = Annotated[str | None, Help("Exit with 1 on a finding this severe.", metavar="warning|error")]
NoExamples = Annotated[bool, Help("Keep your images, sounds, texts and file names out of the report.", kind=bool)]
Seed = Annotated[int, Help("The same seed gives the same report.", metavar="N", kind=int)]
Device = Annotated[str, Help("Where networks run.", metavar="auto|cpu|cuda|mps")]
Ray = Annotated[str | None, Help("Run networks on Ray: local, or a cluster's address.", metavar="local|ADDRESS")]
Precision = Annotated[str, Help("auto takes bfloat16 where it is faster and agrees.", metavar="auto|float32|bfloat16")]
