import json

import made
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from copy_cases import clouds, picture
from PIL import ImageOps
from typer.testing import CliRunner

import outsample
from outsample.cache import Cache
from outsample.cli import app
from outsample.data.load import load
from outsample.data.tables import read_table

SUFFIXES = [".csv", ".tsv", ".jsonl", ".parquet"]


def loaded(data, **options):
    return load(data, {"task": None, **options}, Cache.default())


def names(samples):
    return samples.targets.spelled(samples.targets.y).tolist()


def warnings(data, **options):
    return made.found(outsample.audit(data, "sklearn:DummyClassifier", only="leaks", **options)).warnings


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_row_and_cell_reads_back(suffix, tmp_path):
    frame = made.table(100).assign(label=["-x", "=1+1", "@a", 'b,"c"'] * 25, tiny=np.arange(100) * 1e-20)
    result = outsample.split(frame, out=tmp_path / f"out{suffix}")
    assert list(result) == ["id", "split", *frame] and result["id"].tolist() == list(range(100))
    pd.testing.assert_frame_equal(result[list(frame)], frame)
    pd.testing.assert_frame_equal(read_table(tmp_path / f"out{suffix}").frame, result, check_dtype=False, atol=0)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_lists_of_labels_read_back(suffix, tmp_path):
    frame = made.table(60).assign(label=[["a"], ["a", "b"], []] * 20)
    outsample.split(frame, out=tmp_path / f"out{suffix}")
    assert names(loaded(tmp_path / f"out{suffix}")) == ["a", "a|b", ""] * 20


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_folder_becomes_a_manifest_that_works_from_elsewhere(suffix, tmp_path, monkeypatch):
    folder = made.folder(tmp_path / "pictures", *made.pictures(2, 10), made.alternating(20))
    (tmp_path / "far/away").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "far/away")
    monkeypatch.chdir(tmp_path)
    result = outsample.split("pictures", out=f"link/new/out{suffix}")
    monkeypatch.chdir(tmp_path / "far")
    for again in (loaded(result), loaded(tmp_path / f"link/new/out{suffix}")):
        assert (again.inputs.hashes == loaded(folder).inputs.hashes).all() and (again.ids == loaded(folder).ids).all()
    assert again.column("image")[0].startswith("../")


@pytest.fixture
def embedded(tmp_path):
    """Thirty pictures, a mirrored copy of each, and ten exact copies, in the Hugging Face layout."""
    rng = np.random.default_rng(0)
    images = [picture(128 + 30 * clouds(48, 3, rng) + 40 * clouds(48, 10, rng)) for _ in range(30)]
    images += [*map(ImageOps.mirror, images), *images[:10]]
    cells = [{"bytes": made.encoded(image), "path": f"{row}.png"} for row, image in enumerate(images)]
    features = {"label": {"_type": "ClassLabel", "names": ["zebra", "ant"]}}
    table = pa.table({"image": cells, "label": np.arange(70) % 2, "split": np.repeat(["train", "test"], 35)})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, tmp_path / "in.parquet")
    return tmp_path / "in.parquet"


def test_copies_stay_together_and_parquet_keeps_files_and_names(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr("outsample.data.export.BATCH_ROWS", 16)
    result = outsample.split(embedded, out=tmp_path / "out.parquet")
    assert result["split"].groupby(np.arange(70) % 30).nunique().max() == 1
    assert warnings(embedded) == {"leak"} and not warnings(tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["image"].to_pylist() == pq.read_table(embedded)["image"].to_pylist()
    for again in (loaded(tmp_path / "out.parquet"), loaded(outsample.split(embedded))):
        assert names(again) == ["zebra", "ant"] * 35 and (again.inputs.hashes == loaded(embedded).inputs.hashes).all()


def test_text_formats_refuse_embedded_files(embedded, tmp_path):
    with pytest.raises(outsample.InputError, match=r"embedded files.*\.parquet"):
        outsample.split(embedded, out=tmp_path / "out.csv")


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255)])
def test_arrays_of_pictures_are_embedded(scale, tmp_path):
    x, y = made.pictures(2, 10)
    outsample.split((x * scale, y), out=tmp_path / "out.parquet")
    rows = np.arange(20)
    assert (loaded(tmp_path / "out.parquet").inputs.raw(rows) == loaded((x * scale, y)).inputs.raw(rows)).all()


