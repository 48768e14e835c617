"""Find the table in a file or a frame.

The user names the columns, so there is no need to guess the layout: the header is the row that
holds those names, and the separator is the one under which it does. Titles above it, units under
it, and totals or footnotes at the end are then set aside, each with a note.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow
from python_calamine import CalamineError

from martingauge.data.dates import DATE
from martingauge.data.table import Table, as_text, name_key
from martingauge.theory.errors import InputError

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save, the strictest first
SEPARATORS = ";\t,| "  # the first wins a tie, so a lone column keeps its decimal commas
HEADER_WITHIN = 500  # rows
FOOTER_WITHIN = 30
SUMMARY = r"(?:(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg):?"


def read_table(source: Source, wanted: Sequence[str]) -> Table:
    """The table of `source` whose header best matches the `wanted` column names."""
    if isinstance(source, pd.DataFrame):
        return _from_frame("The data frame", source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source)
    try:
        content = path.read_bytes()
        if not content.strip():
            raise InputError(f"{path.name} is empty.")
        if path.suffix.lower() in PARQUET:
            return _from_frame(path.name, pd.read_parquet(io.BytesIO(content)))
        if path.suffix.lower() in WORKBOOKS:
            return _from_workbook(path.name, content, wanted)
        return _from_text(path.name, content, wanted)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (CalamineError, pyarrow.ArrowException, pd.errors.ParserError, csv.Error) as error:
        raise InputError(
            f"Cannot read {path.name} as a table: {str(error).strip().rstrip('.')}. Check that its "
            "ending names its format, or save it again."
        ) from error


def _from_frame(source: str, frame: pd.DataFrame) -> Table:
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex) or any(frame.index.names):
        repeated = all(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=repeated, allow_duplicates=True)
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    for column in cells.columns[cells.dtypes == "object"]:
        if pd.api.types.infer_dtype(cells[column]) == "bytes":  # such as a map's shapes
            cells[column] = cells[column].map(repr, na_action="ignore")
    return Table(source, [str(name).strip() for name in frame.columns], cells)


def _header_score(row: Sequence[object], wanted: Sequence[str]) -> tuple[int, int]:
    """How many wanted names a row holds, then how many words: the best row is the header."""
    keys = [name_key(cell) for cell in row if not pd.isna(cell)]
    found = sum(name_key(name) in keys for name in wanted)
    return found, sum(key[:1].isalpha() for key in keys)


def _from_workbook(source: str, content: bytes, wanted: Sequence[str]) -> Table:
    sheets = pd.read_excel(
        io.BytesIO(content), sheet_name=None, header=None, dtype=object, engine="calamine"
    )
    scores = {
        (sheet, position): _header_score(row, wanted)
        for sheet, grid in sheets.items()
        for position, row in enumerate(grid.head(HEADER_WITHIN).to_numpy().tolist())
    }
    if not scores:
        raise InputError(f"{source} is empty.")
    sheet, position = max(scores, key=scores.__getitem__)
    grid = sheets[sheet].iloc[position:]
    table = _under_header(source, grid.set_axis(grid.index + 1), "")
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {sheet!r}, one of {len(sheets)}.")
    return table


def _opened(source: str, content: bytes) -> io.TextIOWrapper:
    matches = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf)
    if not matches:
        raise InputError(f"{source} is not text. Give a .csv, .tsv, .xlsx or .parquet file.")
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index)
    return io.TextIOWrapper(io.BytesIO(content), encoding.replace("utf_8", "utf_8_sig"))


def _text_header(lines: Iterable[str], wanted: Sequence[str]) -> tuple[int, str, int]:
    """The number of lines above the header, its separator, and its number of fields."""
    rows = {
        (position, separator): next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        for position, line in enumerate(islice(lines, HEADER_WITHIN))
        for separator in SEPARATORS
    }

    def score(choice: tuple[int, str]) -> tuple[int, bool, int]:
        found, words = _header_score(rows[choice], wanted)
        by_spaces = choice[1] == " "  # a title's words are no columns, unless nothing else fits
        return found if found == len(wanted) or not by_spaces else 0, not by_spaces, words

    best = max(rows, key=score, default=(0, ","))
    return *best, len(rows.get(best, ()))


def _from_text(source: str, content: bytes, wanted: Sequence[str]) -> Table:
    stream = _opened(source, content)
    position, separator, width = _text_header(stream, wanted)
    if not width:
        raise InputError(f"{source} has no header. Put the columns' names in its first row.")

    def too_wide(row: int) -> InputError:
        return InputError(
            f"{source}, row {row}: there are more fields than the header's {width}. "
            f"Give every column a name, and put quotes round any value that holds a {separator!r}."
        )

    stream.seek(0)
    for _ in range(position):
        stream.readline()
    try:
        grid = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(width + 1),  # a spare column, for a separator at the end of each row
            dtype="string[pyarrow]",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise too_wide(position + int(line[1])) from error
        raise
    grid.index += position + 1
    spare = grid.pop(width)
    table = _under_header(source, grid, separator)
    for row in as_text(spare[spare != ""]).index.intersection(table.cells.index):
        raise too_wide(row)
    return table


def _under_header(source: str, grid: pd.DataFrame, separator: str) -> Table:
    """The data rows of a grid whose first row is the header."""
    names = ["" if pd.isna(cell) else str(cell).strip() for cell in grid.iloc[0]]
    body = grid.iloc[1:]
    text = body.astype("string[pyarrow]").fillna("")
    filled = np.any([(cells.str.strip() != "").astype(bool) for _, cells in text.items()], axis=0)
    if sum(map(bool, names)) == 1:  # in a lone column, an empty row is how a missing value is saved
        filled = np.maximum.accumulate(filled) & np.maximum.accumulate(filled[::-1])[::-1]
    kept = filled & ~text[0].str.match("(?:# |#$|```)").to_numpy(bool)
    text = text[kept]
    notes = {**_unit_rows(text), **_footer_rows(text)}
    cells = body[kept & ~body.index.isin(notes)].infer_objects()
    return Table(source, names, cells, separator, list(notes.values()))


def _unit_rows(text: pd.DataFrame) -> dict[int, str]:
    """Rows directly under the header in which nothing is a number or a date."""
    notes = {}
    for row, cells in text.head(3).iterrows():
        values = as_text(cells)
        unit_marks = cells.str.strip().isin(["", "-"]).all() and len(cells) > 1
        if values.str.match(rf"(?:\W?\W?\d|{DATE})").any() or (values.empty and not unit_marks):
            break
        notes[row] = f"Row {row} holds no numbers, and was read as part of the header."
    return notes if len(notes) < len(text.head(3)) else {}


def _footer_rows(text: pd.DataFrame) -> dict[int, str]:
    """Totals and footnotes at the end of a table."""
    notes = {}
    for row, cells in text.iloc[1:].tail(FOOTER_WITHIN)[::-1].iterrows():
        values = as_text(cells)
        labels = values[values.str.fullmatch(SUMMARY, case=False)]
        prose = values.str.contains(r"[A-Za-z]{3}") & ~values.str.match(DATE)
        if any((text[column] == cells[column]).sum() == 1 for column in labels.index):
            notes[row] = f"Row {row} is a summary ({labels.iloc[0]}), and was left out."
        elif len(cells) > 1 and len(values) and prose.all() and values.index[0] == 0:
            notes[row] = f"Row {row} is a footnote, and was left out."
        else:
            break
    return notes
