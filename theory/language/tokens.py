"""Split a formula into tokens, reading the symbols that come with text pasted from a paper."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from martingauge.theory.errors import InputError

SPELLINGS = {
    **dict.fromkeys("≤⩽≦", "<="),
    **dict.fromkeys("≥⩾≧", ">="),
    **dict.fromkeys("·⋅×∗∙•", "*"),
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("÷∕⁄", "/"),
    "^": "**",
    "≠": "!=",
    "=": "==",
    "∣": "|",
    "∧": "and",
    "∨": "or",
    "¬": "not",
    "∞": "oo",
    "ln": "log",
}
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?(\w+)")
TOKEN = re.compile(
    rf"""(?P<space>[\s\u200b-\u200d\u2060-\u2061\ufeff]+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)
      | (?P<power>[{SUPERSCRIPTS}]+)
      | (?P<name>[^\W\d{SUPERSCRIPTS}][^\W{SUPERSCRIPTS}]*)
      | (?P<symbol>\*\*|[<>=!]=|.)""",
    re.VERBOSE | re.DOTALL,
)


class FormulaError(InputError):
    """A fault at a known column of a formula."""

    def __init__(self, problem: str, column: int) -> None:
        super().__init__(problem, column)
        self.problem = problem
        self.column = column

    def __str__(self) -> str:
        return f"column {self.column}: {self.problem}"


@dataclass(frozen=True)
class Token:
    kind: Literal["number", "name", "symbol", "end"]
    text: str
    column: int


def plain_name(name: str) -> str:
    """Spell Greek letters out, so that λ and lambda are one name."""
    letters = []
    for letter in unicodedata.normalize("NFKC", name):
        if greek := GREEK.fullmatch(unicodedata.name(letter, "")):
            word = greek[2].lower().replace("lamda", "lambda")
            letters.append(word.title() if greek[1] == "CAPITAL" else word)
        else:
            letters.append(letter)
    return "".join(letters)


def tokens(text: str) -> Iterator[Token]:
    for match in TOKEN.finditer(text):
        column, found = match.start() + 1, match[0]
        if match.lastgroup == "number":
            yield Token("number", found.replace("−", "-"), column)
        elif match.lastgroup == "power":
            yield Token("symbol", "**", column)
            for token in tokens(unicodedata.normalize("NFKC", found)):
                if token.kind != "end":
                    yield Token(token.kind, token.text, column)
        elif match.lastgroup != "space":
            found = plain_name(found) if match.lastgroup == "name" else found
            found = SPELLINGS.get(found, found)
            is_name = found.isidentifier() and found not in ("and", "or", "not")
            yield Token("name" if is_name else "symbol", found, column)
    yield Token("end", "", len(text) + 1)