def test_groups_and_time_leave_nothing_for_audit_to_find():
    frame = made.table(600).assign(who=np.arange(600) % 30, time=np.arange(600) // 30)
    assert warnings(frame.assign(split=made.alternating(600)[np.arange(600) // 7]), group="who")
    result = outsample.split(frame, group="who")
    assert set(result["split"]) == {"train", "validation", "test", "unused"} and not warnings(result, group="who")


def test_places_stay_together():
    rng, town = np.random.default_rng(0), np.arange(900) % 30
    places = rng.uniform(-60, 60, (30, 2))[town] + rng.normal(0, 0.01, (900, 2))
    result = outsample.split(made.table(900).assign(lat=places[:, 0], lon=places[:, 1]), coordinates="lat,lon")
    assert result["split"].groupby(town).nunique().max() == 1


def test_unseen_classes_shares_and_unlabelled_rows():
    frame = made.table(400).assign(label=["a", "b", "c", None] * 100)
    result = outsample.split(frame, unseen="c", validation_share=0, test_share=0.4)
    assert result.fillna("").value_counts(["label", "split"]).to_dict() == {
        **{(name, "train"): 60 for name in "ab"},
        **{(name, "test"): 40 for name in "ab"},
        ("c", "test"): 100,
        ("", "unused"): 100,
    }


def test_the_seed_decides():
    first, again, other = (outsample.split(made.table(), seed=seed)["split"] for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_an_id_column_and_an_old_split_are_not_doubled():
    frame = made.table(50).assign(ID=np.arange(50) + 100, part="train")
    result = outsample.split(frame, split="part")
    assert list(result) == ["id", "split", "a", "b", "c", "colour", "label"] and result["id"][0] == 100


@pytest.mark.parametrize(
    ("options", "words"),
    [({"test_share": 0.95}, "under 1"), ({"group": "label"}, "only 2 independent"), ({"unseen": "yes,no"}, "train on")],
)
def test_impossible_splits_are_refused(options, words):
    with pytest.raises(outsample.InputError, match=words):
        outsample.split(made.table(50), label="label", **options)


def test_the_command_gives_an_account_and_replaces_only_its_own_files(tmp_path):
    source, out = tmp_path / "in.csv", tmp_path / "out.csv"
    made.table(100).to_csv(source, index=False)

    def run(data, out):
        return CliRunner().invoke(app, ["split", str(data), "--out", str(out)])

    assert "100 rows: 70 train (70%), 10 validation (10%), 20 test (20%)." in run(source, out).output
    assert run(source, out).exit_code == 0
    before = source.read_bytes(), out.read_bytes()
    assert [run(*paths).exit_code for paths in [(out, source), (out, out), (tmp_path / "o*.csv", out)]] == [2, 2, 2]
    assert (source.read_bytes(), out.read_bytes()) == before


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_formulas_stay_text_and_read_back_the_same(tmp_path, suffix):
    frame = made.table(100).assign(label=["=1+1", "'=1+1", "'tis", "-"] * 25).rename(columns={"a": "@a"})
    outsample.split(frame, out=tmp_path / f"out{suffix}")
    written = pd.read_csv(tmp_path / f"out{suffix}", sep="," if suffix == ".csv" else "\t")
    assert list(written["label"][:4]) == ["'=1+1", "''=1+1", "'tis", "-"]
    assert "'@a" in written
    read = read_table(tmp_path / f"out{suffix}").frame
    assert list(read["label"]) == list(frame["label"])
    assert "@a" in read
