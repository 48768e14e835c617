"""Read a column as numbers, whichever way its country writes them.

A column is read with a decimal point or with a decimal comma, never a mixture. Usually only one
reading fits every cell. When both do, as with 1,234, the rest of the file decides; if it cannot,
the user is told.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from martingauge.data.table import Table, as_text

PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
SYMBOL = r"[%$€£¥]"
SENTINELS = (-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
OTHER_MARK = {".": ",", ",": "."}
EVIDENCE_ROWS = 200


def read_numbers(table: Table, column: int) -> NDArray[np.float64]:
    """One float for each row of the table, with NaN where the value is missing."""
    cells = table.cells[column]
    if cells.dtype.kind in "biuf":
        values = cells.astype("float64")
    elif cells.dtype == object:  # a spreadsheet's column may hold both numbers and text
        native = cells.map(pd.api.types.is_number).astype(bool)
        values = pd.concat([cells[native].astype("float64"), _parse(table, column, cells[~native])])
    else:
        values = _parse(table, column, cells)
    for row in values.index[np.isinf(values)]:
        raise table.bad_cell(column, row, "is not finite. Correct it, or leave the cell empty.")
    numbers: NDArray[np.float64] = values.reindex(cells.index).to_numpy(np.float64, copy=True)
    _blank_sentinel(table, column, numbers)
    return numbers


def _parse(table: Table, column: int, cells: pd.Series) -> pd.Series:
    text = as_text(cells)
    if text.str.fullmatch("true|false", case=False).all():
        return (text.str.lower() == "true").astype("float64")
    if table.separator != "," or not text.str.fullmatch(PLAIN).all():
        text = _without_signs(table, column, text)
        mark = _decimal_mark(table, column, text)
        text = text.str.replace(f"[{OTHER_MARK[mark]} '’]", "", regex=True).str.replace(",", ".")
    return text.str.lstrip("+").astype("float64[pyarrow]").astype("float64")


def _without_signs(table: Table, column: int, text: pd.Series) -> pd.Series:
    """Drop a currency or per cent sign that all cells share, and put each minus sign first."""
    if len(text) and text.str.contains(SYMBOL).all():
        symbols = text.str.extract(f"({SYMBOL})", expand=False).unique()
        if len(symbols) == 1:
            text = text.str.replace(rf" ?{SYMBOL} ?", "", regex=True)
            table.notes.append(f"{table.names[column]!r} is in units of {symbols[0]}.")
    for negative in (r"^\((.+)\)$", r"^(.+)-$", r"^–(.+)$"):
        text = text.str.replace(negative, r"-\1", regex=True)
    return text


def _fits(text: pd.Series, mark: str) -> pd.Series:
    """Which cells are numbers, if `mark` is the decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{OTHER_MARK[mark]} '’]\d{{3}})+"
    mantissa = rf"(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return text.str.fullmatch(rf"[+-]?(?:{mantissa})(?:[eE][+-]?\d+)?")


def _decimal_mark(table: Table, column: int, text: pd.Series) -> str:
    fits = {mark: _fits(text, mark) for mark in ".,"}
    possible = [mark for mark in ".," if fits[mark].all()]
    if not possible:
        cells_filled = len(as_text(table.cells[column]))
        likelier = max(fits.values(), key=lambda fit: fit.sum())
        raise table.bad_cell(
            column,
            text.index[~likelier][0],
            "is not a number like the rest. Correct it, or leave the cell empty."
            if 2 * (~likelier).sum() < cells_filled
            else f"is not a number, so this column cannot be used. {table.others(column)}",
        )
    marked = text[text.str.contains("[.,]")]
    if len(possible) == 1 or marked.empty:
        return possible[0]
    seen = "." if "." in marked.iloc[0] else ","
    if (seen, table.separator) == (".", ","):
        return "."
    if len(marked) < len(text) and marked.str.endswith("0").any():
        return OTHER_MARK[seen]  # nobody writes the decimals 963 and 1,120 in one column
    if len(elsewhere := _marks_elsewhere(table)) == 1:
        return elsewhere.pop()
    if seen == ("," if table.separator == ";" else "."):
        return seen
    raise table.bad_cell(
        column,
        marked.index[0],
        f"is ambiguous: its {seen!r} may mark decimals or thousands. Save the file with commas "
        "between fields, decimal points, and no thousands separators.",
    )


def _marks_elsewhere(table: Table) -> set[str]:
    """The decimal marks of those text columns that can be read in only one way."""
    marks = set()
    for _, cells in table.cells.head(EVIDENCE_ROWS).items():
        text = as_text(cells[cells.map(lambda cell: isinstance(cell, str)).astype(bool)])
        possible = [mark for mark in ".," if _fits(text, mark).all()]
        if len(possible) == 1:
            marks.update(possible)
    return marks


def _blank_sentinel(table: Table, column: int, numbers: NDArray[np.float64]) -> None:
    """Read -999 and its kin as missing, where it lies further below the rest than they spread."""
    lowest = np.nanmin(numbers, initial=0.0)
    rest = numbers[numbers > lowest]
    if lowest in SENTINELS and rest.size > 1 and rest.min() - lowest > np.ptp(rest):
        numbers[numbers == lowest] = np.nan
        table.notes.append(f"In {table.names[column]!r}, {lowest:g} was read as a missing value.")
