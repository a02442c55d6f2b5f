"""The types of a text file's columns: those that pandas would give, except where that loses what a cell said."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outsample.data.tables.cells import cell_error, decimal_commas

# Fewer than `cells.MISSING`: this runs on labels and ids too, where `-` or `?` may be a value.
_PANDAS_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "None", "NaN", "nan", "-NaN", "-nan"]


def infer_types(frame: pd.DataFrame, source: str, semicolons: bool) -> None:
    """Retype a frame of text in place. Dates stay text, since only a whole column can tell day from month."""
    # Semicolons hint at decimal commas; one column that cannot be read another way settles it for the rest.
    commas = semicolons and any(_comma_numbers(_trimmed(frame[name]), settled=False) is not None for name in frame)
    for name in frame.columns:
        cells = _trimmed(frame[name])
        if commas and _all(cells, r"^-?(0|[1-9]\d{0,2}(\.\d{3})*)$") and _any(cells, r"\."):
            dotted = frame[name].str.contains(r"\.", na=False)
            problem = "which may be a fraction or thousands, since other columns have decimal commas"
            raise cell_error(frame[name], dotted, source, problem, "Save the numbers without thousands separators.")
        if (values := _numbers(cells)) is None:
            values = _booleans(cells)
        if values is None and commas:
            values = _comma_numbers(cells, settled=True)
        if values is not None:
            frame[name] = values.to_pandas()


def _trimmed(column: pd.Series) -> pa.Array:
    cells = pc.utf8_trim_whitespace(pa.array(column, pa.large_string(), from_pandas=True))
    return pc.if_else(pc.is_in(cells, pa.array(_PANDAS_MISSING, cells.type)), None, cells)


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


def _comma_numbers(cells: pa.Array, settled: bool) -> pa.Array | None:
    if not _all(cells, r"^[+-]?[\d.,]+([eE][+-]?\d+)?$") or not _any(cells, ","):
        return None
    values = decimal_commas(cells.to_pandas().dropna(), settled)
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
