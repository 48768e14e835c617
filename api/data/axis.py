"""A column as floats, for the estimators, and as numbers or dates, for people."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from martingauge.data.dates import clock_hours, compact_dates, holds_dates, read_dates, readings
from martingauge.data.numbers import read_numbers
from martingauge.data.table import Table, as_floats, as_text, name_key
from martingauge.theory.errors import InputError

MILLISECONDS_A_DAY = 86_400_000
SERIAL_1970, SERIAL_2100 = 25_569, 73_051


@dataclass(frozen=True)
class Axis:
    """Dates are held as days since 1970-01-01."""

    name: str
    is_date: bool = False

    @property
    def scale(self) -> Literal["date", "linear"]:
        return "date" if self.is_date else "linear"

    def parse(self, values: Iterable[object]) -> NDArray[np.float64]:
        """The floats for points that a user gave, as text, numbers or dates."""
        read = self._date if self.is_date else self._number
        return np.array([read(str(value).strip().replace("−", "-")) for value in values], float)

    def plotted(self, values: ArrayLike) -> NDArray[Any]:
        """Floats, or datetime64 values for dates."""
        numbers = np.asarray(values, dtype=float)
        if not self.is_date:
            return numbers
        return np.asarray(np.round(numbers * MILLISECONDS_A_DAY)).astype("datetime64[ms]")

    def labels(self, values: ArrayLike) -> list[Any]:
        """Floats, or for dates ISO text that is no finer than the values need."""
        points = self.plotted(values)
        if not self.is_date:
            return list(points.tolist())
        rounded = (points.astype(f"datetime64[{unit}]") for unit in ("D", "s", "ms"))
        return [str(point) for point in next(r for r in rounded if np.all(r == points))]

    def words(self, values: ArrayLike) -> list[str]:
        """The labels as they stand in a sentence: 1898, and not 1898.0."""
        return [str(label).removesuffix(".0") for label in self.labels(values)]

    def _number(self, text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{text!r} is not a value of {self.name!r}. Give a number, like 1.5.")
        return number

    def _date(self, text: str) -> float:
        if text.isdigit() and len(text) in (4, 6, 8):
            text = f"{text[:4]}-{text[4:6] or '01'}-{text[6:] or '01'}"
        found = readings(as_text(pd.Series([text])))
        days = {day for reading in found.values() for day in reading.dropna()}
        if len(days) != 1:
            raise InputError(
                f"{text!r} is not a clear date, and {self.name!r} holds dates. "
                "Write it as 2024-01-31."
            )
        return float(days.pop())


def read_axis(table: Table, column: int, *, is_time: bool) -> tuple[Axis, NDArray[np.float64]]:
    """A column of dates or numbers. Only in a time column does 20240131 stand for a date."""
    name = table.names[column]
    if holds_dates(table.cells[column]):
        dates = read_dates(table, column)
        return Axis(name, is_date=True), _with_time_of_day(table, name, dates)
    if (hours := clock_hours(table.cells[column])) is not None:
        steps = np.diff(hours[~np.isnan(hours)])
        if is_time and steps.min(initial=0) < 0 < steps.max(initial=0):
            raise InputError(
                f"{table.source}: the times of day in {name!r} are out of order, as when they pass "
                "midnight. Give each its date, as in 2024-01-31 23:30."
            )
        table.notes.append(f"{name!r} was read as hours since midnight.")
        return Axis(name), hours
    numbers = read_numbers(table, column)
    days = compact_dates(numbers) if is_time else None
    serial = (numbers >= SERIAL_1970) & (numbers < SERIAL_2100)
    if "date" in name_key(name).split() and np.all(serial | np.isnan(numbers)):
        table.notes.append(f"{name!r} was read as a spreadsheet's day numbers, counted from 1900.")
        days = numbers - SERIAL_1970
    return (Axis(name), numbers) if days is None else (Axis(name, is_date=True), days)


def _with_time_of_day(table: Table, name: str, days: NDArray[np.float64]) -> NDArray[np.float64]:
    """Dates that repeat are completed by a column named time or hour, if there is one."""
    known = ~np.isnan(days)
    if np.any(days[known] % 1) or len(np.unique(days[known])) == known.sum():
        return days
    for column, other in enumerate(table.names):
        if name_key(other) in ("time", "hour"):
            cells = table.cells[column]
            hours = clock_hours(cells)
            if hours is None and name_key(other) == "hour":
                hours = as_floats(cells)
            if hours is not None and np.all(abs(hours[known] - 12) <= 12):
                table.notes.append(f"The times of day in {other!r} were added to {name!r}.")
                return days + hours / 24
    return days
