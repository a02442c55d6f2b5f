"""Parquet files and tables in memory, with their embedded files and class names."""

from decimal import Decimal
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from outsample.data.tables import Table, from_object, read_table
from outsample.errors import InputError


def content(row):
    return None if row == 3 else f"file {row}".encode()


def dataset(rows=range(100), names=("cat", "dog")):
    """Its images are no images, so that decoding one would fail."""
    label = datasets.ClassLabel(names=list(names))
    features = datasets.Features({"image": datasets.Image(), "label": label, "tags": datasets.Sequence(label)})
    columns = {
        "image": [{"bytes": content(row), "path": f"{row}.png"} for row in rows],
        "label": [row % 2 for row in rows],
        "tags": [[row % 2] for row in rows],
    }
    return datasets.Dataset(pa.table(columns, schema=features.arrow_schema))


@pytest.fixture(params=["parquet", "shards", "arrow", "pandas", "dataset"])
def table(request, tmp_path):
    arrow = dataset().data.table
    pq.write_table(arrow, tmp_path / "all.parquet", row_group_size=40)
    pq.write_table(arrow[:35], tmp_path / "part-2.parquet")
    pq.write_table(arrow[35:], tmp_path / "part-10.parquet")
    if pattern := {"parquet": "all.parquet", "shards": "part-*"}.get(request.param):
        return read_table(tmp_path / pattern)
    return from_object({"arrow": arrow, "pandas": arrow.to_pandas(), "dataset": dataset()}[request.param])


@pytest.mark.parametrize("rows", [range(100), [], [99], [3, 39, 39, 40, 85], [90, 2, 41, 2, 3]])
def test_embedded_files_come_in_the_order_asked(table, rows):
    assert list(table.files["image"].read(np.array(rows))) == [content(row) for row in rows]


def test_embedded_files_stay_out_of_the_frame(table):
    assert table.order == ["image", "label", "tags"]
    assert list(table.frame.columns) == ["label", "tags"]
    assert table.files["image"].paths == [f"{row}.png" for row in range(100)]
    assert len(table.files["image"]) == len(table.folders) == 100


def test_two_passes_can_interleave(table):
    column = table.files["image"]
    pairs = zip(column.read(np.arange(50)), column.read(np.arange(50, 100)), strict=True)
    assert list(pairs) == [(content(row), content(row + 50)) for row in range(50)]


def test_one_huge_row_group_is_streamed(tmp_path):
    rng = np.random.default_rng(0)
    files = pa.table({"image": [rng.bytes(20_000) for _ in range(2_000)]})
    pq.write_table(files, tmp_path / "t.parquet", write_batch_size=16)
    before = pa.total_allocated_bytes()
    column = read_table(tmp_path / "t.parquet").files["image"]
    held = [pa.total_allocated_bytes() - before for _ in column.read(np.arange(2_000))]
    assert len(held) == 2_000
    assert max(held) < files.nbytes / 4


def test_class_names_are_read_from_parquet(tmp_path):
    dataset(range(2)).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.names == {"label": ["cat", "dog"], "tags": ["cat", "dog"]}
    assert table.frame["label"].tolist()[:2] == [0, 1]


def test_parquet_types_suit_a_model(tmp_path):
    frame = pd.DataFrame({"price": [Decimal("0.07"), None], "kind": pd.Categorical(["b", "a"])}, index=[7, 3])
    frame.to_parquet(tmp_path / "t.parquet", index=True)
    expected = frame.reset_index(drop=True).assign(price=[0.07, np.nan])
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet").frame, expected, check_exact=True)


def test_a_cut_off_parquet_file_is_refused(tmp_path):
    path = tmp_path / "t.parquet"
    dataset(range(2)).to_parquet(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_table(path)


def test_a_dataset_keeps_its_selection():
    chosen = dataset().shuffle(seed=0).select(range(10, 30))
    rows = [int(cell["path"][:-4]) for cell in chosen.with_format("arrow")[:]["image"].to_pylist()]
    table = from_object(chosen)
    assert table.frame["label"].tolist() == [row % 2 for row in rows]
    assert table.files["image"].paths == [f"{row}.png" for row in rows]
    assert list(table.files["image"].read(np.arange(20))) == [content(row) for row in rows]


def test_a_dataset_dict_gains_a_split_column():
    table = from_object(datasets.DatasetDict(train=dataset(range(2)), test=dataset([5])))
    assert table.frame["split"].tolist() == ["train", "train", "test"]
    assert table.names["label"] == ["cat", "dog"]


def test_a_data_frame_is_left_as_it_was():
    images = [Image.new("L", (2, 2)), Image.new("L", (3, 3))]
    frame = pd.DataFrame({" kind": pd.Categorical(["b", "a"]), 0: images, "raw": [None, b"x"]}, index=[5, 5])
    before = frame.copy()
    table = from_object(frame)
    table.frame["new"] = 1
    pd.testing.assert_frame_equal(frame, before)
    assert table.order == ["kind", "0", "raw"]
    assert table.frame["kind"].dtype == "category"
    assert table.frame["0"][1] is images[1]
    assert list(table.files["raw"].read(np.arange(2))) == [None, b"x"]
    assert table.folders[1] == Path.cwd()


def test_a_named_index_becomes_a_column():
    assert from_object(pd.DataFrame({"id": ["a"], "x": [1]}).set_index("id")).order == ["id", "x"]


def test_other_objects_are_not_tables():
    assert from_object(np.zeros((2, 2))) is None
    with pytest.raises(InputError, match="no rows"):
        from_object(pd.DataFrame({"a": []}))


def test_stacked_tables_may_differ_in_columns():
    first = from_object(pd.DataFrame({"x": [1], "kind": pd.Categorical(["a"]), "image": [b"x"], "note": ["n"]}))
    second = from_object(pd.DataFrame({"kind": pd.Categorical(["b"]), "image": ["b.png"], "y": [2]}))
    table = Table.concat([first, second])
    expected = {"x": [1, np.nan], "kind": pd.Categorical(["a", "b"]), "note": ["n", np.nan], "y": [np.nan, 2]}
    pd.testing.assert_frame_equal(table.frame, pd.DataFrame(expected))
    assert table.files["image"].paths == [None, "b.png"]
    assert list(table.files["image"].read(np.arange(2))) == [b"x", None]


def test_stacking_never_mixes_two_codings_of_the_classes():
    first = from_object(dataset([0, 1]))
    table = Table.concat([first, from_object(dataset([0], names=("dog", "cat")))])
    assert table.frame.to_dict("list") == {"label": ["cat", "dog", "dog"], "tags": [["cat"], ["dog"], ["dog"]]}
    assert table.names == {}
    spelled = Table.concat([first, from_object(pd.DataFrame({"label": ["cat"]}))])
    assert spelled.frame["label"].tolist() == ["cat", "dog", "cat"]
