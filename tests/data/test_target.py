import made
import numpy as np
import pandas as pd
import pytest

from outsample.cache import Cache
from outsample.data.load import load
from outsample.data.screen import screen
from outsample.data.target import load_target
from outsample.errors import InputError


def read(source, data, **options):
    options = {"task": None, **options}
    return load_target(data, screen(load(source, options, Cache())).samples, options, Cache())


def changes(target):
    return {(change.column, change.kind): int(change.rows.sum()) for change in target.changes}


def test_classes_are_matched_by_name_and_labels_may_be_partial():
    new = made.table(5, 1).assign(label=["YES", None, "maybe", " yes", None]).rename(columns=str.upper)
    target = read(made.table(), new)
    assert target.samples.targets.y.tolist() == [1, -1, -1, 1, -1]
    assert target.unknown.tolist() == [False, False, True, False, False]
    assert (target.unknown_classes, target.changes) == (["maybe"], [])


def test_labels_and_role_columns_are_optional():
    source = made.table().assign(group=np.arange(400) // 4, time=np.arange(400), split="train")
    target = read(source, made.table(30, 1).drop(columns="label").assign(extra=1, split="live"))
    assert not target.samples.targets.labelled.any()
    assert target.samples.units.independent
    assert target.samples.inputs.columns == ["a", "b", "c", "colour"]


def test_a_glob_remembers_files_and_a_column_that_one_of_them_lost(tmp_path):
    made.table(3, 1).to_csv(tmp_path / "day-2.csv", index=False)
    made.table(4, 2).drop(columns=["b", "label"]).to_csv(tmp_path / "day-10.csv", index=False)
    source = made.table(401)
    target = read(source, str(tmp_path / "day-*.csv"))
    assert target.file.tolist() == [0] * 3 + [1] * 4
    assert target.samples.targets.labelled.tolist() == [True] * 3 + [False] * 4
    assert changes(target) == {("b", "lost"): 4}
    assert (target.samples.column("b")[3:] == source["b"].median()).all()


def test_retyped_columns_new_categories_and_blanks_are_recorded():
    new = made.table(4, 1).assign(a=["1 kg", "2 kg", "3", "n/a"], colour=["red", "pink", "pink", "blue"], c=np.nan)
    target = read(made.table(), new)
    assert changes(target) == {
        ("a", "retyped"): 2,
        ("a", "missing"): 1,
        ("colour", "categories"): 2,
        ("c", "missing"): 4,
    }
    assert target.samples.column("a")[2] == 3
    assert changes(read(made.table(), made.table(4, 1).assign(colour=[1, 2, 3, 1]))) == {("colour", "retyped"): 4}


@pytest.mark.parametrize("dtype", [object, "category"])
def test_codes_that_a_file_read_as_numbers_are_the_same_categories(dtype):
    source = made.table().assign(colour=pd.Series(["02134", "A1", "B2", "C3"] * 100, dtype=dtype))
    target = read(source, made.table(2, 1).assign(colour=2134))
    assert (target.changes, target.samples.column("colour").tolist()) == ([], ["02134"] * 2)


def test_arrays_stand_for_the_input_columns_in_order():
    source = made.table().drop(columns="colour").rename(columns={"label": "outcome"})
    target = read(source, (np.arange(6.0).reshape(2, 3), ["no", "yes"]), label="outcome")
    assert target.samples.column("c").tolist() == [2, 5]
    assert target.samples.targets.y.tolist() == [0, 1]


def test_several_labels_are_matched_by_name():
    source = made.table(4).assign(label=[["p"], ["q"], ["p", "r"], []])
    target = read(source, made.table(3).assign(label=[["r"], None, ["q", "z"]]))
    assert target.samples.targets.y.tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert (target.samples.targets.labelled.tolist(), target.unknown_classes) == ([True, False, True], ["z"])


@pytest.mark.parametrize("pattern", ["", "*.png"])
def test_unreadable_files_are_left_out_and_rows_keep_their_place(tmp_path, pattern):
    x, y = made.pictures(2, 15)
    made.folder(tmp_path, x, [""] * 30)
    (tmp_path / "0003.png").write_bytes(b"")
    target = read((x, y), tmp_path / pattern)
    assert target.samples.origin.tolist() == [row for row in range(30) if row != 3]
    assert len(target.unreadable) == 1
    assert not target.samples.targets.labelled.any()


def test_data_of_another_kind_is_refused():
    with pytest.raises(InputError, match="none of the input columns"):
        read(made.table(), pd.DataFrame({"z": [1]}))
    with pytest.raises(InputError, match="nor another of images"):
        read(made.pictures(2, 3), made.table(5))
