"""What the text in a column means, for a column that a model will be given."""

from numbers import Number

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from outsample.errors import InputError

MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none", "nil", "missing", "\\n", "?", ".", "-", "--", "–"]
) | {"—", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}

_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
PLAIN = rf"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|[iI]nf(?:inity)?)"
_GAPS = " '\u2019\u00a0\u202f"  # set thousands apart in either notation
_POINT = rf"{PLAIN}|[+-]?[1-9][0-9]{{0,2}}(?:[,{_GAPS}][0-9]{{3}})+(?:\.[0-9]+)?"
_COMMA = rf"[+-]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[.{_GAPS}][0-9]{{3}})+)(?:,[0-9]+)?{_EXPONENT}"
_WITH_UNIT = r"[-+(<>~]?\s?[$€£¥]?\s?-?[0-9][0-9.,]*\)?\s?[^0-9]{0,8}"
_FEW = 20


def typed(column: pd.Series, source: str) -> pd.Series:
    """Text as numbers, as booleans or as trimmed text. A column that is nearly numbers is refused, not categories."""
    if not is_text(column):
        return column
    codes, texts = distinct_texts(column)
    counts = pd.Series(np.bincount(codes, minlength=len(texts)))
    present = texts[~texts.str.lower().isin(MISSING)]

    def spread(values: pd.Series) -> pd.Series:
        return values.reindex(texts.index).take(codes).set_axis(column.index).rename(column.name)

    def refuse(wrong: pd.Series, problem: str, fix: str) -> InputError:
        return cell_error(column, np.isin(codes, wrong.index[wrong]), source, problem, fix)

    def mostly(chosen: pd.Series) -> bool:
        return 2 * counts[chosen.index[chosen]].sum() > counts[present.index].sum()

    if not counts[-1:].any():  # no cell is null, so whole numbers and booleans need no room for one
        texts = texts[:-1]
    if present.empty:
        return spread(pd.Series(dtype=float))
    if present.str.lower().isin(["true", "false"]).all():
        return spread(present.str.lower().eq("true").astype(bool))

    signed = present.str.replace("−", "-")
    point, comma = signed.str.fullmatch(_POINT), signed.str.fullmatch(_COMMA)
    has_comma = signed.str.contains(",")
    if point.all() and comma.all() and has_comma.any():
        fix = "Write the column with a decimal point and no thousands separators."
        raise refuse(has_comma, "whose comma may mark decimals or thousands", fix)
    if point.all():
        return spread(_parse(signed.str.replace(f"[,{_GAPS}]", "", regex=True)))
    # One comma among whole numbers is as likely a slip as a notation.
    if (has_comma.sum() > 1 or mostly(has_comma)) and (values := decimal_commas(signed)) is not None:
        return spread(values)

    measured = point | comma | signed.str.fullmatch(_WITH_UNIT)
    # A few whole numbers with a suffix each, such as `1st` and `2nd`, are fair categories.
    amounts = len(present) > _FEW or point.any() or signed.str.contains("[$€£¥%]|[0-9][.,][0-9]").any()
    if mostly(point | comma) or (mostly(measured) and amounts):
        fix = (
            "Write it as a plain number (with a decimal point, without a unit) or leave it blank. If the column holds "
            "categories, give it pandas' category type; if it is not needed, leave it out with --drop."
        )
        fitting = comma if has_comma.sum() > 1 and comma.sum() > point.sum() else point
        raise refuse(~fitting, "unlike the numbers around it" if fitting.any() else "which is not a plain number", fix)
    return spread(texts[texts != ""]).astype(column.dtype)


def decimal_commas(texts: pd.Series, settled: bool = False) -> pd.Series | None:
    """The numbers, if all are written with decimal commas. Unless that is `settled`, `1,234` alone does not show it."""
    if not texts.str.fullmatch(_COMMA).all() or (not settled and texts.str.fullmatch(_POINT).all()):
        return None
    return _parse(texts.str.replace(f"[.{_GAPS}]", "", regex=True).str.replace(",", "."))


def is_text(column: pd.Series) -> bool:
    """Strings, perhaps with numbers among them, as in a column that was read from a spreadsheet."""
    if column.dtype != object:
        return column.dtype != "category" and pd.api.types.is_string_dtype(column.dtype)
    kinds = set(map(type, column.dropna()))
    return any(issubclass(kind, str) for kind in kinds) and all(issubclass(kind, str | Number) for kind in kinds)


def distinct_texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's place among the distinct cells, and those cells as trimmed text. The last is blank, for null cells."""
    codes, distinct = pd.factorize(column)
    texts = pd.concat([pd.Series(distinct.astype(str)), pd.Series([""])], ignore_index=True)
    return codes % len(texts), texts.str.strip()


def cell_error(column: pd.Series, wrong: ArrayLike, source: str, problem: str, fix: str) -> InputError:
    """The error for the first of the `wrong` cells."""
    places = np.flatnonzero(wrong)
    cell = column.iloc[places[0]]
    row = column.index[places[0]] if pd.api.types.is_integer_dtype(column.index) else places[0]
    held = "nothing" if pd.isna(cell) is True else repr(str(cell)[:60])
    others = f" ({len(places):,} such rows in all)" if len(places) > 1 else ""
    return InputError(f"In {source}, row {row + 1:,} of column {column.name!r} holds {held}, {problem}{others}. {fix}")


def _parse(texts: pd.Series) -> pd.Series:
    # `pd.to_numeric` may be off in the last digit.
    return texts.astype(object).astype("int64" if texts.str.fullmatch(r"[+-]?[0-9]{1,18}").all() else "float64")
