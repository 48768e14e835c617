"""A table of cells that remembers where each came from, so that a message can point at one."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from martingauge.theory.errors import InputError, nearest

MISSING = (
    r"[.*?:_\-–—…]*|n[./]?[ad]\.?|-?nan|nat|<na>|null|none|nil|missing|\\n"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!)"
)
MOST_NAMES_LISTED = 40


def name_key(name: object) -> str:
    """A column's name, without the differences of case, spacing and Unicode form."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_-]+", " ", folded).strip()


def as_text(cells: pd.Series) -> pd.Series:
    """The cells that hold a value, as trimmed text. Marks for a missing value are left out."""
    text = cells.dropna().astype("string[pyarrow]").str.strip()
    unusual = text.str.contains(r"[^ -~]")
    if unusual.any():
        text[unusual] = text[unusual].str.normalize("NFKC").str.replace("−", "-")
    return text[~text.str.fullmatch(f"(?:{MISSING})", case=False)]


def as_floats(cells: pd.Series) -> NDArray[np.float64]:
    """The cells that are plain numbers, and NaN for the rest."""
    numbers = pd.to_numeric(as_text(cells), errors="coerce").astype("float64")
    return np.asarray(numbers.reindex(cells.index), np.float64)


def listing(names: Sequence[str]) -> str:
    shown = [repr(name[:60]) for name in names if name]
    return ", ".join(shown[:MOST_NAMES_LISTED]) + (", …" if shown[MOST_NAMES_LISTED:] else "")


@dataclass(frozen=True)
class Table:
    """`cells` has columns numbered from 0, and the source's row numbers as its index."""

    source: str
    names: list[str]
    cells: pd.DataFrame
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> int:
        """The position of a column. An exact spelling wins over one in another letter case."""
        matches = [k for k, known in enumerate(self.names) if known == str(name).strip()] or [
            k for k, known in enumerate(self.names) if name_key(known) == name_key(name)
        ]
        if not matches and not any(letter.isalpha() for letter in "".join(self.names)):
            raise InputError(
                f"{self.source} has no column {name!r}, and its first row holds no names: "
                f"{listing(self.names)}. Put a header above it."
            )
        if not matches:
            raise InputError(
                f"{self.source} has no column {name!r}.{nearest(str(name), self.names)} "
                f"Its columns are {listing(self.names)}."
            )
        if len(matches) > 1:
            raise InputError(
                f"{self.source} has {len(matches)} columns named {name!r}. Rename all but one."
            )
        return matches[0]

    def bad_cell(self, column: int, row: int, complaint: str) -> InputError:
        cell = str(self.cells.at[row, column]).strip()[:60]
        return InputError(
            f"{self.source}, row {row}, column {self.names[column]!r}: {cell!r} {complaint}"
        )

    def others(self, column: int) -> str:
        """A sentence that lists the other columns."""
        names = listing(self.names[:column] + self.names[column + 1 :])
        return f"The other columns are {names}." if names else "There is no other column."
