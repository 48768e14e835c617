"""Decide cases by draws, in a race: each gets more until it holds, or looks like a violation.

A case holds once its upper confidence limit is under a violation of 3%. An apparent violation is
tested once, on fresh draws, with a share of the error budget. All cases share their random numbers,
so those that fail on just the same draws, as under a pivot, are soon left to one of them.
No result is remembered here, so the draws are valid for a function that is random too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import scipy

from martingauge.checks.claims.procedures.calls import REPEATS, VALUES_PER_CALL, Function
from martingauge.checks.claims.procedures.families import Rate, Spot
from martingauge.checks.claims.procedures.tables import HELD
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.tuning import MOST_TESTS
from martingauge.checks.guarantees import CLAIM_ERROR, DETECTABLE_VIOLATION, POWER
from martingauge.checks.montecarlo import decide_count
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.sim.executor import Key
from martingauge.theory.language.floats import Array

FIRST, CHUNK = 256, 16_384  # draws of a case at first, which then double; and at once
#: The levels of a limit by which a case holds, at each of up to 20 doublings; of one that calls for
#: a test; and of that test and the stated errors.
HOLDING, SUSPECTING, STATED = (1 - POWER) / 20, 1e-4, CLAIM_ERROR / MOST_TESTS
#: To measure the closest case: shares of the calls, and the fewest and most draws that are wanted.
PRECISE, COSTLY_PRECISE, GENEROUS, PRECISE_DRAWS = 0.06, 0.02, 0.1, (2000, 400_000)
#: To measure a violation: the standard error that is wanted, and the further calls that the
#: function may make for each call of the effort.
STANDARD_ERROR, MEASURING = 0.001, 12


class Tally:
    """One case's draws under a `key`. `failures[look]` counts those that first failed there."""

    def __init__(self, spot: Spot, function: Function, resources: Resources, key: Key) -> None:
        self.spot, self.function, self.executor, self.key = spot, function, resources.executor, key
        self.sizes = spot.family.sizes
        self.draws, self.failures = 0, np.zeros(len(self.sizes), dtype=int)
        self.example: tuple[list[Array], Array] | None = None
        self.pattern = 0  # a hash of which draws have failed
        self.is_settled = self.is_lost = False
        self.drawing = self.sizes[-1] * len(spot.family.arms) / VALUES_PER_CALL

    @cached_property
    def cost(self) -> float:
        """The calls that one draw counts as."""
        return self.drawing + sum(map(self.function.cost, self.sizes))

    def limits(self, level: float) -> tuple[float, float]:
        return clopper_pearson(self.failures.sum(), self.draws, level)

    @property
    def value(self) -> float:
        return float(self.failures.sum() / max(self.draws, 1))

    @property
    def rate(self) -> Rate:
        by_look = (self.failures.cumsum() / self.draws).tolist()
        return Rate(self.spot, self.value, *self.limits(STATED), self.draws, by_look, self.example)

    def extend(self, count: int) -> None:
        """It `is_lost`, and stops, if floats cannot hold the draws of its laws."""
        arms, n, goal = self.spot.family.arms, self.sizes[-1], self.draws + count
        samplers = [arm.sampler(self.spot.point, n) for arm in arms]
        while size := min(goal - self.draws, CHUNK, max(HELD // (n * len(arms)), 1)):
            rngs = (self.executor.rng(*self.key, self.draws, arm) for arm in range(len(arms)))
            samples = [draw(rng, size) for draw, rng in zip(samplers, rngs, strict=True)]
            self.function.spent += size * self.drawing
            if any(x.is_lost(y) for x, y in zip(arms, samples, strict=True)):
                return self.lose()
            self._add(samples)
        return None

    def lose(self) -> None:
        self.is_lost = self.is_settled = True
        self.draws, self.failures[:] = 0, 0

    def _add(self, samples: list[Array]) -> None:
        function, looks = self.function, [*self.function.at_each_look(samples, self.sizes)]
        function.probe(looks[0])
        held = np.ones(len(samples[0]), dtype=bool)
        for look, (args, results) in enumerate(zip(looks, function.along(looks), strict=True)):
            fails = held & function.fails(results, self.spot.target)
            if fails.any() and self.example is None:
                self.example = [x[fails.argmax()] for x in args], results[fails.argmax()]
            self.failures[look] += fails.sum()
            held &= ~fails
        if not function.tables:
            function.tables += 1
            function.tested(looks[-1], REPEATS)
        self.draws += len(held)
        self.pattern = hash((self.pattern, self.draws, held.tobytes()))


class Race:
    """`tallies` are the cases so far. `violation` is one that fresh draws have confirmed."""

    def __init__(self, function: Function, resources: Resources) -> None:
        self.function, self.resources, self.level = function, resources, function.claim.level
        self.tallies: list[Tally] = []
        self.violation: Rate | None = None
        self._patterns: set[int] = set()

    def enter(self, spots: Iterable[Spot]) -> None:
        key = (self.resources.id, "race")
        self.tallies += (Tally(spot, self.function, self.resources, key) for spot in spots)

    @property
    def open(self) -> list[Tally]:
        return [x for x in self.tallies if not x.is_settled]

    def run(self) -> None:
        """Until every case holds, a violation is confirmed, or the calls are spent."""
        left, margin = self.open, DETECTABLE_VIOLATION * self.level
        while left and not self.violation:
            fewest = min(x.draws for x in left)
            turn = [x for x in left if x.draws == fewest]
            for tally in sorted(turn, key=lambda x: (-x.value, x.cost)):
                count = min(max(fewest, FIRST), int(self.function.left / tally.cost))
                if count <= max(fewest, FIRST) / 10:
                    left.remove(tally)
                    continue
                tally.extend(count)
                # Cases that differ by the margin agree on so many draws once in a hundred times.
                is_twin = tally.draws * margin > math.log(100) and tally.pattern in self._patterns
                tally.is_settled |= is_twin or tally.limits(HOLDING)[1] <= self.level + margin
                self._patterns.add(tally.pattern)
            for tally in sorted(turn, key=lambda x: -x.value):
                if tally.draws > fewest and self._confirm(tally):
                    break
            left = [x for x in left if not x.is_settled]

    def _precise(self, tally: Tally) -> int:
        draws = self.function.limit / tally.cost
        wanted = draws * (COSTLY_PRECISE if self.function.is_costly else PRECISE)
        return int(min(np.clip(wanted, *PRECISE_DRAWS), GENEROUS * draws))

    def measure(self) -> None:
        """Draw more for whichever case looks closest, since that may have been luck."""
        end = self.function.spent + COSTLY_PRECISE * self.function.limit
        while not self.violation:
            tally, is_last = max(self.tallies, key=lambda x: x.value), self.function.spent > end
            count = min(self._precise(tally) - tally.draws, int(self.function.left / tally.cost))
            if count < 1 or not tally.draws:
                return
            tally.extend(count if is_last else min(count, tally.draws))
            if self._confirm(tally) or is_last:
                return

    def _measured(self, tally: Tally) -> Rate:
        """The rate of a confirmed violation, from as many more draws as take a few seconds."""
        function, confirmed = self.function, tally.rate
        calls = min(function.left, MEASURING * self.resources.tuning.calls / function.weight)
        wanted = tally.value * (1 - tally.value) / STANDARD_ERROR**2
        tally.extend(max(int(min(wanted, calls / tally.cost)) - tally.draws, 0))
        return tally.rate if tally.draws and tally.rate.low > self.level else confirmed

    def _confirm(self, suspect: Tally) -> bool:
        """Test a case if it looks like a violation, and say whether that was done.

        The number of fresh draws is fixed first, for a violation somewhat smaller than it seems.
        """
        if not (low := suspect.limits(SUSPECTING)[0]) > self.level:
            return False
        guess, errors = (3 * suspect.value + low) / 4, -scipy.special.ndtri([STATED, 1 - POWER])
        needed = max((errors.sum() / (guess - self.level)) ** 2 * guess, self._precise(suspect))
        count = int(min(max(needed, FIRST), self.function.left / suspect.cost))
        suspect.is_settled = False
        if count < 1 or self.resources.tests == MOST_TESTS:
            return True
        key, budget = self.resources.next_test()
        fresh = Tally(suspect.spot, self.function, self.resources, key)
        fresh.extend(count)
        if fresh.is_lost:
            suspect.lose()
            return False
        status = decide_count(int(fresh.failures.sum()), count, self.level, budget).status
        self.violation = self._measured(fresh) if status == "refuted" else None
        suspect.is_settled = status == "supported"
        return True
