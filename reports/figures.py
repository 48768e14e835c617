"""Draw plots as inline SVG, quickly, and with every label kept as text.

Matplotlib draws only the data and the ticks. Titles, axis labels and legends are HTML, so they wrap
on a narrow window and are never read as mathtext. Most of a small figure's cost lies in making its
axes and measuring its text, so a page reuses one pair of axes and gives them fixed margins.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from numpy.typing import NDArray

from martingauge.checks.exhibits import Field2D, Plot, Series
from martingauge.reports import ticks
from martingauge.reports.wording import number

#: Okabe and Ito's colours, which stay apart for colour-blind readers, and then three more.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#b8569b", "#d99400", "#3fa7dc", "#3b3b3b", "#7a5c2e",
           "#6a4fc2", "#8a9a1b")  # fmt: skip
CLOUD_COLOUR = "#7d8894"
FIELD_COLOURS = ("#f7f9fb", "#c3d9ea", "#7fb0d3")
#: More marks than this are drawn as one picture, which keeps the page small.
MAX_VECTOR_MARKS = 400
WIDE, NARROW = (960, 350), (460, 290)
STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 12,
    "text.parse_math": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.edgecolor": "#9aa3ad",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "grid.color": "#e7eaee",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 7,
    "ytick.major.pad": 5,
    "lines.linewidth": 1.9,
}


@dataclass(frozen=True)
class Drawing:
    """`legend` holds a label, a style and a CSS colour or gradient for each entry."""

    svg: Markup
    legend: tuple[tuple[str, str, str], ...]


class Easel:
    """One figure, on which a page's plots are drawn in turn."""

    def __init__(self) -> None:
        self._drawn = 0
        with self._style():
            self._figure = Figure(dpi=72, frameon=False)
            self._axes = self._figure.add_axes((0, 0, 1, 1), facecolor="none")
        self._canvas = FigureCanvasSVG(self._figure)

    def draw(self, plot: Plot, wide: bool) -> Drawing:
        self._drawn += 1
        with self._style():
            try:
                legend = self._fill(plot, *(WIDE if wide else NARROW))
                return Drawing(self._svg(), legend)
            finally:
                axes = self._axes
                for artist in (*axes.lines, *axes.collections, *axes.patches):
                    artist.remove()

    @contextmanager
    def _style(self) -> Iterator[None]:
        """Ours alone, whatever the user's matplotlibrc says. The salt keeps ids apart."""
        style = {**STYLE, "svg.hashsalt": str(self._drawn)}
        with (
            mpl.style.context(["default", style]),
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
        ):
            warnings.simplefilter("ignore", UserWarning)  # glyphs are the browser's business
            yield

    def _fill(self, plot: Plot, width: int, height: int) -> tuple[tuple[str, str, str], ...]:
        axes = self._axes
        frame = ticks.Frame(plot)
        legend = [] if plot.field is None else [_draw_field(axes, plot.field, frame)]
        foreground = [item for item in plot.series if item.style != "cloud"] or plot.series
        labels = dict.fromkeys(item.label for item in foreground)
        colours = {label: COLOURS[index % len(COLOURS)] for index, label in enumerate(labels)}
        for series in plot.series:
            colour = colours.get(series.label, CLOUD_COLOUR)
            _draw_series(axes, series, frame, colour)
            if series.label and (len(plot.series) > 1 or series.label != plot.y_label):
                legend.append((series.label, series.style, colour))
        across, up = frame.across(7 if width == WIDE[0] else 6), frame.up()
        left = 12 + 7.2 * max(map(len, up.labels), default=0)
        room = int((width - left) / max(len(across.labels), 1) / 6.8)
        bottom = _label_across(axes, across, room, wrap=plot.x_scale == "category")
        axes.set_yticks(up.places, up.labels)
        axes.set(xlim=across.limits, ylim=up.limits)
        height += bottom - 26
        self._figure.set_size_inches(width / 72, height / 72)
        axes.set_position(
            (left / width, bottom / height, 1 - (left + 16) / width, 1 - (bottom + 8) / height)
        )
        return tuple(dict.fromkeys(legend))

    def _svg(self) -> Markup:
        text = io.StringIO()
        self._figure.set_dpi(130)  # of the parts that are pictures
        self._canvas.print_svg(text, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        box, body = re.split(r'(viewBox="[^"]*")[^>]*>', text.getvalue(), maxsplit=1)[1:]
        body = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"', "", body)
        return Markup(f'<svg {box} aria-hidden="true">' + re.sub(r"\s+", " ", body))


def _label_across(axes: Axes, across: ticks.Ticks, room: int, wrap: bool) -> int:
    """Label the x axis, and say how many points the labels need. Long names wrap, or else slant."""
    labels = across.labels
    slant = wrap and any(len(word) > room for label in labels for word in label.split())
    if slant:
        labels = [label if len(label) <= 24 else label[:23] + "…" for label in labels]
    elif wrap:
        labels = [
            textwrap.fill(label, max(room, 2), max_lines=4, placeholder="…") for label in labels
        ]
    look: dict[str, Any] = {"rotation": 40 if slant else 0, "ha": "right" if slant else "center"}
    axes.set_xticks(across.places, labels, rotation_mode="anchor", **look)
    if slant:
        return 22 + int(4.5 * max(map(len, labels)))
    return 26 + 15 * max((label.count("\n") for label in labels), default=0)


def _draw_series(axes: Axes, series: Series, frame: ticks.Frame, colour: str) -> None:
    x, y = frame.x(series), frame.y(series.y)
    dense = len(x) > MAX_VECTOR_MARKS
    look: dict[str, Any] = {"color": colour, "scalex": False, "scaley": False}
    if series.style == "cloud":
        size, alpha = (2.6, 0.45) if dense else (4.5, 0.6)
        axes.plot(x, y, "o", ms=size, mew=0, alpha=alpha, rasterized=dense, zorder=1, **look)
    elif series.style == "points":
        axes.plot(x, y, "o", ms=2.6 if dense else 5.5, mew=0, rasterized=dense, zorder=3, **look)
    elif series.style == "bars":
        half = frame.bar_width(series) / 2
        edges = np.column_stack([x - half, x - half, x + half, x + half]).ravel()
        base = np.full_like(y, frame.bar_base())
        tops = np.column_stack([base, *[np.where(np.isnan(y), base, y)] * 2, base]).ravel()
        axes.fill(edges, tops, color=colour, alpha=0.75, linewidth=0)
    else:
        dashes = (0, (4, 2.5)) if series.style == "dashed" else "-"
        steps = "steps-post" if series.style == "steps" else "default"
        alone = _alone(np.isfinite(x + y))  # a point between two gaps would be invisible
        marks: Any = {"marker": "o", "markevery": alone, "ms": 4} if alone.any() else {}
        axes.plot(x, y, linestyle=dashes, drawstyle=steps, **marks, **look)
    if series.low or series.high:
        low, high = frame.y_range(series)
        if series.style in ("points", "bars"):
            gaps = np.full_like(x, np.nan)
            stems = np.column_stack([x, x, gaps]), np.column_stack([low, high, gaps])
            look["color"] = colour if series.style == "points" else "#1c2430"
            axes.plot(stems[0].ravel(), stems[1].ravel(), linewidth=1.2, **look)
        else:
            step: Any = "post" if series.style == "steps" else None
            axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0, step=step)


def _draw_field(axes: Axes, field: Field2D, frame: ticks.Frame) -> tuple[str, str, str]:
    values = np.ma.masked_invalid(np.array(field.values, dtype=float))
    shades = mpl.colors.LinearSegmentedColormap.from_list("field", FIELD_COLOURS)
    x, y = frame.field(field)
    axes.pcolormesh(x, y, values, cmap=shades, shading="nearest", rasterized=True, zorder=0)
    extent = f" ({number(values.min())} to {number(values.max())})" if values.count() else ""
    return field.label + extent, "field", f"linear-gradient(90deg,{','.join(FIELD_COLOURS)})"


def _alone(present: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(present, 1)
    return np.asarray(padded[1:-1] & ~padded[:-2] & ~padded[2:])
