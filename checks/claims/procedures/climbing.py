"""A local search among laws whose atoms move, so that each needs a table of its own.

The probability of a failure is smooth while the same samples fail, and jumps where that changes.
Its peaks lie on those edges. So the best law is kept for each set of failing samples, and the best
of those are pushed to their edges by a compass search.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from martingauge.checks.claims.procedures.calls import Function
from martingauge.checks.claims.procedures.exact import Surface, tabulated
from martingauge.checks.claims.procedures.families import Family, Rate
from martingauge.theory.language.floats import Array

#: The search's share of the calls, its fewest and most points, and the radii of its random steps.
LOCAL, FEWEST, MOST, RADII = 0.15, 48, 480, (0.2, 0.1, 0.05, 0.02, 0.01, 0.003)
TABLE_CALLS = 200  # what building a table takes for each step, as calls
PROPOSED, KEPT = 4, 8  # sets of failing samples that are followed, and that are remembered
#: The compass search: its first and last step in the cube, and its points for each of the others.
FIRST_STEP, LAST_STEP, COMPASS_POINTS = 0.03, 3e-5, 2
FAR_UNDER = 1 / 3  # of the level: a search that stays under this is not made more precise


@dataclass(frozen=True)
class Peak:
    rate: Rate
    surface: Surface


class Climb:
    """For one setting of the listed values, within a `share` of the calls that are left.

    It `is_whole` while every law has had a table. `gain` is what its last step added to the worst.
    """

    def __init__(self, function: Function, family: Family, share: float) -> None:
        self.function, self.family = function, family
        self.calls = LOCAL * share * function.left
        self.each = share * (LOCAL / FEWEST if family.free else 1)
        self.by_failures: dict[int, Peak] = {}
        self.is_whole, self.gain, self.points = True, 0.0, 0

    @property
    def peaks(self) -> list[Peak]:
        return [*self.by_failures.values()][:PROPOSED]

    def run(self, setting: Array, rng: np.random.Generator) -> None:
        """Points all over the cube, random steps from the worst, and then the compass search."""
        family = self.family
        self._try(family.spread(FEWEST, setting[None]))
        if not (self.is_whole and self.peaks and family.free):
            return
        calls = max(x.surface.table.calls for x in self.peaks)
        count = int(np.clip(self.calls / max(TABLE_CALLS * len(family.sizes), calls), FEWEST, MOST))
        self._try(family.spread(count // 2, setting[None])[FEWEST:])
        self._try(family.mirrored(FEWEST, setting))
        for radius in RADII:
            t = np.array([x.rate.spot.t for x in self.peaks])
            self._try(family.around(t, radius, count // 2 // len(RADII), rng))
        if self.peaks[0].rate.value < FAR_UNDER * family.claim.level:
            return
        last, done = self.points + min(COMPASS_POINTS * count, self.calls / calls), set[int]()
        while self.is_whole and self.points < last and len(done) < PROPOSED:
            left = (k for k, x in self.by_failures.items() if k not in done and x.rate.value)
            if (failures := next(left, None)) is None:
                return
            done.add(failures)
            self._to_the_edge(failures, last)

    def _to_the_edge(self, failures: int, last: float) -> None:
        """The step doubles after a gain, and is quartered otherwise."""
        step, directions = FIRST_STEP, self.family.directions
        while step > LAST_STEP and self.points < last and (peak := self.by_failures.get(failures)):
            self._try(np.clip(peak.rate.spot.t + step * np.vstack([directions, -directions]), 0, 1))
            has_gained = self.by_failures.get(failures, peak).rate.value > peak.rate.value * 1.0001
            step *= 2 if has_gained else 1 / 4

    def _try(self, t: Array) -> None:
        function, found = self.function, self.by_failures
        before = self.peaks[0].rate.value if found else 0.0
        for spot in self.family.spots(t):
            if not (table := tabulated(function, self.family, spot.batch, self.each)):
                self.is_whole = False
                break
            self.points += 1
            rate = (surface := Surface(self.family, table)).rate(spot)
            failures = hash(tuple(function.fails(x, spot.target).tobytes() for x in table.results))
            if failures not in found or rate.value > found[failures].rate.value:
                found[failures] = Peak(rate, surface)
                found = dict(sorted(found.items(), key=lambda x: -x[1].rate.value)[:KEPT])
        self.by_failures = found
        self.gain = self.peaks[0].rate.value - before if before else 0.0
