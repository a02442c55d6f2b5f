import json

import datasets
import made
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torchvision.datasets import ImageFolder

from outsample import InputError
from outsample.cache import Cache
from outsample.data import splits
from outsample.data.load import load
from outsample.data.screen import screen

X, Y = made.pictures(classes=3, each=8)


def read(data, **options):
    return load(data, {"task": None, **options}, Cache())


def names(samples):
    return list(samples.targets.spelled(samples.targets.y))


def pixels(samples):
    return np.stack([np.asarray(samples.inputs.decode(item)) for item in samples.inputs.read(samples.everything)])


def manifest(root):
    paths = [path.relative_to(root).as_posix() for path in sorted(made.folder(root, X, Y).glob("*/*.png"))]
    return pd.DataFrame({"Image": paths, "LABEL": Y})


def saved(root, name, write):
    write(manifest(root), root / name)
    return root / name


def embedded():
    return pa.table({"image": [{"bytes": made.encoded(x), "path": None} for x in X], "label": Y})


def parquet(root):
    pq.write_table(embedded().slice(0, 11), root / "part-2.parquet", row_group_size=4)
    pq.write_table(embedded().slice(11), root / "part-10.parquet")
    return root / "part-*.parquet"


def hugging_face(root):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "ant", "bee"]))
    return datasets.Dataset.from_dict({"image": [Image.fromarray(x) for x in X], "label": list(Y)}, features)


def hugging_face_file(root):
    hugging_face(root).to_parquet(root / "data.parquet")
    return root / "data.parquet"


