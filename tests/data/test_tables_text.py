"""CSV, TSV and JSON Lines, as people save them."""

import gzip

import numpy as np
import pandas as pd
import pytest

from outsample.data.tables import delimited, is_table_file, natural_key, read_table
from outsample.errors import InputError

CLEAN = "name,size,count\nash,1.5,3\nelm,2.25,4\noak,0.5,5\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / name).frame

    return read


def test_a_clean_file_reads_as_in_pandas(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "real": rng.normal(size=40) * 10.0 ** rng.integers(-30, 30, 40),
            "whole": rng.integers(-5, 5, 40),
            "gaps": [1, None] * 20,
            "flag": [True, False] * 20,
            "answer": ["yes", "no"] * 20,
            "letter": ["t", "f"] * 20,
            "day": ["01/02/2024", None] * 20,
            "text": ['a "b",\nc', "#d"] * 20,
        }
    )
    frame.to_csv(tmp_path / "t.csv")
    table = read_table(tmp_path / "t.csv")
    expected = pd.read_csv(tmp_path / "t.csv").assign(real=frame["real"])  # older pandas misses the last digit
    pd.testing.assert_frame_equal(table.frame, expected, check_exact=True)
    assert table.order == ["Unnamed: 0", *frame.columns]
    assert list(table.folders) == [tmp_path] * 40


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",,,\n"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", "\n  \n,\n"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN,
        "Trees\n" + CLEAN,
        "Trees,,\n,,\n" + CLEAN,
        '"Trees of\nthe park"\n' + CLEAN,
        "Trees, by size\nYear,2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
    ],
)
def test_other_ways_of_saving_give_the_same_table(read, text):
    pd.testing.assert_frame_equal(read(text), read(CLEAN))


