"""The text of `--rules` to formulas. Nothing in it is ever run as code.

rule  = any ("->" | "=>" | "implies" | "excludes") any | "if" any "then" any | "never" any | any
any   = all {"or" all}
all   = one {"and" one}
one   = "not" one | "(" any ")" | NAME [COMPARISON NAME | ["not"] "in" "(" NAME {"," NAME} ")"]
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from outsample.errors import InputError, first_line
from outsample.stats.logic import Formula, Junction, Literal

ORDERINGS = ("<", "<=", ">", ">=")
MOST_DEPTH = 50
_KEYWORDS = {"if", "then", "implies", "excludes", "never", "and", "or", "not", "in"}
_SYNONYMS = {"=>": "->", "implies": "->", "==": "="}
_TOKEN = re.compile(
    r"""\s*(?:(?P<comment>\#.*)|"(?P<double>[^"]*)"|'(?P<single>[^']*)'|(?P<sign>->|=>|[<>=!]=|[<>=(),])"""
    r"""|(?P<word>(?!['"])(?:(?!->)[^\s<>=!(),"&|])+))"""
)


class Fact(NamedTuple):
    """A bare name, or a column compared with a value."""

    name: str
    comparison: str | None = None
    value: str = ""


@dataclass(frozen=True)
class Statement:
    text: str
    place: str  # the file and the line, for messages
    formula: Formula

    def error(self, problem: object) -> InputError:
        return InputError(f"{self.place} ({self.text}): {problem}")


def read(given: Any) -> list[Statement]:
    """From a file, or from a list of lines."""
    source = "--rules"
    if isinstance(given, str | os.PathLike):
        source = str(given)
        try:
            given = Path(given).expanduser().read_text("utf-8-sig").split("\n")
        except (OSError, ValueError) as error:
            raise InputError(f"--rules {source} cannot be read: {first_line(error)}. Pass a text file.") from None
    if not isinstance(given, list | tuple):
        raise InputError(f"--rules takes a file, or a list of lines, not {type(given).__name__}.")
    parsers = [_Parser(str(line).strip(), f"Line {number} of {source}") for number, line in enumerate(given, 1)]
    found: dict[str, Statement] = {}
    for parser in parsers:
        if parser.tokens:
            found.setdefault(parser.text, Statement(parser.text, parser.place, parser.rule()))
    if not found:
        raise InputError(f"{source} holds no rule. Write one on each line, such as: habitat = sea -> not camel")
    return list(found.values())


class _Parser:
    def __init__(self, text: str, place: str) -> None:
        self.text, self.place = text, place
        self.tokens: list[tuple[str, str]] = []  # each a kind ("word", "name" if quoted, or itself) and its text
        at = 0
        while at < len(text):
            if not (found := _TOKEN.match(text, at)):
                sign = text[at:].lstrip()[0]
                fix = "Close the quote." if sign in "\"'" else "Write and, or, not; or put a name in quotes."
                raise self._error(f"{sign!r} cannot be read. {fix}")
            kind, at = str(found.lastgroup), found.end()
            if kind == "comment":
                self.text = text[: found.start()]
            elif kind == "sign" or (kind == "word" and found[kind].casefold() in _KEYWORDS):
                self.tokens.append((_SYNONYMS.get(found[kind].casefold(), found[kind].casefold()), found[kind]))
            else:
                self.tokens.append(("word" if kind == "word" else "name", found[kind]))

    def rule(self) -> Formula:
        if self._takes("if"):
            condition = self._any()
            self._require("then")
            found: Formula = Junction(False, (~condition, self._any()))
        elif self._takes("never"):
            found = ~self._any()
        else:
            found = self._any()
            if verb := self._takes("->", "excludes"):
                found = Junction(False, (~found, self._any() if verb == "->" else ~self._any()))
        if self.tokens:
            raise self._expected("the end of the rule")
        return found

    def _any(self, depth: int = 0, joint: str = "or") -> Formula:
        if depth > MOST_DEPTH:
            raise self._error("It is nested too deeply. Split it into several rules.")
        parts: list[Formula] = []
        while not parts or self._takes(joint):
            parts.append(self._any(depth, "and") if joint == "or" else self._one(depth))
        return parts[0] if len(parts) == 1 else Junction(joint == "and", tuple(parts))

    def _one(self, depth: int) -> Formula:
        negated = False
        while self._takes("not"):
            negated = not negated
        if self._takes("("):
            found = self._any(depth + 1)
            self._require(")")
        else:
            found = self._fact()
        return ~found if negated else found

    def _fact(self) -> Formula:
        name = self._name()
        if sign := self._takes("=", "!=", *ORDERINGS):
            return Literal(Fact(name, sign.lstrip("!"), self._name()), -1 if sign == "!=" else 1)
        if not (word := self._takes("in", "not")):
            return Literal(Fact(name))
        if word == "not":
            self._require("in")
        self._require("(")
        values: list[str] = []
        while not values or self._takes(","):
            values.append(self._name())
        self._require(")")
        among = Junction(False, tuple(Literal(Fact(name, "=", value)) for value in values))
        return among if word == "in" else ~among

    def _name(self) -> str:
        if self.tokens and self.tokens[0][0] == "name":
            return self.tokens.pop(0)[1]
        words = []
        while self.tokens and self.tokens[0][0] == "word":
            words.append(self.tokens.pop(0)[1])
        if not words:
            raise self._expected("a name")
        return " ".join(words)

    def _takes(self, *kinds: str) -> str | None:
        return self.tokens.pop(0)[0] if self.tokens and self.tokens[0][0] in kinds else None

    def _require(self, kind: str) -> None:
        if not self._takes(kind):
            raise self._expected(repr(kind))

    def _expected(self, what: str) -> InputError:
        if not self.tokens:
            return self._error(f"Expected {what}, but the line ends.")
        return self._error(f"Expected {what}, not {self.tokens[0][1]!r}. If that is part of a name, quote the name.")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self.place} ({self.text[:200]}): {problem}")
