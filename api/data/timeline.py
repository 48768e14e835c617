"""Put rows in time order.

Lags and differences pair each row with the one before it, so a file that runs newest first would
silently give the regression of the past on the future. Time is the column that the user names, or
else the file's own column of dates or years, or else the order of the rows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from martingauge.data.axis import Axis, read_axis
from martingauge.data.dates import compact_dates, holds_dates
from martingauge.data.table import Table, as_floats, listing, name_key
from martingauge.theory.errors import InputError

TIME_NAMES = {"date", "datetime", "timestamp", "time", "year"}
LONG_STEP = 1.5  # times the usual step: longer than any month is beside another


@dataclass(frozen=True)
class Timeline:
    """`order` sorts the table's rows, and `time` is in that order, with NaN where it is missing."""

    axis: Axis
    time: NDArray[np.float64]
    order: NDArray[np.intp]


def read_timeline(table: Table, name: str | None, *, paired: bool) -> Timeline:
    """The time of each row. `paired` says that neighbouring rows will be set side by side."""
    found = _own_time(table, paired) if name is None else _read(table, table.find(name))
    if found is None:
        rows = np.arange(len(table.cells))
        if paired:
            table.notes.append("With no time column, the rows were taken as oldest first.")
        return Timeline(Axis("row"), np.asarray(rows + 1, np.float64), rows)
    axis, time = found
    order = _order(time)
    if np.any(np.diff(order) < 0):
        table.notes.append(f"The rows were put in order of {axis.name!r}.")
    if paired:
        _check_steps(table, axis, time[order])
    return Timeline(axis, time[order], order)


def _read(table: Table, column: int) -> tuple[Axis, NDArray[np.float64]]:
    axis, time = read_axis(table, column, is_time=True)
    is_year = name_key(axis.name) == "year" and not axis.is_date
    return (_calendar(table, time) if is_year else None) or (axis, time)


def _calendar(table: Table, years: NDArray[np.float64]) -> tuple[Axis, NDArray[np.float64]] | None:
    """Years that repeat, as dates, if columns named month and day give each row its own."""
    columns = {name_key(name): k for k, name in enumerate(table.names)}
    if "month" not in columns or len(np.unique(years)) == len(years):
        return None
    parts = [columns[name] for name in ("month", "day") if name in columns]
    month, day, *_ = [as_floats(table.cells[k]) for k in parts] + [np.ones(len(years))]
    days = compact_dates(10_000 * years + 100 * month + day)
    if days is None or np.isnan(days).any() or len(np.unique(days)) < len(days):
        return None
    return Axis("-".join(table.names[k] for k in [columns["year"], *parts]), is_date=True), days


def _own_time(table: Table, paired: bool) -> tuple[Axis, NDArray[np.float64]] | None:
    """The column that plainly is the file's time. Its faults matter only if rows are paired."""
    dated = [k for k, cells in table.cells.items() if holds_dates(cells)]
    named = [k for k, name in enumerate(table.names) if name_key(name) in TIME_NAMES]
    try:
        candidates = [_read(table, column) for column in dated or named[:1]]
    except InputError as error:
        if paired:
            raise
        table.notes.append(f"The rows were left in the file's order. {error}")
        return None
    if not candidates:
        return None
    axis, time = candidates[0]
    if paired and any(np.any(_order(other) != _order(time)) for _, other in candidates[1:]):
        names = listing([other.name for other, _ in candidates])
        raise InputError(f"{table.source} has the date columns {names}. Choose one with --time.")
    known = time[~np.isnan(time)]
    if len(known) < len(time) and not (paired and len(known)):
        return None  # a column that was not asked for must not cost any rows
    if not dated and len(np.unique(known)) < len(known):
        newest_first = np.all(np.diff(known) <= 0) and known[0] > known[-1]
        if not (paired and newest_first):
            return None  # years beside months, say: the rows' own order is finer
    table.notes.append(f"{axis.name!r} was taken as time. Name another column with --time.")
    return axis, time


def _order(time: NDArray[np.float64]) -> NDArray[np.intp]:
    """A row with no time stays beside its neighbour, where it makes a gap."""
    filled = pd.Series(time).ffill().bfill().to_numpy()
    rows = np.arange(len(time))[:: -1 if filled[0] > filled[-1] else 1]
    return np.asarray(rows[np.argsort(filled[rows], kind="stable")])


def _check_steps(table: Table, axis: Axis, time: NDArray[np.float64]) -> None:
    known = time[~np.isnan(time)]
    steps = np.diff(known)
    if np.any(steps == 0):
        raise InputError(
            f"{table.source}: {axis.words(known[1:][steps == 0])[0]} comes more than once in "
            f"{axis.name!r}, so the previous value is unclear. Keep one row for each time, or "
            "name a column that orders the rows with --time."
        )
    if steps.size and (long := np.count_nonzero(steps > LONG_STEP * np.median(steps))):
        table.notes.append(
            f"{long:,} of the steps in {axis.name!r} are longer than usual. A time with no row, "
            "such as a weekend, is no gap: the rows on either side of it were paired."
        )
