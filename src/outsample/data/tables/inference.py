"""The types of a text file's columns: those that pandas would give, except where that loses what a cell said."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outsample.data.tables.cells import cell_error, decimal_commas

# Fewer than `cells.MISSING`: this runs on labels and ids too, where `-` or `?` may be a value.
_PANDAS_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"]


def infer_types(frame: pd.DataFrame, source: str, semicolons: bool) -> None:
    """Retype a frame of text in place. Dates stay text, since only a whole column can tell day from month."""
    commas, dotted = False, []
    for name in frame.columns:
        cells = pc.utf8_trim_whitespace(pa.array(frame[name], pa.large_string(), from_pandas=True))
        cells = pc.if_else(pc.is_in(cells, pa.array(_PANDAS_MISSING, cells.type)), None, cells)
        if (values := _numbers(cells)) is None:
            values = _booleans(cells)
        if semicolons and values is None and (values := _comma_numbers(cells)) is not None:
            commas = True
        elif semicolons and _any(cells, r"\.") and _all(cells, r"^-?(0|[1-9]\d{0,2}(\.\d{3})*)$"):
            dotted.append(frame[name])
        if values is not None:
            frame[name] = values.to_pandas()
    if commas and dotted:
        problem = "which may be a fraction or thousands, since other columns have decimal commas"
        wrong = dotted[0].str.contains(".", regex=False, na=False)
        raise cell_error(dotted[0], wrong, source, problem, "Save the numbers without thousands separators.")


def _numbers(cells: pa.Array) -> pa.Array | None:
    if _any(cells, r"^[+-]?0[\dxX]"):  # 007 is a code, and another code than 7
        return None
    if (whole := _cast(cells, pa.int64())) is not None and not whole.null_count:
        return whole
    if (values := _cast(cells, pa.float64())) is None:
        return None
    rounded = (pc.max(pc.abs(values)).as_py() or 0) >= 2**53 and _all(cells, r"^[+-]?\d+$")
    return None if rounded else values  # long ids would run together


def _booleans(cells: pa.Array) -> pa.Array | None:
    return cells.cast(pa.bool_()) if _all(cells, "(?i)^(true|false)$") else None


def _comma_numbers(cells: pa.Array) -> pa.Array | None:
    # Between semicolons a comma is the decimal mark, unless every one of them could be a thousands separator.
    if not _all(cells, r"^[+-]?[\d.,]+([eE][+-]?\d+)?$") or not _any(cells, ","):
        return None
    values = decimal_commas(cells.to_pandas().dropna())
    return None if values is None else pa.array(values.reindex(range(len(cells))))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:1000].cast(kind)  # Arrow is slow to fail on a long column
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def _any(cells: pa.Array, pattern: str) -> bool:
    return pc.any(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def _all(cells: pa.Array, pattern: str) -> bool:
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (cells[:1000], cells))
