"""The one error that is the user's to fix, and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the fix; the command prints it and exits with 2."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names in a sentence, cut short when there are many."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among the known ones."""
    choices = [str(choice) for choice in known]
    close = get_close_matches(str(name), choices, n=2, cutoff=0.65)
    hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    return InputError(f"There is no {what} {str(name)!r}.{hint} Choose from {listing(choices, 20)}.")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
