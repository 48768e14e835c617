"""Search one task's parameters for the case closest to a violation.

A tail probability is a staircase in its threshold, and the worst case sits at the edge of a stair.
So the search works along lines: one parameter moves, and intervals are cut wherever the larger
bounded side and the smaller bound of their ends leave room for something worse. The other
parameters are spread over the domain and its corners, horizon by horizon, and then polished by
pattern search.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import chain, count, product

import numpy as np

from martingauge.checks.claims.backends.base import Backend, ErrorSource
from martingauge.checks.claims.falsify.candidates import (
    IN_THE_TAIL,
    OBJECTIVES,
    Candidate,
    CandidateBatch,
    evaluate,
)
from martingauge.checks.claims.falsify.incumbents import Incumbents
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.space import FEW_INTEGERS, horizon_ladder, quasi_random
from martingauge.checks.claims.tuning import LONGEST_HORIZON, SURE_REACH
from martingauge.checks.guarantees import TAIL
from martingauge.theory.language import names
from martingauge.theory.language.floats import Array
from martingauge.theory.process import HORIZON

LEAST_WORK = 2e5  # that a line may always take
DEEP = 13  # rounds of cutting that locate a jump to eight digits
FIRST_STEP, LAST_STEP = 0.08, 2e-4  # of the pattern search, in the cube's coordinates


class LineSearch:
    """A search by one backend, over the horizons from `shortest` to `longest`.

    Its lines run along the coordinate `axis`, and the `outer` ones vary from line to line.
    `longest` falls when a horizon proves too costly. `explore` and `polish` are generators that
    pause after each line, so that their caller can have an apparent violation confirmed at once.
    """

    def __init__(self, backend: Backend, shortest: int, longest: float) -> None:
        self.backend, self.task, self.space = backend, backend.task, backend.task.space
        self.shortest, self.longest, self.incumbents = shortest, longest, Incumbents()
        self.spent, self._point_cost = 0.0, 0.0
        inequality, policy, axes = backend.inequality, self.task.policy.parameters, self.space.axes
        claimed = inequality.statement.domain.parameters
        self.listed = [parameter.name for parameter in claimed if parameter.is_list]
        self.start = np.array([0.5] * len(claimed) + [each.start for each in policy], dtype=float)
        self._first_of_policy = len(claimed)
        still = {HORIZON, *(each.parameter.name for each in policy if not each.searched)}
        moving = [
            i for i, axis in enumerate(axes) if axis.name not in still and len(axis.values) != 1
        ]
        events = (
            x for x, event in zip(inequality.integrands, inequality.events, strict=True) if event
        )
        thresholds = names(*events)

        def fitness(place: int) -> tuple[bool, ...]:
            """A line is cheapest where the process stays the same along it."""
            axis = axes[place]
            cheap, ranged = axis.name not in self.task.process_parameters, axis.interval is not None
            return cheap and ranged, ranged, cheap, axis.name in thresholds, not axis.integer

        own = [place for place in moving if place < len(claimed)]
        self.axis = max(reversed(own or moving), key=fitness, default=None)
        if self.axis is not None and axes[self.axis].interval is None:
            self.axis = max(reversed(moving), key=fitness)
        self._policy_axes = [place for place in moving if place not in own]
        self.outer = [place for place in moving if place != self.axis]

    @property
    def least_horizon(self) -> int:
        return self.space.horizons.least

    def decided_horizons(self) -> set[int]:
        """Those with a case. What exact sums leave unclear, no other backend would do better."""
        exact = self.backend.error_source is ErrorSource.ROUNDING
        unclear = self.incumbents.unclear if exact else []
        return {n for _, n in self.incumbents.best} | {candidate.n for candidate in unclear}

    def scan(self, t: Array, pins: Mapping[str, float | Array]) -> CandidateBatch:
        """The candidates at the rows of `t`, with `pins` set by value."""
        resources, horizons = self.backend.resources, (self.shortest, self.longest)
        resources.require(0)
        found, work = evaluate(self.backend, t, pins, horizons, self.incumbents.undefined)
        self.charge(work)
        return found

    def charge(self, work: float) -> None:
        self.spent += work
        self.backend.resources.spent += work

    def line(
        self, t: Array, pins: Mapping[str, float], axis: int | None, rounds: int, budget: float
    ) -> CandidateBatch:
        """Move one coordinate, then cut the most promising intervals `rounds` times."""
        before = self.spent

        def along(places: Array) -> CandidateBatch:
            rows = np.tile(t, (len(places), 1))
            if axis is not None:
                rows[:, axis] = places
            return self.scan(rows, pins)

        if axis is None:
            return self.incumbents.keep(along(np.zeros(1)), self.listed)
        # Where points are costly, only the claim's parameters get lines, and not the policy's.
        if axis >= self._first_of_policy and 8 * self._point_cost > budget:
            return self.incumbents.keep(along(t[[axis]]), self.listed)
        if options := len(self.space.axes[axis].values):
            return self.incumbents.keep(along((np.arange(options) + 0.5) / options), self.listed)
        size = int(np.clip(0.4 * budget / (self._point_cost + 1), 7, self.backend.line_points))
        found = along(np.unique([0, 1, t[axis], *np.linspace(0.12, 0.88, size - 2)]))
        self._point_cost = (self.spent - before) / size
        for _ in range(rounds):
            room = (budget - (self.spent - before)) / (3 * self._point_cost * rounds)
            places = self._cuts(found, axis, int(np.clip(room, 1, size // 4)))
            if not len(places) or self.spent - before > 4 * budget + LEAST_WORK:
                break
            found = found.joined(along(places), axis)
        return self.incumbents.keep(found, self.listed)

    def _cuts(self, found: CandidateBatch, axis: int, most: int) -> Array:
        """New coordinates on a line: around its peaks, and in about `most` other intervals."""
        t, value = found.t[:, axis], found.batch[self.space.names[axis]]
        wide = abs(np.diff(value)) > (1 if self.space.axes[axis].integer else 1e-9 * abs(value[1:]))
        chosen: set[int] = set()
        for objective in OBJECTIVES if most > 1 else OBJECTIVES[:1]:
            scores = found.scores[objective]
            if np.isfinite(scores).any():
                peak = int(scores.argmax())
                chosen |= {i for i in (peak - 1, peak) if 0 <= i < len(wide) and wide[i]}
            if self.backend.discontinuous:
                ceilings = found.upper_bounds[objective]
                room = wide & (ceilings > scores.max() * (1 + 1e-9))
                # The upper bounds are loosest far out in a tail, so the best ends get a turn too.
                for merit in (ceilings, np.maximum(scores[1:], scores[:-1])):
                    order = np.argsort(-np.where(room, merit, -np.inf), kind="stable")
                    chosen |= {int(i) for i in order[: (most + 2) // 3] if room[i]}
            if objective == IN_THE_TAIL and self.backend.inequality.bounds_a_probability:
                chosen |= {int(i) for i in np.flatnonzero(wide & np.diff(found.bound <= TAIL))[:1]}
            edges = np.flatnonzero(wide & np.diff(np.isfinite(scores)))  # of where there are scores
            chosen |= {int(i) for i in edges[:1] if max(scores[i : i + 2]) > scores.max() / 4}
        parts = np.array([0.25, 0.5, 0.75] if self.backend.discontinuous else [0.5])
        return np.array([t[i] + part * (t[i + 1] - t[i]) for i in sorted(chosen) for part in parts])

    def _horizons(self) -> list[int]:
        least, most, listed = self.space.horizons
        least, most = max(least, self.shortest), min(most, self.longest)
        if listed:
            rungs = [n for n in listed if least <= n <= most]
        else:
            first, last = self.space.allowed_horizons
            rungs = horizon_ladder(least, most) if least <= most else []
            if (first, last) != self.space.horizons[:2]:  # the ladder may step over all of these
                rungs = sorted(
                    n for n in {*rungs, *horizon_ladder(first, last)} if least <= n <= most
                )
        if self.backend.costly and self.backend.longer_is_worse:
            return rungs[-1:]
        if self.backend.costly and not listed and len(rungs) > 6:
            thinned = {*rungs[:: math.ceil(len(rungs) / 5)], rungs[-1]}
            return sorted(thinned | ({SURE_REACH} & set(rungs)))
        return rungs

    def _starts(self, offset: int) -> Iterator[tuple[Array, bool]]:
        """Coordinates through which to run lines, and whether each must be tried."""
        axes = self.space.axes
        lists = [place for place in self.outer if axes[place].values]
        choices = [(np.arange(len(axes[i].values)) + 0.5) / len(axes[i].values) for i in lists]
        # The diagonal first, so that every listed value is seen however many combinations exist.
        longest = max(map(len, choices), default=1)
        combinations = chain(
            (([each[k % len(each)] for each in choices], True) for k in range(longest)),
            ((row, False) for row in product(*choices) if len(lists) > 1),
        )
        for row, needed in combinations:
            t = self.start.copy()
            t[lists] = row
            yield t, needed
        for index in count(offset) if len(self.outer) > len(lists) else ():
            t = self.start.copy()
            t[self.outer] = quasi_random(index, len(self.outer))
            if index % 2:  # every other line keeps the policy where it starts
                t[self._first_of_policy :] = self.start[self._first_of_policy :]
            yield t, False

    def explore(self, budget: float) -> Iterator[None]:
        """Go up a ladder of horizons, each with its share of the budget, and then fill it in."""
        rungs, end, policy = self._horizons(), self.spent + budget, self.task.policy
        overdraft = budget * (2 if policy.priority and not policy.has_choice_parameters else 0.3)
        every_rung = self.space.horizons.listed or self.backend.costly
        for place, n in enumerate(rungs):
            share = max((end - self.spent) / (len(rungs) - place + 1), budget / (3 * len(rungs)))
            before = self.spent
            yield from self._at_horizon(n, share, 997 * place + 1)
            following = rungs[min(place + 1, len(rungs) - 1)]
            foreseen = max(self.spent - before - 2 * share, 0) * (following / n) ** 2
            if self.longest < n or (not every_rung and self.spent + foreseen > end + overdraft):
                self.longest = min(self.longest, n)
                return
        between = range(rungs[0], min(rungs[-1], rungs[0] + FEW_INTEGERS)) if rungs else ()
        for n in () if every_rung else sorted(set(between) - set(rungs)):
            if self.spent > end or self.longest < n:
                return
            yield from self._at_horizon(n, budget / 100, 31 * n)

    def _at_horizon(self, n: int, budget: float, offset: int) -> Iterator[None]:
        start, pins = self.spent, {HORIZON: n}
        rounds = 4 if self.backend.discontinuous else 2
        try:
            if (
                self.axis in self._policy_axes
            ):  # with no threshold to move, any atom may meet a jump
                for axis in (axis for axis in self._policy_axes if axis != self.axis):
                    self.line(self.start, pins, axis, rounds, budget)
            for t, needed in self._starts(offset):
                if self.spent - start > budget * (30 if needed else 1) + 1:
                    break
                self.line(t, pins, self.axis, rounds, budget / (2 if self.outer else 1))
                yield
        except BudgetExceededError:
            self.longest = n - 1

    def polish(self, best: Candidate, objective: int, budget: float) -> Iterator[None]:
        """Pattern search over the outer parameters and n, with a line through every probe."""
        end, step, jumps = self.spent + budget, FIRST_STEP, self.backend.discontinuous
        outer = [place for place in self.outer if self.space.axes[place].interval]
        while step > LAST_STEP and self.spent < end:
            start = best
            for t, n in self.neighbours(best, outer, step):
                if self.spent < end:
                    line = t, {HORIZON: n}, self.axis, 5 if jumps else 3, budget / 8
                    best = self._better(best, objective, *line)
            step /= 3 if best is start else 1
            yield
        for axis in (self.axis, *outer) if jumps else (self.axis,):
            if self.spent < end + budget / 2 or axis == self.axis:
                best = self.sharpened(best, objective, axis, DEEP if jumps else 5, budget / 2)
        yield

    def at_ends(self, candidate: Candidate) -> set[str]:
        """The policy's parameters that sit at an end of their range, and should follow that end."""
        ranged = {x.parameter.name for x in self.task.policy.parameters if x.parameter.interval}
        others = {name: x for name, x in candidate.point.items() if name not in ranged}
        placed = self.space.points(candidate.t[None], others)[0]
        ends = (name for name, t in zip(self.space.names, candidate.t, strict=True) if t in (0, 1))
        return {
            name for name in ends if name in ranged and placed[name][0] == candidate.point[name]
        }

    def pins_but(self, candidate: Candidate, axis: int | None) -> dict[str, float]:
        """The candidate's values, less those that move along this axis."""
        loose = self.at_ends(candidate) | ({self.space.names[axis]} if axis is not None else set())
        return {name: x for name, x in candidate.point.items() if name not in loose}

    def sharpened(
        self, best: Candidate, objective: int, axis: int | None, rounds: int, budget: float
    ) -> Candidate:
        """The best point on one line through a candidate."""
        return self._better(
            best, objective, best.t, self.pins_but(best, axis), axis, rounds, budget
        )

    def neighbours(
        self, best: Candidate, outer: list[int], step: float
    ) -> Iterator[tuple[Array, int]]:
        """The probes of a pattern search, each with its horizon."""
        for place, sign in product(outer, (1, -1)):
            t = best.t.copy()
            t[place] = np.clip(t[place] + sign * step, 0, 1)
            if t[place] != best.t[place]:
                yield t, best.n
        if step > 0.005 and not (self.backend.costly and self.backend.longer_is_worse):
            jump = max(1, round(best.n * 4 * step))
            near = (best.n + jump, best.n - jump)
            yield from ((best.t, n) for n in near if 1 <= n <= LONGEST_HORIZON)

    def _better(
        self,
        best: Candidate,
        objective: int,
        t: Array,
        pins: Mapping[str, float],
        axis: int | None,
        rounds: int,
        budget: float,
    ) -> Candidate:
        try:
            found = self.line(t, pins, axis, rounds, budget)
        except BudgetExceededError:
            return best
        row = int(found.scores[objective].argmax())
        gain = found.scores[objective, row] - best.scores[objective]
        return found.candidate(row) if gain > 1e-7 * abs(best.scores[objective]) else best
