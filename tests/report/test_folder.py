import csv
import json
import os
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from outsample.errors import InputError
from outsample.report.folder import atomic, claim, read_run, write_table


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_json(folder, **changes):
    path = folder / "report.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_a_saved_run_reads_back(audit, tmp_path):
    audit.save(tmp_path / "new" / "run")
    document, rows = read_run(tmp_path / "new" / "run")
    assert document == audit.to_dict()
    assert list(rows["id"]) == ["a", "b"]
    assert sorted(contents(tmp_path / "new" / "run")) == document["files"]


def test_saving_twice_gives_the_same_bytes(audit, tmp_path):
    audit.save(tmp_path)
    before = contents(tmp_path)
    audit.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_new_run_removes_stale_files_and_no_others(audit, tmp_path):
    folder = tmp_path / "run"
    audit.save(folder)
    for path in (folder / "notes.txt", tmp_path / "outside.txt"):
        path.write_text("mine")
    edit_json(folder, files=[*audit.to_dict()["files"], "../outside.txt", str(tmp_path / "outside.txt"), "..", 3])
    audit.results = [result for result in audit.results if result.check != "leaks"]
    audit.save(folder)
    assert set(contents(folder)) == {"notes.txt", "report.html", "report.json", "rows.parquet"}
    assert (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize("name", ["report.json", "report.html", "rows.parquet", "leaks.csv"])
def test_other_peoples_files_are_never_overwritten(audit, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    for write in (claim, audit.save):
        with pytest.raises(InputError, match=name):
            write(tmp_path)
    assert contents(tmp_path) == {name: b'{"format": 1}'}


def test_saving_checks_names_that_claim_could_not_know(audit, tmp_path):
    (tmp_path / "pairs.csv").write_text("mine")
    audit.results[0].files["pairs.csv"] = pd.DataFrame({"a": [1]})
    claim(tmp_path)
    with pytest.raises(InputError, match=r"pairs\.csv"):
        audit.save(tmp_path)


@pytest.mark.parametrize("out", ["file", "file/run"])
def test_a_file_is_no_folder(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        claim(tmp_path / out)


def test_a_read_only_folder_is_refused(tmp_path):
    tmp_path.chmod(0o500)
    if os.access(tmp_path, os.W_OK):
        pytest.skip("this user may write anywhere")
    with pytest.raises(InputError, match="not writable"):
        claim(tmp_path / "run")


@pytest.mark.parametrize("writes", range(1, 5))
def test_a_stopped_save_is_not_read_and_does_not_block_the_next(audit, tmp_path, monkeypatch, writes):
    replace, calls = Path.replace, count()

    def stop_midway(draft, path):
        if next(calls) == writes:
            raise KeyboardInterrupt
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", stop_midway)
    with pytest.raises(KeyboardInterrupt):
        audit.save(tmp_path)
    with pytest.raises(InputError, match="stopped"):
        read_run(tmp_path)
    audit.save(tmp_path)
    assert read_run(tmp_path)[0] == audit.to_dict()


def test_reading_refuses_what_it_cannot_understand(audit, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        read_run(tmp_path)
    audit.save(tmp_path)
    (tmp_path / "rows.parquet").write_text("damaged")
    with pytest.raises(InputError, match=r"rows\.parquet"):
        read_run(tmp_path)
    edit_json(tmp_path, format=2)
    with pytest.raises(InputError, match="Upgrade"):
        read_run(tmp_path)


def test_a_file_name_that_is_not_unicode_is_saved(audit, tmp_path):
    audit.title = "caf\udce9.csv"
    audit.save(tmp_path)
    assert read_run(tmp_path)[0]["title"] == audit.title


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a.npy").write_text("old")
    with pytest.raises(RuntimeError), atomic(tmp_path / "a.npy") as draft:
        draft.write_text("half")
        raise RuntimeError
    assert draft.suffix == ".npy"
    assert contents(tmp_path) == {"a.npy": b"old"}


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text(tmp_path, dtype):
    formulas, harmless = ["=1+1", "+x", "-x", "@x", "-1+1", "\t=1"], ["-1", "+2.5", "-1e-3", "-", "a=b", "書法"]
    frame = pd.DataFrame({"=head": pd.Series(formulas + harmless, dtype=dtype), "n": -1.5})
    write_table(frame, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()))
    assert [row[0] for row in rows] == [f"'{cell}" for cell in ["=head", *formulas]] + harmless
    assert rows[1][1] == "-1.5"
    assert frame.iloc[0, 0] == "=1+1"


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("t.CSV", pd.read_csv),
        ("t.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("t.jsonl", lambda path: pd.read_json(path, lines=True)),
        ("t.parquet", pd.read_parquet),
    ],
)
def test_tables_read_back(tmp_path, name, read):
    frame = pd.DataFrame({"id": ["a,b", "書"], "score": [0.123456789012, -2.0]})
    write_table(frame, tmp_path / name)
    pd.testing.assert_frame_equal(read(tmp_path / name), frame, rtol=1e-12)


def test_an_unknown_table_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="parquet"):
        write_table(pd.DataFrame(), tmp_path / "t.xlsx")
