"""Policies as tables: the Bellman solver's rule on its lattice, and a table over any statistics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from martingauge.theory.language.floats import Array


@dataclass(frozen=True, eq=False)
class Lattice:
    """At level j, V is `variances[j]` and M is `widths[j] * y`, for y on an even grid around 0."""

    variances: Array
    widths: Array
    spacing: float
    half: int

    @property
    def y(self) -> Array:
        return self.spacing * np.arange(-self.half, self.half + 1)

    @classmethod
    def over(
        cls, variances: Array, unit: float, spacing: float, reach: float, sd: float = 1.0
    ) -> Lattice:
        """y = M / (sd * sqrt(unit + V)) runs from -reach to reach."""
        return cls(
            variances, sd * np.sqrt(unit + variances), spacing, int(np.ceil(reach / spacing))
        )

    @classmethod
    def geometric(
        cls, step: float, end: float, *, unit: float = 1.0, reach: float = 8.0, sd: float = 1.0
    ) -> Lattice:
        """Even steps of log(unit + V) until V passes `end`. A step spans three cells of y."""
        levels = int(np.ceil(np.log1p(end / unit) / step))
        variances = unit * np.expm1(step * np.arange(levels + 1))
        return cls.over(variances, unit, np.sqrt(-np.expm1(-step)) / 3, reach, sd)


@dataclass(frozen=True, eq=False)
class Rule:
    """A predictable scale and a stopping time, as a table.

    Start at level 0. Look up `moves[level, cell]` in the cell nearest to M. A move of 0 stops.
    A move of ±k goes up k levels, with the scale ±sqrt(the rise in V).
    """

    lattice: Lattice
    moves: Array

    def cell(self, level: Any, m: Any) -> Array:
        lattice = self.lattice
        offset = np.floor(m / (lattice.widths[level] * lattice.spacing) + 0.5)
        return np.asarray(np.clip(offset, -lattice.half, lattice.half) + lattice.half, dtype=int)

    def boundaries(self) -> tuple[Array, Array]:
        """At each level, the nearest M below and above 0 at which the rule stops, or NaN."""
        lattice, stops = self.lattice, self.moves == 0
        sides = (stops[:, lattice.half :: -1], stops[:, lattice.half :])
        below, above = (
            np.where(side.any(axis=1), side.argmax(axis=1), np.nan) * lattice.spacing
            for side in sides
        )
        return -below * lattice.widths, above * lattice.widths


@dataclass(frozen=True, eq=False)
class GridPolicy:
    """A policy as a table over time and some statistics.

    After t steps, `axes[t][j]` are the sorted nodes of `statistics[j]`. The nearest node on each
    axis, or the lower of two, gives a cell of `values[t]` and `stops[t]`. The formula of a choice
    reads the value as `NAME` in step t + 1. `stops[0]` is not read, and the last table serves all
    later times.
    """

    NAME: ClassVar[str] = "table's value"

    statistics: tuple[str, ...]
    axes: Sequence[Sequence[Array]]
    values: Sequence[Array]
    stops: Sequence[Array]

    def cuts(self, t: int, j: int) -> Array:
        """The points at which the nearest node of `statistics[j]` changes."""
        nodes = np.asarray(self.axes[t][j], dtype=float)
        return np.asarray(nodes[:-1] / 2 + nodes[1:] / 2)

    def look_up(self, t: int, state: Mapping[str, float]) -> tuple[float, bool]:
        """The value in this state after t steps, and whether to stop there."""
        t = min(t, len(self.axes) - 1)
        cell = tuple(self.cuts(t, j).searchsorted(state[x]) for j, x in enumerate(self.statistics))
        return float(self.values[t][cell]), bool(self.stops[t][cell])
