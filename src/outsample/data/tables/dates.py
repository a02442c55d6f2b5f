"""A time column as numbers that keep its order."""

import numpy as np
import pandas as pd

from outsample.data.tables.cells import PLAIN, cell_error, distinct_texts, typed

_FIX = "Write every time in the form 2024-01-31 or 2024-01-31 14:30, or every time as a number."
_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[/.-]) ?(?P<second>\d\d?)[/.-] ?(?P<year>\d{4}|\d\d),?(?P<clock>[ T].*)?$"
# Without a year and a month, the lenient parser would make up the rest from today's date.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_COMPLETE = rf"(?i)^\d{{4}}(?:[-/.]\d|\d{{4}}T|-?Q\d)|{_MONTH}.*\d{{4}}|\d{{4}}.*{_MONTH}|^\d\d?[- ]{_MONTH}\w*[- ]\d\d"


def times(column: pd.Series, source: str) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970. A date with no zone is taken to be in UTC."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        values = _seconds(pd.to_datetime(column, utc=True))
    elif column.dtype.kind == "m":
        values = column.dt.total_seconds()
    elif column.dtype.kind in "iuf":
        values = column
    else:
        values = _from_text(column, source)
    numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
    if not np.isfinite(numbers).all():
        raise cell_error(column, ~np.isfinite(numbers), source, "where a time is needed", _FIX)
    return numbers


def _from_text(column: pd.Series, source: str) -> pd.Series:
    cells = column.map(str, na_action="ignore") if column.dtype == object else column
    codes, texts = distinct_texts(cells)
    numeric = texts.str.fullmatch(rf"{PLAIN}|-?[0-9]+,[0-9]+")
    if 2 * numeric.to_numpy()[codes].sum() >= len(codes):
        rows = texts.where(numeric, "").take(codes).set_axis(column.index).rename(column.name)
        return typed(rows, source)

    parts = texts.str.extract(_YEAR_LAST).dropna(subset="year") if texts.str.match(_YEAR_LAST).any() else None
    if parts is not None:
        day_first = _is_day_first(parts, column, codes, source)
        day, month = (parts["first"], parts["second"]) if day_first else (parts["second"], parts["first"])
        century = pd.Series(np.where(parts["year"] < "69", "20", "19"), parts.index)  # as strptime has it
        year = parts["year"].where(parts["year"].str.len() == 4, century + parts["year"])
        texts[parts.index] = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts["clock"].fillna("")

    texts = texts.where(texts.str.contains(_COMPLETE))
    seconds = _seconds(pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce"))
    # The lenient parser reads 2024-13-01 as the 13th of January, and GMT+2 as two hours behind.
    rest = texts[seconds.isna() & ~texts.str.contains(r"^\d{4}[-/.](?:1[3-9]|[2-9]\d)|(?:GMT|UTC)[+-]", na=True)]
    seconds[rest.index] = _seconds(pd.to_datetime(rest, format="mixed", utc=True, errors="coerce"))
    return seconds.take(codes)


def _is_day_first(parts: pd.DataFrame, column: pd.Series, codes: np.ndarray, source: str) -> bool:
    first, second = parts["first"].astype(int), parts["second"].astype(int)
    days, months = first > 12, second > 12
    dotted = parts["mark"].eq(".").all()  # no country writes the month first with dots
    if days.any() and months.any():
        rarer = days if days.sum() < months.sum() else months
        doubtful, problem = rarer, "whose day and month are in another order than in other rows"
    elif months.any():
        return False
    elif not days.any() and not dotted and first.ne(second).any():
        doubtful, problem = first.ne(second), "which may be day/month or month/day, and no other row settles it"
    elif parts["year"].str.len().eq(2).all() and parts["year"].nunique() > first.nunique():
        doubtful, problem = first.ge(0), "whose year may come first or last"
    else:
        return True
    raise cell_error(column, np.isin(codes, parts.index[doubtful]), source, problem, _FIX)


def _seconds(moments: pd.Series) -> pd.Series:
    return (moments.dt.tz_localize(None) - np.datetime64(0, "s")).dt.total_seconds()
