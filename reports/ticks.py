"""Place a plot's data on plain linear axes, and choose the ticks.

Logarithms, dates and categories are all turned into floats here. Only dates need Matplotlib.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np
from numpy.typing import NDArray

from martingauge.checks.exhibits import Field2D, Plot, Series
from martingauge.reports.wording import number

Floats = NDArray[Any]
LARGEST = 1e300  # beyond it, the width of an axis overflows


@dataclass(frozen=True)
class Ticks:
    limits: tuple[float, float]
    places: list[float]
    labels: list[str]


class Frame:
    """The coordinates of one plot."""

    def __init__(self, plot: Plot) -> None:
        self._plot = plot
        named = plot.series if plot.x_scale == "category" else ()
        self._names = list(dict.fromkeys(str(x) for series in named for x in series.x))
        side_by_side = ("bars", "points") if named else ("bars",)
        self._abreast = [series for series in plot.series if series.style in side_by_side]
        heights = [self.y(part) for item in plot.series for part in (item.y, item.low, item.high)]
        if plot.y_scale == "linear" and any(series.style == "bars" for series in plot.series):
            heights.append(np.zeros(1))
        widths = [edge for series in plot.series for edge in self._edges(series)]
        if plot.field is not None:
            self._x_limits, self._y_limits = (_limits([axis], 0) for axis in self.field(plot.field))
        else:
            self._x_limits, self._y_limits = _limits(widths, 0.025), _limits(heights, 0.05)
        if self._names:
            self._x_limits = (-0.5, len(self._names) - 0.5)

    def x(self, series: Series) -> Floats:
        """Bars, and points that share a category, stand side by side."""
        places = self._place(series.x)
        if not any(series is other for other in self._abreast):
            return places
        rank = next(index for index, other in enumerate(self._abreast) if other is series)
        spread = self.bar_width(series) * (1 if series.style == "bars" else 0.6)
        return places + (rank - (len(self._abreast) - 1) / 2) * spread

    def y(self, values: Sequence[Any]) -> Floats:
        return _floats(values, self._plot.y_scale)

    def y_range(self, series: Series) -> tuple[Floats, Floats]:
        """On a log scale, a range that reaches down to zero runs off the foot of the plot."""
        low, high = series.low or series.y, series.high or series.y
        off_scale = (self._plot.y_scale == "log") & (np.array(low, dtype=float) <= 0)
        return np.where(off_scale, self._y_limits[0], self.y(low)), self.y(high)

    def field(self, field: Field2D) -> tuple[Floats, Floats]:
        return self._place(field.x), self.y(field.y)

    def bar_width(self, series: Series) -> float:
        places = self._place(series.x)
        gaps = np.diff(np.unique(places[np.isfinite(places)]))
        room = 0.75 if self._names or not len(gaps) else 0.9 * float(gaps.min())
        return room / len(self._abreast)

    def bar_base(self) -> float:
        return self._y_limits[0] if self._plot.y_scale == "log" else 0.0

    def across(self, most: int) -> Ticks:
        if self._plot.x_scale == "category":
            return Ticks(self._x_limits, list(range(len(self._names))), self._names)
        return _ticks(self._x_limits, self._plot.x_scale, most)

    def up(self) -> Ticks:
        return _ticks(self._y_limits, self._plot.y_scale, 6)

    def _place(self, values: Sequence[Any]) -> Floats:
        if self._plot.x_scale == "category":
            return np.array([self._names.index(str(name)) for name in values], dtype=float)
        return _floats(values, self._plot.x_scale)

    def _edges(self, series: Series) -> list[Floats]:
        half = self.bar_width(series) / 2 if series.style == "bars" else 0
        return [self.x(series) - half, self.x(series) + half]


def _floats(values: Sequence[Any], scale: str) -> Floats:
    """What cannot be shown becomes NaN, and leaves a gap."""
    if scale == "date":
        from matplotlib import dates

        return np.array(dates.date2num(np.array(values, dtype="datetime64[us]")), np.float64)
    floats = np.array(values, dtype=float)
    floats = np.log10(floats) if scale == "log" else floats
    return np.where(np.abs(floats) <= LARGEST, floats, np.nan)


def _limits(parts: Sequence[Floats], margin: float) -> tuple[float, float]:
    values = np.concatenate([np.empty(0), *parts])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    if high - low <= max(1e-13 * abs(high), 1 / LARGEST):  # equal, but for rounding
        half = 0.05 * abs(high) if abs(high) > 1 / LARGEST else 0.5
        return low - half, high + half
    return low - margin * (high - low), high + margin * (high - low)


def _ticks(limits: tuple[float, float], scale: str, most: int) -> Ticks:
    low, high = limits
    if scale == "date":
        return _date_ticks(limits, most)
    if scale == "log":
        values = _log_values(max(low, -320), min(high, 308), most)
        return Ticks(limits, list(np.log10(values)), _labels(values))
    values = _round_values(low, high, most)
    return Ticks(limits, values, _labels(values))


def _round_values(low: float, high: float, most: int, whole: bool = False) -> list[float]:
    """The multiples of 1, 2 or 5 times a power of ten that cut the range into `most` or fewer."""
    if not low < high:
        return []
    least = max((high - low) / most, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_values(low: float, high: float, most: int) -> list[float]:
    """Powers of ten; over few decades their multiples too; within one, any round numbers."""
    if high - low > 2.5:
        return [10.0**power for power in _round_values(low, high, most + 1, whole=True)]
    if high - low < 0.9:
        return _round_values(10**low, 10**high, most - 1)
    multiples = (1, 2, 5) if 3 * (high - low) <= most else (1, 3)
    powers = range(int(low) - 1, int(high) + 1)
    values = [multiple * 10.0**power for power in powers for multiple in multiples]
    return [value for value in values if 10**low <= value <= 10**high]


def _labels(values: Sequence[float]) -> list[str]:
    """With enough digits to show a tenth of the smallest step."""
    steps = np.abs(np.diff(values))
    finest = np.max(np.abs(values[1:]) / steps) if len(steps) else 1
    return [number(value, max(4, min(int(np.log10(finest + 1)) + 2, 15))) for value in values]


def _date_ticks(limits: tuple[float, float], most: int) -> Ticks:
    """ISO dates, cut to the part that the ticks need."""
    from matplotlib import dates

    locator: Any = dates.AutoDateLocator(UTC, minticks=3, maxticks=most + 1)
    first, last = dates.num2date(np.clip(limits, -719_000, 2_932_000))  # the years 1 to 9999
    places = [x for x in locator.tick_values(first, last) if limits[0] <= x <= limits[1]]
    stamps = [moment.isoformat(" ", "seconds")[:19] for moment in dates.num2date(places)]
    for ending in ("-01-01 00:00:00", "-01 00:00:00", " 00:00:00"):
        if all(stamp.endswith(ending) for stamp in stamps):
            return Ticks(limits, places, [stamp.removesuffix(ending) for stamp in stamps])
    return Ticks(limits, places, [f"{stamp[11:]}\n{stamp[:10]}" for stamp in stamps])
