"""Text that a spreadsheet would run as a formula: a leading `'` keeps it text, and reading takes that off again."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A sign alone is a common label, and a signed number is a number: a spreadsheet runs neither.
# Text that only looks quoted gets a further quote, so that it too reads back the same.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[+-](?!(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z)).", re.DOTALL)


def quoted(frame: "pd.DataFrame") -> "pd.DataFrame":
    safe = frame.rename(columns=_quote)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, frame.iloc[:, position].map(_quote))
    return safe


def unquoted(text: "pd.DataFrame") -> "pd.DataFrame":
    """`text` holds a file's cells before they are given types."""
    marked = [name for name, cells in text.items() if cells.str.startswith("'", na=False).any()]
    return text.assign(**{str(name): text[name].map(_unquote) for name in marked}).rename(columns=_unquote)


def _quote(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unquote(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell) else cell
