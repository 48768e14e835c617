"""Importance sampling for events that one big draw brings about, as under heavy tails.

One draw of a path, at a random step, is replaced by one from a wider law. The path counts only if
that draw is its largest in size, so that each path can arise in just one way (Asmussen and Kroese,
2006). The weights are exact for any event, and need the density at one draw only. A share of the
paths has no jump, which bounds the weights.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from martingauge.sim.process import Simulator
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import Law
from martingauge.theory.process import STEPS, Distribution

#: A path's largest draw in size, its step, and the step of the jump, which is 0 if there is none.
LARGEST, LARGEST_AT, JUMP_AT = "largest draw", "step of the largest draw", "step of the jump"
PLAIN = 1 / 8  # the share of paths with no jump
QUANTILES = 1024  # enough for the last to hold a negligible share of an event
KEPT = 0.1  # of the flat law, in a fitted one: a pilot may have missed some way to the event
SIZE_BINS, TIME_BINS = 160, 16  # within one, the density changes by a factor of about 2


@dataclass(frozen=True, eq=False)
class Jumps:
    """The laws of the jump's time and size, each as evenly spaced quantiles.

    They are uniform between these. The jump's step is its time, rounded up.
    """

    times: Array
    sizes: Array

    @classmethod
    def fitted(
        cls, law: Law, n: int, faintest: float, seen: tuple[Array, Array, Array] | None = None
    ) -> Jumps:
        """Laws that are flat in the logarithms of time and size, out to a tail of mass `faintest`.

        `seen` gives paths' LARGEST_AT and LARGEST, and what each earned. The laws then follow
        those histograms, as in the cross-entropy method.
        """
        steps = np.append(np.geomspace(1, n, TIME_BINS), np.linspace(0, n, TIME_BINS))
        found = []
        for place, edges in enumerate((np.unique(np.rint(steps)), law.grid(SIZE_BINS, faintest))):
            shares = np.full(len(edges) - 1, 1 / (len(edges) - 1))
            if seen is not None and seen[2].any():
                bins = np.clip(edges.searchsorted(seen[place]) - 1, 0, len(shares) - 1)
                shares = KEPT * shares + np.bincount(bins, seen[2] / seen[2].sum(), len(shares))
            levels = np.append(0, shares.cumsum() / shares.sum())
            found.append(np.interp(np.linspace(0, 1, QUANTILES + 1), levels, edges))
        return cls(*found)

    def lines(self, draw: str) -> Simulator:
        """The lines after a draw: they may put the jump in its place, and note the largest."""

        def quantile(table: str, u: str) -> str:
            return f"{table}({u}) + ({u} - floor({u}))*({table}({u} + 1) - {table}({u}))"

        uniform = Distribution.of("Uniform", lower="0", upper=f"{QUANTILES}")
        start: dict[str, str | Distribution] = {"u": uniform, "v": uniform, "w": uniform}
        start["at"] = f"where(u < {PLAIN * QUANTILES}, 0, ceil({quantile('times', 'v')}))"
        start |= {"size": quantile("sizes", "w"), "largest": "0", "when": "0"}
        step = {
            "zeta": f"where({STEPS} + 1 == at, size, zeta)",
            "when": f"where(abs(zeta) > abs(largest), {STEPS} + 1, when)",
            "largest": "where(abs(zeta) > abs(largest), zeta, largest)",
        }
        tables = {"times": self.times, "sizes": self.sizes}
        own = {name: f"jump's {name}" for name in (*start, *tables)}
        own |= {"zeta": draw, "at": JUMP_AT, "largest": LARGEST, "when": LARGEST_AT}
        return Simulator.of(start=start, step=step, tables=tables).renamed(own)

    def log_weights(self, law: Law, ends: dict[str, Array]) -> Array:
        """The log of each path's weight. A jump after the stop is no jump."""

        def by(step: Array) -> Array:
            return np.interp(step, self.times, np.linspace(0, 1, QUANTILES + 1))

        largest, when, at, steps = (ends[x] for x in (LARGEST, LARGEST_AT, JUMP_AT, STEPS))
        widths = np.concatenate([[np.inf], np.diff(self.sizes), [np.inf]])
        density = (by(when) - by(when - 1)) / (QUANTILES * widths[self.sizes.searchsorted(largest)])
        with np.errstate(all="ignore"):
            ratio = np.where(density > 0, density / law.density(largest), 0.0)
        counts = (at == 0) | (at > steps) | (at == when)
        return np.where(counts, -np.log(PLAIN + (1 - PLAIN) * (1 - by(steps) + ratio)), -np.inf)
