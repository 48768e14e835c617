"""A random walk with one scale throughout, on the Bellman solver's lattice."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from martingauge.checks.claims.backends.base import Growth, Offer
from martingauge.checks.claims.backends.lattice.approach import CLOSING_IN, SIZE, approach_lines
from martingauge.checks.claims.backends.lattice.bellman import (
    LatticeBellman,
    LatticePlan,
    LatticeSolution,
    exceeded,
    fits_a_lattice,
    has_heavy_tails,
    spread_of,
)
from martingauge.checks.claims.backends.ranges import chernoff_bound
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.inequality import TINY
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.theory.language import Apply, substitute
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number
from martingauge.theory.laws import FAMILIES, Law, formula
from martingauge.theory.process import HORIZON
from martingauge.theory.solvers.bellman import Atoms, quadrature
from martingauge.theory.solvers.blocks import block, smoothed, unseen_peak
from martingauge.theory.solvers.rule import Lattice, Rule

#: Up to this horizon a fine lattice has a level for each step; the second, under heavy tails.
EVERY_STEP, EVERY_HEAVY_STEP = 2500, 320
FEW = 10  # steps, up to which a far finer lattice costs next to nothing
#: On each side of 0, for each cell that a step spans. Under heavy tails a cell reaches all.
MOST_CELLS, MOST_HEAVY_CELLS = 400, 150
BLOCKS_FROM = 5_000  # steps from which a walk on a lattice is spread over enough of its points
OFF_THE_GRID = 3e-3  # the share of a probability that may lie in jumps off the lattice
#: The last look has unseen steps on one side only. With this share of the shift, the error of the
#: order of a block's length cancels for a normal walk and a constant level.
LAST_SHIFT = 0.62
LARGEST_COUNT = 1e10  # the mean up to which a Poisson sampler's test is accurate in floats


def _blocks(n: int, singles: int) -> list[int]:
    """How many blocks of 1, 2, 4, … steps make up n: about 2·singles, then `singles` of each."""
    counts, wanted = [], 2 * singles
    while n > wanted + 1:
        counts.append(wanted + (n - wanted) % 2)
        n, wanted = (n - counts[-1]) // 2, singles
    return [*counts, n]


class FixedScaleGrid(LatticeBellman):
    """One scale throughout. Far in time, a block of steps is one step with the law of their sum."""

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        if not fits_a_lattice(task) or task.constant_scale is None:
            return None
        (family,) = map(FAMILIES.get, task.policy.families)
        if family and family.density and not family.lattice:
            return Offer(Growth.SLOWLY)
        return Offer(Growth.SLOWLY, shortest=BLOCKS_FROM) if task.may_stop else None

    def _scale(self, point: Point) -> float:
        return float(self.evaluators(self.task.policy.options[0][self.scale.name], point))

    def plan(self, point: Point, law: Law, singles: int, cells: float, bins: int) -> LatticePlan:
        """A step spans about so many `cells`, and the law of a block is kept on so many `bins`."""
        n, scale, sd = point[HORIZON], self._scale(point), spread_of(law)
        counts, unit, heavy = _blocks(int(n), singles), min(n, singles), has_heavy_tails(law)
        doublings = np.repeat(np.arange(len(counts)), counts)
        times = np.append(0, np.cumsum(2.0**doublings))
        spacing = min(1 / math.sqrt(unit + min(n, 2 * singles)), 0.15) / cells
        lattice = Lattice.over(times * scale**2, unit * scale**2, spacing, self.reach(point), sd)
        laws = [block(law, j, bins, self.faintest(point)) for j in range(len(counts))]
        lost = 0.0
        if not law.family.sigma:
            most = int(cells * (MOST_HEAVY_CELLS if heavy else MOST_CELLS))
            lattice, lost = self._widened(point, law, laws[0], lattice, times, most)
        laws = list(map(smoothed, laws)) if heavy else laws
        later = list(zip(np.cumsum([0, *counts[:-1]]).tolist(), laws, strict=True))
        blocked, shifts = len(counts) > 1, None
        if blocked and self.may_stop and self.crossing:
            peaks = np.array([unseen_peak(law, j) for j in range(len(counts))])
            shifts = abs(scale) * peaks[np.append(0, doublings)]
            shifts[-1] *= LAST_SHIFT
        moves = (1 if scale > 0 else -1,)
        return LatticePlan(lattice, moves, blocked / singles, later, shifts, lost)

    def _widened(
        self, point: Point, law: Law, draw: Atoms, lattice: Lattice, times: Array, most: int
    ) -> tuple[Lattice, float]:
        """The lattice with room for one big draw, and the probability of one that it still loses.

        It gets more cells, up to `most`, and then for events wider ones. It need not reach far past
        the last value of M at which an event changes, since beyond its ends the values are flat.
        """
        n, scale, events = times[-1], abs(self._scale(point)), all(self.inequality.events)
        bulk, cell = lattice.widths * lattice.y[-1], lattice.widths * lattice.spacing
        lost = OFF_THE_GRID * self.inequality.level(point) if events else 1e-10
        rarity = lost / (1 + math.log(n)) / np.maximum(times, 1)
        far = scale * (exceeded(draw, rarity) + 3 * spread_of(law) * np.sqrt(times))
        if events:
            wander = 4 * spread_of(law) * math.sqrt(n) + exceeded(draw, OFF_THE_GRID / n)
            enough = 1.5 * self._last_change(point, law, lattice, far[-1]) + scale * wander
            far, lost = np.minimum(far, enough), lost * (enough > far).any()
        half = max(min(math.ceil((np.maximum(far, bulk) / cell).max()), most), lattice.half)
        widths = np.maximum(cell, far / half if events else 0) / lattice.spacing
        return replace(lattice, widths=widths, half=half), lost if events else 0.0

    def _last_change(self, point: Point, law: Law, lattice: Lattice, far: float) -> float:
        """About the largest |M| at which an event changes, or `far` if that may be further out."""
        v = lattice.variances[:0:-1][
            :: len(lattice.variances) // 20 + 1 if self.may_stop else 10**9
        ]
        sizes = np.geomspace(1e-6 * far, far, 200)
        m = np.array([-1, 1])[:, None, None] * sizes
        values = {**point, **self.statistics(point, law, m, v[:, None])}
        weights = np.ones(len(self.inequality.terms))
        paid = [x + 0 * m * v[:, None] for x in self.integrands(values, weights)]
        changes: Array = np.asarray(np.diff(paid).any(axis=(1, 2)))
        return float(sizes[1:][changes.any(axis=0)].max()) if changes.any(axis=1).all() else far

    def coarse(self, point: Point, law: Law) -> LatticePlan | None:
        if not 1e-100 < abs(self._scale(point)) < 1e100:
            return None
        return self.plan(point, law, 24, 3.0, 301)

    def _meets_an_end(self, point: Point, law: Law) -> bool:
        """Whether the walk is so short that an end of its range matters, where tails are steep."""
        tail = chernoff_bound(law)
        reach = self.reach(point) * spread_of(law) / math.sqrt(point[HORIZON])
        return self.jumps and not law.atoms and min(-tail.low, tail.high) < reach

    def fine(self, point: Point, law: Law, finer: int = 1) -> tuple[LatticePlan, LatticePlan]:
        if self._meets_an_end(point, law) and point[HORIZON] < FEW:
            finer *= 3
        if (
            point[HORIZON] <= (EVERY_HEAVY_STEP if has_heavy_tails(law) else EVERY_STEP)
            and not law.atoms
        ):
            sizes = (EVERY_STEP, 2.5 * finer), (EVERY_STEP, 4.0 * finer)
        elif self.may_stop and not self.crossing:
            sizes = (40 * finer, 3.0), (160 * finer, 3.0)
        else:
            sizes = (40 * finer, 3.0), (80 * finer, 4.0)
        return self.plan(point, law, *sizes[0], 601), self.plan(point, law, *sizes[1], 1001)

    def bias(self, point: Point, law: Law, plan: LatticePlan, found: LatticeSolution) -> Array:
        """Two errors that show when events are moved a little nearer.

        A walk on a lattice of its own is blurred over that lattice's spacing: the solver cannot
        tell where between two points an event begins, nor see a tie. And near an end of the walk's
        range, the error goes as the square of the relative change over half a cell.
        """
        errors, lattice = super().bias(point, law, plan, found), plan.lattice

        def change(distances: float | Array) -> Array:
            shifts = np.zeros(len(lattice.widths)) if plan.shifts is None else plan.shifts
            nearer = self.solved(point, law, replace(plan, shifts=shifts + distances), 2)
            return np.asarray(abs(nearer.terms - found.terms))

        if self.jumps and (law.atoms or law.family.lattice):
            gap = np.diff(np.unique(quadrature(law, 301, 1e-30)[0])).max(initial=0)
            return errors + change(abs(self._scale(point)) * gap / 2)
        if self._meets_an_end(point, law):
            moved = change(lattice.widths * lattice.spacing / 2)
            return np.asarray(errors + moved * np.fmin(moved / (found.sizes + TINY), 1))
        return errors

    def by_role(self, point: Point, law: Law, m: Array, v: Array) -> Batch:
        scale, tail = self._scale(point), chernoff_bound(law)
        steps = np.rint(v / scale**2)
        ends = steps * scale * tail.low, steps * scale * tail.high
        w = v * tail.variance
        return {
            "M": np.clip(m, np.minimum(*ends), np.maximum(*ends)),
            "V": v,
            "T": steps,
            "W": w,
            "Q": w,
        }

    def times_to_probe(self, point: Point, lattice: Lattice) -> list[tuple[float, float]]:
        times = np.geomspace(1 if self.may_stop else point[HORIZON], point[HORIZON], 4)
        return [(float(time), self._scale(point)) for time in np.unique(np.rint(times))]

    def realisations(
        self, point: Point, law: Law, rules: Sequence[tuple[Rule, float]], excess: float
    ) -> Iterator[tuple[SamplingPlan, str]]:
        n, integrands = int(point[HORIZON]), self.inequality.integrands
        laws, (choices,) = {self.transform.draw.name: law}, self.task.policy.options
        event, rule = self.inequality.adverse_event if self.may_stop else None, rules[-1][0]
        levels, plan = (
            len(rule.lattice.variances) - 1,
            SamplingPlan(laws, choices, event, n, integrands),
        )
        in_blocks = law.family.block and not (
            law.family.lattice and n * spread_of(law) ** 2 > LARGEST_COUNT
        )
        if in_blocks and not self.may_stop:
            yield replace(plan, stride=number(n), steps=1), ""
        elif in_blocks and event and self.compiles and n > 8 * CLOSING_IN:
            scale, roles = self._scale(point), self.transform.statistics
            longest = substitute(
                formula("sqrt(1 + V/scale**2)/2"), {**roles, "scale": number(scale)}
            )
            lines = approach_lines(event, roles["M"].name, longest, spread_of(law) * abs(scale))
            stride, steps = Apply("*", (SIZE, SIZE)), CLOSING_IN + 5 * math.log(n)
            words = f"{scale:g}, with a look at every step only near the event"
            yield replace(plan, lines=lines, stride=stride, steps=3 * steps), words
        elif event or not self.may_stop:
            yield plan, ""
        elif levels == n or law.name == "normal":  # a block of normal steps is one normal step
            square = Apply("**", (choices[self.scale.name], number(2)))
            steps_so_far = Apply("/", (self.transform.statistics["V"], square))
            clock = self.transform.by_name({"T": steps_so_far})
            timed = tuple(substitute(node, clock) for node in integrands)
            looks = f", with a look after only {levels:,} of the steps" if levels < n else ""
            yield (
                replace(plan, n=levels, integrands=timed, rule=rule),
                f"{self._scale(point):g}{looks}",
            )

    def in_log_time(self, point: Point, law: Law, length: float) -> LatticePlan:
        return self.plan({**point, HORIZON: math.exp(length)}, law, 8, 3.0, 301)
