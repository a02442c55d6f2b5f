"""`split`: a train, validation and test split in which nothing leaks."""

from typing import TYPE_CHECKING, Annotated

from outsample.verbs import options as o

if TYPE_CHECKING:
    import pandas as pd


def split(
    data: o.Data,
    *,
    out: Annotated[o.Place | None, o.Help("The .parquet, .csv, .tsv or .jsonl file to write.", metavar="FILE")] = None,
    validation_share: Annotated[float, o.Help("The share of rows for validation.", metavar="P", kind=float)] = 0.1,
    test_share: Annotated[float, o.Help("The share of rows for the test.", metavar="P", kind=float)] = 0.2,
    test: Annotated[object, o.Help("More rows, from a second file or folder, to split anew.", "Data", "FILE")] = None,
    input: o.Input = None,
    label: o.Label = None,
    split: Annotated[object, o.Help("The column of an earlier split, which is replaced.", "Data", "COLUMN")] = None,
    group: o.Group = None,
    domain: o.Domain = None,
    time: o.Time = None,
    coordinates: o.Coordinates = None,
    drop: o.Drop = None,
    task: o.Task = None,
    label_separator: o.LabelSeparator = None,
    unseen: Annotated[o.Names, o.Help("Classes to keep for the test alone.", "Data", "A,B", list[str])] = None,
    seed: Annotated[int, o.Help("The same seed gives the same split.", metavar="N", kind=int)] = 0,
) -> "pd.DataFrame":
    """Write a stratified split that keeps copies, groups and regions on one side, and tests on the latest rows."""
    options = dict(locals())
    from outsample.verbs import splitting

    return splitting.run(options)
