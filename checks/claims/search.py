"""Search one method's parameters for the case closest to a violation.

A tail probability is a staircase in its threshold, and the worst case sits at the edge of a stair.
So the search works along *lines*: one parameter moves, and intervals are cut wherever the larger
left side and the smaller right side of their ends leave room for something worse. The other
parameters are spread over the domain and its corners, horizon by horizon, and then polished.
Work is counted and never timed, so the same claim always gets the same search.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, product

import numpy as np

from martingauge.checks.claims.domain import FEW_INTEGERS, quasi_random
from martingauge.checks.claims.methods.base import Method, OutOfReachError
from martingauge.checks.claims.scan import VIEWS, Scan, Trial, evaluate
from martingauge.theory.language import names
from martingauge.theory.language.floats import Array

LONGEST = 1e12
LEAST_WORK = 2e5  # that a line may always take
DEEP = 13  # rounds of cutting that locate a jump to eight digits


def horizon_ladder(least: int, most: float) -> list[int]:
    """Every small horizon, and then ever larger ones up to the last."""
    most = max(min(most, LONGEST), least)
    sparse = [m * 10**k for k in range(1, 13) for m in ((1, 2, 5) if k < 4 else (1,))]
    rungs = {*range(least, least + 6), 8, 13, 16, 32, *sparse, int(most)}
    return sorted(n for n in rungs if least <= n <= most)


@dataclass
class Record:
    """The best of what was seen: by view, by horizon, and for each value that the claim lists."""

    tried: int = 0
    passed_over: int = 0
    least_bound: float = math.inf
    longest: int = 0

    def __post_init__(self) -> None:
        self.best: dict[tuple[int, int], Trial] = {}
        self.listed: dict[tuple[str, float], Trial] = {}
        self.suspects: list[Trial] = []
        self.unclear: list[Trial] = []

    def top(self, view: int) -> list[Trial]:
        """The best trial at each horizon, best first; a shorter horizon wins a tie."""
        trials = (trial for (seen, _), trial in self.best.items() if seen == view)
        return sorted(trials, key=lambda trial: (-round(trial.scores[view], 9), trial.n))


class Search:
    """`pursue` is called between lines whenever there are suspects. It may end the search."""

    def __init__(self, method: Method, pursue: Callable[[Search], None] = lambda _: None) -> None:
        self.method, self.domain, self.record = method, method.domain, Record()
        self.pursue = pursue
        self.spent, self.point_cost = 0.0, 0.0
        problem, axes = method.problem, self.domain.axes
        self.listed = [p.name for p in problem.parameters if p.is_list]
        still = {"n", *(knob.parameter.name for knob in method.knobs if not knob.searched)}
        self.moving = [i for i, a in enumerate(axes) if a.name not in still and len(a.values) != 1]
        starts = [0.5] * len(problem.parameters) + [knob.start for knob in method.knobs]
        self.start = np.array(starts, dtype=float)
        events = [
            x for x, event in zip(method.gauge.payoffs, method.gauge.events, strict=True) if event
        ]

        def fitness(place: int) -> tuple[bool, ...]:
            axis = axes[place]
            cheap, ranged = axis.name not in method.process_names, axis.interval is not None
            return cheap and ranged, ranged, cheap, axis.name in names(*events), not axis.integer

        own = [place for place in self.moving if place < len(problem.parameters)]
        self.axis = max(reversed(own or self.moving), key=fitness, default=None)
        if self.axis is not None and axes[self.axis].interval is None:
            self.axis = max(reversed(self.moving), key=fitness)
        self.outer = [place for place in self.moving if place != self.axis]

    def scan(self, t: Array, pins: Mapping[str, float | Array]) -> Scan:
        self.method.bench.require(0)
        scan, cost = evaluate(self.method, t, pins)
        self.spent += cost
        self.method.bench.spent += cost
        return scan

    def line(
        self,
        t: Array,
        pins: Mapping[str, float],
        axis: int | None,
        rounds: int,
        budget: float = math.inf,
    ) -> Scan:
        """Move one coordinate, then cut the most promising intervals `rounds` times."""
        before = self.spent

        def along(places: Array) -> Scan:
            rows = np.tile(t, (len(places), 1))
            if axis is not None:
                rows[:, axis] = places
            return self.scan(rows, pins)

        if axis is None:
            return self._kept(along(np.zeros(1)))
        if axis >= len(self.method.problem.parameters) and 8 * self.point_cost > budget:
            return self._kept(along(t[[axis]]))  # a knob is not worth a dear line
        if options := len(self.domain.axes[axis].values):
            return self._kept(along((np.arange(options) + 0.5) / options))
        size = int(np.clip(0.4 * budget / (self.point_cost + 1), 7, self.method.line_points))
        scan = along(np.unique([0, 1, t[axis], *np.linspace(0.12, 0.88, size - 2)]))
        self.point_cost = (self.spent - before) / size
        for _ in range(rounds):
            room = (budget - (self.spent - before)) / (3 * self.point_cost * rounds)
            places = self._cuts(scan, axis, int(np.clip(room, 1, size // 4)))
            if not len(places) or self.spent - before > 4 * budget + LEAST_WORK:
                break
            scan = scan.joined(along(places), axis)
        return self._kept(scan)

    def _cuts(self, scan: Scan, axis: int, most: int) -> Array:
        t, value = scan.t[:, axis], scan.batch[self.domain.names[axis]]
        wide = abs(np.diff(value)) > (
            1 if self.domain.axes[axis].integer else 1e-9 * abs(value[1:])
        )
        chosen: set[int] = set()
        for view in VIEWS if most > 1 else VIEWS[:1]:
            scores = scan.scores[view]
            if np.isfinite(scores).any():
                peak = int(scores.argmax())
                chosen |= {i for i in (peak - 1, peak) if 0 <= i < len(wide) and wide[i]}
            if self.method.jumps:
                hopes = np.where(wide, scan.hopes(self.method.gauge)[view], -np.inf)
                order = np.argsort(-hopes, kind="stable")[: (most + 1) // 2]
                chosen |= {int(i) for i in order if hopes[i] > scores.max() * (1 + 1e-9)}
        parts = np.array([0.25, 0.5, 0.75] if self.method.jumps else [0.5])
        return np.array([t[i] + part * (t[i + 1] - t[i]) for i in sorted(chosen) for part in parts])

    def _kept(self, scan: Scan) -> Scan:
        record, known = self.record, np.isfinite(scan.scores[0]) | (scan.scores[0] > 0)
        record.tried += int((known & scan.held).sum())
        record.passed_over += int(
            (scan.unclear & (abs(scan.big - self.method.gauge.base) > 1e-9)).sum()
        )
        if scan.suspect.any():
            record.suspects.append(
                scan.trial(int(np.where(scan.suspect, scan.promise, -1).argmax()))
            )
        if scan.unclear.any() and len(record.unclear) < 50:
            record.unclear.append(scan.trial(int(scan.unclear.argmax())))
        if not known.any():
            return scan
        n = int(scan.batch["n"][known.argmax()])
        record.longest = max(record.longest, n)
        record.least_bound = min(record.least_bound, float(scan.big[known].min()))
        for view, scores in enumerate(scan.scores):
            old = record.best.get((view, n))
            if scores.max() > (old.scores[view] if old else -math.inf):
                record.best[view, n] = scan.trial(int(scores.argmax()))
        for name in self.listed:
            for value in np.unique(scan.batch[name][known]):
                row = int(np.where(scan.batch[name] == value, scan.scores[0], -np.inf).argmax())
                old = record.listed.get((name, value))
                if old is None or scan.scores[0, row] > old.scores[0]:
                    record.listed[name, float(value)] = scan.trial(row)
        return scan

    def horizons(self) -> list[int]:
        method = self.method
        least, most, listed = self.domain.horizons
        least, most = max(least, method.shortest), min(most, method.longest)
        if listed:
            return [n for n in listed if least <= n <= most]
        if least > most:
            return []
        rungs = horizon_ladder(least, most)
        if method.costly and len(rungs) > 6:
            return [*rungs[: -1 : math.ceil(len(rungs) / 5)], rungs[-1]]
        return rungs

    def _designs(self, offset: int) -> Iterator[tuple[Array, bool]]:
        """Coordinates for the other parameters, and whether each must be tried."""
        axes = self.domain.axes
        lists = [place for place in self.outer if axes[place].values]
        ranges = [place for place in self.outer if not axes[place].values]
        choices = [(np.arange(len(axes[i].values)) + 0.5) / len(axes[i].values) for i in lists]
        # The diagonal first, so that every listed value is seen however many combinations exist.
        diagonal = (
            [c[k % len(c)] for c in choices] for k in range(max(map(len, choices), default=1))
        )
        combinations = chain(
            ((row, True) for row in diagonal),
            ((row, False) for row in product(*choices) if len(lists) > 1),
        )
        for row, needed in combinations:
            t = self.start.copy()
            t[lists] = row
            yield t, needed
        for index in count(offset) if ranges else ():
            t = self.start.copy()
            t[self.outer] = quasi_random(index, len(self.outer))
            knobs = len(self.method.problem.parameters)
            if index % 2:
                t[knobs:] = self.start[knobs:]
            yield t, False

    def explore(self, budget: float) -> None:
        """Go up the horizons, each with its share of the budget."""
        rungs, end, listed = self.horizons(), self.spent + budget, self.domain.horizons[2]
        overdraft = budget * (
            2 if self.method.member.principal and not self.method.stakes.knobs else 0.3
        )
        if rungs and self.method.costly and self.method.longer_is_worse:
            rungs = rungs[-1:]
        for place, n in enumerate(rungs):
            share = max((end - self.spent) / (len(rungs) - place + 1), budget / (3 * len(rungs)))
            before = self.spent
            if not self._at_horizon(n, share, 997 * place + 1):
                return
            following = rungs[min(place + 1, len(rungs) - 1)]
            foreseen = max(self.spent - before - 2 * share, 0) * (following / n) ** 2
            if not listed and not self.method.costly and self.spent + foreseen > end + overdraft:
                self.method.longest = n
                return
        if not rungs or listed or self.method.costly:
            return
        others = sorted(set(range(rungs[0], min(rungs[-1], rungs[0] + FEW_INTEGERS))) - set(rungs))
        for n in others:
            if self.spent > end or not self._at_horizon(n, budget / 100, 31 * n):
                return

    def _report(self) -> None:
        if self.record.suspects and not self.method.costly:
            self.pursue(self)

    def _at_horizon(self, n: int, budget: float, offset: int) -> bool:
        start = self.spent
        rounds = 4 if self.method.jumps else 2
        try:
            for t, needed in self._designs(offset):
                if self.spent - start > budget * (30 if needed else 1) + 1:
                    break
                self.line(t, {"n": n}, self.axis, rounds, budget / (1 + bool(self.outer)))
                self._report()
        except OutOfReachError:
            self.method.longest = n - 1
            return False
        return True

    def polish(self, trial: Trial, view: int, budget: float) -> Trial:
        """Pattern search over the other parameters and n, with a line through every probe."""
        end, step = self.spent + budget, 0.08
        rounds = 5 if self.method.jumps else 3
        outer = [place for place in self.outer if self.domain.axes[place].interval]
        while step > 2e-4 and self.spent < end:
            start = trial
            for t, n in self._neighbours(trial, outer, step):
                if self.spent < end:
                    trial = self._better(trial, view, t, {"n": n}, self.axis, rounds, budget / 8)
            step /= 1 if trial is not start else 3
            self._report()
        for axis in (self.axis, *outer) if self.method.jumps else (self.axis,):
            if self.spent < end + budget / 2 or axis == self.axis:
                trial = self.sharpened(
                    trial, view, axis, DEEP if self.method.jumps else 5, budget / 2
                )
        self._report()
        return trial

    def sharpened(
        self, trial: Trial, view: int, axis: int | None, rounds: int, budget: float
    ) -> Trial:
        """The best point on one line through the trial."""
        pins = {
            k: x for k, x in trial.point.items() if axis is None or k != self.domain.names[axis]
        }
        return self._better(trial, view, trial.t, pins, axis, rounds, budget)

    def _neighbours(
        self, trial: Trial, outer: list[int], step: float
    ) -> Iterator[tuple[Array, int]]:
        for place, sign in product(outer, (1, -1)):
            t = trial.t.copy()
            t[place] = np.clip(t[place] + sign * step, 0, 1)
            if t[place] != trial.t[place]:
                yield t, trial.n
        if step > 0.005 and not (self.method.costly and self.method.longer_is_worse):
            jump = max(1, round(trial.n * 4 * step))
            yield from ((trial.t, n) for n in (trial.n + jump, trial.n - jump) if 1 <= n <= LONGEST)

    def _better(
        self,
        trial: Trial,
        view: int,
        t: Array,
        pins: Mapping[str, float],
        axis: int | None,
        rounds: int,
        budget: float,
    ) -> Trial:
        try:
            scan = self.line(t, pins, axis, rounds, budget)
        except OutOfReachError:
            return trial
        row = int(scan.scores[view].argmax())
        gain = scan.scores[view, row] - trial.scores[view]
        return scan.trial(row) if gain > 1e-7 * abs(trial.scores[view]) else trial