FORMS = {
    "folder": lambda root: made.folder(root, X, Y),
    "csv": lambda root: saved(root, "m.csv", lambda frame, path: frame.to_csv(path)),
    "tsv": lambda root: saved(root, "m.tsv", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
    "jsonl": lambda root: saved(root, "m.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
    "windows paths": lambda root: saved(
        root, "m.csv", lambda frame, path: frame.assign(Image=frame["Image"].str.replace("/", "\\")).to_csv(path)
    ),
    "parquet glob": parquet,
    "arrow": lambda root: embedded(),
    "pandas": lambda root: pd.DataFrame({"file": [root / path for path in manifest(root)["Image"]], "label": Y}),
    "hugging face": hugging_face,
    "hugging face file": hugging_face_file,
    "arrays": lambda root: (X, Y),
    "floats": lambda root: (X / 255, list(Y)),
    "mapping": lambda root: {"image": [Image.fromarray(x) for x in X], "label": Y},
    "image folder": lambda root: ImageFolder(made.folder(root, X, Y)),
    "image folder with a transform": lambda root: ImageFolder(made.folder(root, X, Y), np.asarray),
    "dataset": lambda root: [(torch.from_numpy(x), label) for x, label in zip(X, Y, strict=True)],
    "loader": lambda root: torch.utils.data.DataLoader(list(zip(X, Y, strict=True)), batch_size=5),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(form, tmp_path):
    samples = read(FORMS[form](tmp_path))
    assert names(samples) == list(Y)
    assert np.array_equal(pixels(samples), X)


@pytest.mark.parametrize("data", [(X, Y), made.table(24)], ids=["image", "table"])
def test_the_contract_of_every_kind_of_input(data):
    inputs, rows = read(data).inputs, np.array([7, 2, 19])
    part = inputs.take(rows)
    assert (len(inputs), len(part)) == (24, 3)
    assert inputs.hashes.dtype == np.uint64
    assert len(set(inputs.hashes)) == len(set(inputs.copy_keys())) == 24
    assert np.array_equal(part.hashes, inputs.hashes[rows])
    assert not inputs.unreadable().any()
    assert np.isfinite(inputs.raw(rows)).all()
    assert len(inputs.raw(rows)) == len(inputs.features(rows)) == 3
    assert all(len(frame) == 24 for frame in inputs.traits().values())
    assert inputs.examples(rows, list("abc")) == part.examples(np.arange(3), list("abc"))
    assert not len(inputs.near_copies(np.arange(12), np.arange(12, 24)).row)


def test_litter_is_no_row_and_no_class(tmp_path):
    made.folder(tmp_path, X, Y)
    for name in (".DS_Store", "ant/._0.jpg", "__MACOSX/ant/0.png", "ant/Thumbs.db", ".ipynb_checkpoints/0.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"litter")
    (tmp_path / "猫").mkdir()
    (tmp_path / "猫" / "写真.JPG").write_bytes(made.encoded(X[0], "JPEG"))
    samples = read(tmp_path)
    assert (len(samples), samples.targets.classes) == (25, ["ant", "bee", "cat", "猫"])
    assert list(samples.ids) == sorted(samples.ids)


def test_split_folders_in_any_spelling(tmp_path):
    samples = read(made.folder(tmp_path, X, Y, ["Train", "valid", "dev", "Testing"] * 6))
    assert np.bincount(samples.split).tolist() == [6, 12, 6]
    assert samples.targets.classes == ["ant", "bee", "cat"]


@pytest.mark.parametrize("parts", [["train", "exam"], ["learn", "exam"]])
def test_an_unknown_split_is_refused_by_name(parts, tmp_path):
    with pytest.raises(InputError, match="exam"):
        read(made.folder(tmp_path, X, Y, parts * 12))
    with pytest.raises(InputError, match="exam"):
        read((X, Y), split=parts * 12)


def test_a_class_may_have_folders_of_its_own(tmp_path):
    samples = read(made.folder(tmp_path, X, [f"{label}/roll-{row // 4}" for row, label in enumerate(Y)]))
    assert names(samples) == list(Y)


def test_unreadable_files_are_left_out_up_to_a_twentieth(tmp_path):
    x, y = made.pictures(classes=2, each=20)
    paths = sorted(made.folder(tmp_path, x, y).glob("*/*"))
    paths[0].write_bytes(b"")
    paths[1].write_bytes(made.encoded(x[1], "JPEG")[:-300])
    screened = screen(read(tmp_path))
    assert list(screened.loaded.ids[screened.unreadable]) == ["ant/0000.png", "ant/0001.png"]
    assert len(screened.samples) == 38
    paths[2].write_bytes(paths[2].read_bytes()[:500])
    with pytest.raises(InputError, match=r"3 of the 40 .*ant/0000\.png"):
        screen(read(tmp_path))


def labelled(labels, **options):
    return read(pd.DataFrame({"x": range(len(labels)), "label": labels}), **options).targets


def test_spellings_of_a_label_are_one_class():
    targets = labelled(["Cat", "cat", " cat", "1", "1.0", "", None])
    assert targets.classes == ["1", "cat"]
    assert targets.y.tolist() == [1, 1, 1, 0, 0, -1, -1]
    assert labelled(["0", "1", "n/a", "1"]).labelled.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("labels", "options", "task"),
    [
        ([0, 1, 2] * 10, {}, "classification"),
        (list(range(30)), {}, "regression"),
        (list(range(30)), {"task": "classification"}, "classification"),
        ([0.5, 1.5, 2.25] * 10, {}, "regression"),
        ([0, 1, 2] * 10, {"task": "regression"}, "regression"),
        (["tench, Tinca tinca", "cardigan", "Cardigan, Welsh corgi"], {}, "classification"),
        ([[1, 0], [0, 1]], {}, "classification"),
    ],
)
def test_the_task_is_guessed_or_given(labels, options, task):
    assert labelled(labels, **options).task == task


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([["a", "b"], [], ["b"]], {}),
        (["a|b", None, "B"], {"label_separator": "|"}),
        (["['a', 'b']", "[]", "['b']"], {}),
        ([[1, 1], [0, 0], [0, 1]], {}),
    ],
)
def test_several_labels_in_a_row(labels, options):
    targets = labelled(labels, **options)
    assert (targets.task, targets.y.astype(int).tolist()) == ("multilabel", [[1, 1], [0, 0], [0, 1]])
    assert targets.labelled.all()


@pytest.mark.parametrize("labels", [["Effusion|Edema", "Mass"], ["a; b", "a", "b"], ["a,b", "b,c", "c,a"]])
def test_a_compound_label_is_never_silently_one_class(labels):
    with pytest.raises(InputError, match="--label-separator"):
        labelled(labels)


def test_several_label_columns_must_be_flags():
    frame = pd.DataFrame({"x": [1, 2, 3], "p": [1, 0, None], "q": [True, False, True], "r": [0, -1, 1]})
    samples = read(frame, label="p,q", drop="r")
    assert (samples.inputs.columns, samples.targets.labelled.tolist()) == (["x"], [True, True, False])
    with pytest.raises(InputError, match="'r' has '-1' in row 2"):
        read(frame, label="p,r")


def test_columns_with_a_role_are_no_features(tmp_path):
    frame = made.table(6).assign(ID=range(10, 16), Split="train", Group=1, Domain="d", Time="2024-01-31", extra=0)
    frame.to_csv(tmp_path / "t.csv")
    samples = read(tmp_path / "t.csv", drop="extra")
    assert samples.inputs.columns == ["a", "b", "c", "colour"]
    assert list(samples.ids) == list(range(10, 16))


def test_a_stray_cell_among_numbers_is_named():
    frame = pd.DataFrame({"weight": ["1.5", "n/a", "12 kg", "3", "4"], "label": list("ababa")})
    with pytest.raises(InputError, match=r"row 3 of column 'weight'.*12 kg"):
        read(frame)


def test_a_second_file_holds_the_test_rows():
    train, test = made.table(4), made.table(2, seed=1).rename(columns=str.upper)
    samples = read(train, test=test[test.columns[::-1]])
    assert list(samples.ids) == ["0", "1", "2", "3", "test:0", "test:1"]
    assert samples.split.tolist() == [splits.TRAIN] * 4 + [splits.TEST] * 2
    assert samples.inputs.features(np.array([5]))["a"][0] == test["A"][1]
    with pytest.raises(InputError, match="lacks 'label'"):
        read(train, test=test.drop(columns="LABEL"))


def test_a_tables_hashes_follow_content_not_form(tmp_path):
    frame = made.table(9).assign(count=range(9))
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, frame.astype({"count": float}).to_dict("records"))))
    assert np.array_equal(read(frame[frame.columns[::-1]]).inputs.hashes, read(tmp_path / "t.jsonl").inputs.hashes)
