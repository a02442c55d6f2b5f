"""Text as numbers, booleans and times."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from outsample.data.tables import times, typed
from outsample.errors import InputError

NAN = np.nan


@pytest.fixture(params=[None, object], ids=["inferred", "object"])
def column(request):
    return lambda cells: pd.Series(cells, name="x", dtype=request.param)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 02", "-3"], [1, 2, -3]),
        (["0.30000000000000004", "1e-3", "−2"], [0.1 + 0.2, 0.001, -2]),
        (["1", "n/a", "NA", "Null", "#DIV/0!", "#N/A", "?", "-", "nan", " ", None], [1] + [NAN] * 10),
        ([1, 2.5, "n/a"], [1, 2.5, NAN]),
        (["1,5", "2", "0,125", "-"], [1.5, 2, 0.125, NAN]),
        (["1.234,5", "2,5"], [1234.5, 2.5]),
        (["1,234.5", "1,000", "2"], [1234.5, 1000, 2]),
        (["n/a", None], [NAN, NAN]),
        (["TRUE", "false", " True"], [True, False, True]),
        (["true", "false", "n/a"], [True, False, NAN]),
    ],
)
def test_text_becomes_what_it_spells(column, cells, expected):
    pd.testing.assert_series_equal(typed(column(cells), "t"), pd.Series(expected, name="x"), check_exact=True)


@pytest.mark.parametrize(
    "cells", [["NA", "FR", "DE"], ["None", "some"], ["yes", "no"], ["1st", "2nd"], ["0-9", "10-19"], ["a", "b", "3"]]
)
def test_categories_stay_text(column, cells):
    result = typed(column([f" {cell}" for cell in cells] + ["", None]), "t")
    assert result[:-2].tolist() == cells
    assert result[-2:].isna().all()


@pytest.mark.parametrize(
    ("cells", "row", "cell"),
    [
        (["1", "2", "12 kg"], 3, "12 kg"),
        (["1", "12 kg"], 2, "12 kg"),
        (["1.5", "3,5", "2.5"], 2, "3,5"),
        (["1", "2", "3,5", "4"], 3, "3,5"),
        (["1,5", "2,5", "oops"], 3, "oops"),
        (["1,5", "2,5", "3.5"], 3, "3.5"),
        (["12", "1,234", "5,678"], 2, "1,234"),
        (["$5", "$7"], 1, r"\$5"),
        (["1.5 kg", "2 kg"], 1, "1.5 kg"),
        ([f"{n} kg" for n in range(30)], 1, "0 kg"),
    ],
)
def test_a_column_of_nearly_numbers_is_refused(column, cells, row, cell):
    with pytest.raises(InputError, match=f"t.csv, row {row} of column 'x' holds '{cell}'"):
        typed(column(cells), "t.csv")


@pytest.mark.parametrize("cells", [[1.5], pd.Categorical(["1", "2"]), [[1], [2]], [date(2024, 1, 1)]])
def test_other_columns_are_not_touched(cells):
    column = pd.Series(cells)
    assert typed(column, "t") is column


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-02-13 14:30"],
        ["2024-02-01T01:00:00+01:00", "2024-02-13T14:30:00Z"],
        ["2024/2/1", "2024/2/13 14:30"],
        ["01/02/2024", "13/02/2024 14:30"],
        ["2/1/2024", "2/13/2024 2:30 PM"],
        ["1.2.2024", "13.2.2024 14:30:00"],
        ["01-02-24", "13-02-24 14:30"],
        ["1 Feb 2024", "February 13, 2024 14:30"],
        ["01-Feb-24", "Tue, 13 Feb 2024 14:30:00 GMT"],
        [date(2024, 2, 1), datetime(2024, 2, 13, 14, 30)],
        pd.to_datetime(["2024-02-01 09:00", "2024-02-13 23:30"]).tz_localize("Asia/Tokyo"),
        pd.Categorical(["2024-02-01", "2024-02-13 14:30"]),
    ],
)
def test_dates_become_seconds(column, cells):
    expected = [datetime(2024, 2, 1, tzinfo=UTC).timestamp(), datetime(2024, 2, 13, 14, 30, tzinfo=UTC).timestamp()]
    assert times(column(cells), "t").tolist() == expected


@pytest.mark.parametrize("cells", [[3, 1.5], ["3", "1.5"], ["3,0", "1,5"]])
def test_numbers_are_times_as_they_are(column, cells):
    assert times(column(cells), "t").tolist() == [3, 1.5]


def test_dotted_dates_have_the_day_first(column):
    assert np.diff(times(column(["01.02.2024", "02.02.2024"]), "t")).tolist() == [86_400]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "row 2 .*'01/02/2024', which may be day/month or month/day"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 3 .*another order"),
        (["24/01/30", "24/01/31"], "year may come first"),
        (["2024-01-01", None], "row 2 .*nothing"),
        ([1.0, NAN], "row 2 .*nothing"),
        (["1", "2", "soon"], "row 3 .*'soon'"),
        *[
            (["2024-01-01", cell, "2024-01-02"], f"row 2 .*'{cell}'")
            for cell in ["soon", "now", "10:30", "March 5", "2024-13-01", "31/02/2024", "45123"]
        ],
    ],
)
def test_doubtful_times_are_refused(column, cells, message):
    with pytest.raises(InputError, match=message):
        times(column(cells), "t")