@pytest.mark.parametrize("text", [CLEAN, "\ufeffTrees\r\n\r\n" + CLEAN.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", ["t.csv", "t[1]'s.CSV.GZ"])
def test_a_regular_file_takes_the_fast_path(read, monkeypatch, text, name):
    monkeypatch.delattr(delimited, "_row_by_row")
    assert read(gzip.compress(text.encode()) if name.endswith("GZ") else text, name).shape == (3, 3)


@pytest.mark.parametrize(
    "cells", [["007", "7"], ["0x1F", "31"], ["12345678901234567890", "12345678901234567891"], ["NA", "FR"]]
)
def test_codes_are_kept_as_written(read, cells):
    assert read("id,x\n" + "".join(f"{cell},1\n" for cell in cells))["id"].tolist() == cells


def test_one_column_settles_decimal_commas_for_the_file(read):
    assert read("a;b\n1,250;0,5\n2,500;\n")["a"].tolist() == [1.25, 2.5]
    assert read("a;b\n1,250;1\n2,500;2\n")["a"].tolist() == ["1,250", "2,500"]


def test_types_are_decided_on_the_whole_file(read):
    frame = read("a,b\n" + "1,1\n" * 30_000 + "1.5,x\n")
    assert frame.iloc[-1].tolist() == [1.5, "x"]
    assert frame.iloc[0].tolist() == [1.0, "1"]


@pytest.mark.parametrize("texts", [['"so it', "went", 'on"'], ['a 5" disk', '"open', "plain"], ['"a" b', "c", "d"]])
def test_quotes_in_a_bare_tsv_join_no_rows(read, texts):
    frame = read("".join(f"{text}\t{n}\n" for n, text in enumerate(texts)), "t.txt")
    assert frame.to_dict("list") == {"column0": texts, "column1": [0, 1, 2]}


def test_a_quoted_tsv_keeps_its_line_breaks(read):
    frame = pd.DataFrame({"text": ["a\nb", 'c "d"', "e\tf"], "label": [0, 1, 0]})
    pd.testing.assert_frame_equal(read(frame.to_csv(sep="\t", index=False), "t.tsv"), frame)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1.5,2,cat\n3.5,4,dog\n", ["column0", "column1", "column2"], 2),
        ("NA,2\n3,4\n", ["column0", "column1"], 2),
        ("image,label\na.png,cat\n", ["image", "label"], 1),
        ("0,1,label\n0.5,0.25,cat\n", ["0", "1", "label"], 1),
        ("0,1,label\n5,2,1\n", ["0", "1", "label"], 1),
        ('text\n"hello, you"\nbye\n', ["text"], 2),
        (" a , b \n1,2\n", ["a", "b"], 1),
    ],
)
def test_the_header_is_told_from_a_row(read, text, columns, rows):
    frame = read(text)
    assert (list(frame.columns), len(frame)) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4\n5,6,7\n", "Line 4 .* has 3 cell"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "Line 3 .* has 3 cell"),
        ("a,b\nx,y\np,q,r\ns,t,u\nv,w,z\n", "Line 3 .* has 3 cell"),
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Line 4 .* has 2 cell"),
        ("a,b,\n1,2,\n3,4,5,\n6,7,\n", "Line 3 "),
        ("a,b\n" + "1,2\n" * 30_000 + "3\n", "Line 30,002 "),
        ('a,b\n1,"x\n2,y\n', "Line 2 .* opens a quote"),
        ("a,a \n1,2\n", "more than one column is called 'a'"),
        ("a;b\n1,5;1.234\n2,5;987\n", "row 1 of column 'b' holds '1.234'"),
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\ncafé,1\n".encode("cp1252"), "not UTF-8"),
        (("a,b\n" + "x,1\n" * 30_000 + "café,1\n").encode("cp1252"), "not UTF-8"),
        ("a,b\nx,1\n".encode("utf-16"), "not UTF-8"),
        ("a,b\nx,1\n".encode("utf-16-le"), "not UTF-8"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_faulty_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("kept", [0.3, 0.99])
def test_a_cut_off_gzip_file_is_refused(read, kept):
    packed = gzip.compress(("a,b\n" + "".join(f"{n},{n * n}\n" for n in range(50_000))).encode())
    with pytest.raises(InputError, match="gzip"):
        read(packed[: int(kept * len(packed))], "t.csv.gz")


def test_json_lines_keep_their_own_types(read):
    frame = read('{"id": "007", "day": "2024-01-02", "tags": ["a"]}\n\n{"id": "7", "x": 0.1}\n', "t.jsonl")
    assert frame.iloc[0].tolist()[:3] == ["007", "2024-01-02", ["a"]]
    np.testing.assert_array_equal(frame["x"], [np.nan, 0.1])


@pytest.mark.parametrize(("text", "message"), [('{"a": 1}\n{"a":\n', "Line 2"), ("[1]\n", "Line 1"), ("", "empty")])
def test_broken_json_lines_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "t.jsonl")


def test_a_glob_is_one_table_in_natural_order(tmp_path):
    for part, text in {10: "b,a\n007,3\n", 2: "a,b\n1,7\n2,8\n"}.items():
        (tmp_path / f"part={part}").mkdir()
        (tmp_path / f"part={part}" / "t.csv").write_text(text)
    table = read_table(tmp_path / "*" / "*.csv")
    assert table.frame.to_dict("list") == {"a": [1, 2, 3], "b": ["7", "8", "007"]}
    assert [folder.name for folder in table.folders] == ["part=2", "part=2", "part=10"]

    (tmp_path / "part=2" / "u.csv").write_text("a,c\n1,2\n")
    with pytest.raises(InputError, match="only one has 'b', 'c'"):
        read_table(tmp_path / "*" / "*.csv")
    with pytest.raises(InputError, match="No file matches"):
        read_table(tmp_path / "*.tsv")


def test_a_literal_path_wins_over_a_pattern(read):
    read("a,b\n1,2\n", "t1.csv")
    assert read("a,b\n3,4\n", "t[1].csv")["a"].tolist() == [3]


def test_file_names():
    assert [is_table_file(name) for name in ["a.PQ", "a.Jsonl.gz", "a.gz", "a.png"]] == [True, True, False, False]
    assert sorted(["e10.pt", "last.pt", "E9.pt", "2.pt"], key=natural_key) == ["2.pt", "E9.pt", "e10.pt", "last.pt"]
