"""Adaptive importance sampling: a tilt for each step, for the far tail of any statistic.

One tilt for a whole path suits M. An autoregression gets large by its last few draws, and a peak
followed by a fall needs a push each way. So the tilts are learnt: regress the event's margins on
the draws, take the tilts of least entropy under which the fitted margins reach 0, and repeat. This
is the design point of Hasofer and Lind (1974), with the gradients found by least squares.

Such tilts lead to one way in which the event happens, and there may be others. So the draws give
only a lower limit: they can refute a claim, and never support one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize
from threadpoolctl import threadpool_limits

from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    Growth,
    Offer,
    exactly,
    points_of,
)
from martingauge.checks.claims.backends.sampling.confirmation import by_draws
from martingauge.checks.claims.backends.sampling.plan import SamplingPlan, sampler, tiltable_law
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.sim.noise import tilt_range
from martingauge.sim.simulation import LOG_WEIGHT, Simulation
from martingauge.theory.language import Apply, Name, Node, names
from martingauge.theory.language.building import ONE
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number, operations
from martingauge.theory.laws import FAMILIES, Law
from martingauge.theory.process import HORIZON

LONGEST = 100  # steps: the regression needs some 25 paths for each
ROUNDS = 6
MOST_STEPS = 2.5e6  # of one run, all of which are held in memory
FEWEST_HITS, ENOUGH_HITS = 3, 60  # effective ones: for an estimate at all, and to stop learning
DEEPEST = 1e-200  # the least bound; under it the weights underflow


def orderings(event: Node, holds: bool = True) -> list[tuple[Node, Node]]:
    """Pairs (a, b) such that, ties aside, the event has the truth `holds` where each a > b."""
    if not isinstance(event, Apply):
        return []
    if event.op == "not":
        return orderings(event.args[0], not holds)
    if event.op in ("<", "<=", ">", ">="):
        a, b = event.args
        return [(a, b) if (">" in event.op) == holds else (b, a)]
    if event.op not in ("and", "or"):
        return []
    first, second = (orderings(part, holds) for part in event.args)
    if (event.op == "and") == holds:
        return first + second
    if not first or not second:
        return first or second
    return [(Apply("max", (_least_margin(first), _least_margin(second))), number(0))]


def _least_margin(pairs: list[tuple[Node, Node]]) -> Node:
    margin = Apply("-", pairs[0])
    return Apply("min", (margin, _least_margin(pairs[1:]))) if pairs[1:] else margin


@dataclass(frozen=True)
class TiltedRun:
    """Paths under some tilts: their `draws[path, step]`, and the `sides` of each ordering.

    `hits` is the effective number of paths behind the estimate of the probability.
    """

    tilts: Array
    draws: Array
    sides: list[tuple[Array, Array]]
    probability: float
    hits: float
    entropy: float

    @property
    def error(self) -> float:
        """Two and a half standard errors, taken in logarithms since the hits may be few."""
        return -self.probability * math.expm1(-2.5 / math.sqrt(self.hits or 1))


def _fitted(run: TiltedRun) -> tuple[Array, Array]:
    """Each margin's mean and its slopes in the draws, in units of its own spread.

    A margin is a - b or log a - log b, whichever is nearer to linear.
    """
    centred = run.draws - run.draws.mean(axis=0)
    gram = centred.T @ centred
    gram += (1e-6 * gram.diagonal().max() + 1e-300) * np.eye(len(gram))
    means, slopes = [], []
    for a, b in run.sides:
        forms = [x for x in (a - b, np.log(a) - np.log(b)) if np.isfinite(x).mean() > 0.99]
        forms = [np.where(np.isfinite(x), x, np.median(x[np.isfinite(x)])) for x in forms]
        if forms := [x / x.std() for x in forms if 1e-12 * abs(x).max() < x.std() < math.inf]:
            moments = centred.T @ np.transpose(forms)
            fits = np.linalg.solve(gram, moments)
            explained = (fits * moments).sum(axis=0)  # by probability alone, one for each step
            best = int(explained.argmax())
            flat = explained[best] < 2 * len(gram) + 20
            means.append(forms[best].mean())
            slopes.append(_way_up(centred, forms[best]) if flat else fits[:, best])
    return np.array(means), np.array(slopes)


def _way_up(centred: Array, margin: Array) -> Array:
    """Where a margin has no slope, as |X| at 0, the direction in which it bends upwards most.

    That is Li's (1992) principal Hessian direction. Either sign will do, if margins agree on one.
    """
    bend = (centred.T * (margin - margin.mean())) @ centred
    way = np.linalg.eigh(bend)[1][:, -1]
    return np.asarray(way * math.copysign(1, way.sum()) / ((centred @ way).std() + 1e-300))


def _improved(law: Law, run: TiltedRun, depth: float) -> Array | None:
    """One step of Newton's method, no longer than a probability of exp(-depth) can need."""
    (means, slopes), variances, tilts = _fitted(run), run.draws.var(axis=0), run.tilts
    if not len(means) or not np.isfinite(slopes).all() or not 0 < variances.max() < math.inf:
        return None
    variances = np.maximum(variances, 1e-3 * variances.max())
    gains = slopes * variances
    gram = gains @ slopes.T
    root = np.linalg.cholesky(gram + 1e-8 * (1 + gram.trace()) * np.eye(len(means)))
    wanted = linalg.solve_triangular(root, gains @ tilts - means, lower=True)
    step = optimize.nnls(root.T, wanted)[0] @ slopes - tilts
    step /= max(math.sqrt(variances @ step**2 / (2 * depth + 4)), 1.0)
    low, high = tilt_range(law)
    return np.asarray(np.clip(tilts + step, (tilts + 2 * low) / 3, (tilts + 2 * high) / 3))


class AdaptiveImportanceSampling(Backend):
    """Draws with a learnt tilt for each step, for a bound on one probability at a given stop."""

    method = "monte-carlo"
    error_source = ErrorSource.SAMPLING
    costly = True
    line_points = 13

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        inequality, law, stop = task.inequality, task.policy.law, task.process.stop_condition
        if not task.draw or not law or task.may_stop or FAMILIES[law.family].tilts == ("0", "0"):
            return None
        if not inequality.bounds_a_probability or inequality.adverse_event is None:
            return None
        if stop is not None and operations(stop) & inequality.statement.functions.keys():
            return None
        terms = {each.term for each in task.sums.values()} if task.sums is not None else None
        one_tilt_will_do = terms is not None and terms <= {ONE, Name(task.draw.name)}
        # A rule that adapts is from our library, and is drawn only where exact backends end.
        if (one_tilt_will_do and task.has_constant_choices) or task.adapts:
            return None
        return Offer(Growth.POLYNOMIALLY, longest=LONGEST)

    @property
    def on_reachable_states(self) -> bool:
        return False

    def _plan(self, point: ExactPoint, tilts: Array) -> SamplingPlan | None:
        rest = self.task.process.stop_condition, len(tilts), self.inequality.integrands
        for laws in self.laws(point):
            if all(law.fits_floats for law in laws.values()):
                options = self.task.policy.options[0]
                return SamplingPlan(laws, options, *rest, schedule=tuple(tilts.tolist()))
        return None

    def _run(
        self, process: Simulation, point: Point, tilts: Array, size: int, turn: int
    ) -> TiltedRun:
        (event,), n, draw = self.inequality.integrands, len(tilts), self.task.source.draws[0].name
        rng = self.resources.rng("steering", turn)
        wanted = {draw, LOG_WEIGHT, *(names(event) - point.keys())}
        paths = replace(process, schedule=tuple(tilts.tolist())).paths(rng, size, n, wanted)
        self.work += costs.tilted_run(size, n, self.inequality.size)
        ends = {name: x[:, -1] for name, x in paths.items()}

        def value(node: Node) -> Array:
            return self.evaluators(node, {**point, **ends}) + np.zeros(size)

        logs = ends[LOG_WEIGHT][value(event) == 1]
        shares = np.exp(logs - logs.max(initial=-np.inf))
        return TiltedRun(
            tilts,
            paths[draw],
            [(value(a), value(b)) for a, b in orderings(event)],
            probability=float(np.exp(logs).sum() / size),
            hits=float(shares.sum() ** 2 / (shares @ shares + 1e-300)),
            entropy=-float(ends[LOG_WEIGHT].mean()),
        )

    def _learn(self, point: Point) -> TiltedRun | None:
        """The run under the best tilts found, if it reached the event."""
        n, exact = int(point[HORIZON]), exactly(point)
        bound = float(self.inequality.sides(point, np.zeros((1, 1)))[1][0])
        plan = self._plan(exact, np.zeros(n))
        law = tiltable_law(self, plan) if plan else None
        if plan is None or law is None or not DEEPEST < bound < 1:
            return None
        process, size, depth = sampler(self, exact, plan)[0], max(1000, 25 * n), -math.log(bound)
        best = run = self._run(process, point, np.zeros(n), size, 0)
        for turn in range(1, ROUNDS + 1):
            far_below = run.hits > FEWEST_HITS and run.probability < bound / 30
            too_rare = not run.hits and run.entropy > 1.5 * depth + 10
            if run.hits > ENOUGH_HITS or far_below or too_rare:
                break
            if (tilts := _improved(law, run, depth)) is None:
                break
            run = self._run(process, point, tilts, size, turn)
            best = max(best, run, key=lambda x: x.hits)
        for turn, factor in enumerate((10, 100), ROUNDS + 1):  # while the bound is within reach
            is_close = abs(best.probability - bound) < 2 * best.error
            if is_close and best.hits < ENOUGH_HITS * factor and factor * size * n <= MOST_STEPS:
                best = self._run(process, point, best.tilts, factor * size, turn)
        return best if best.hits > FEWEST_HITS else None

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate:
        def one(point: Point) -> Estimate:
            run = self._learn(point)
            self.work += costs.REFUSAL
            terms, errors = np.reshape(
                (run.probability, run.error) if run else (np.nan, 0), (2, 1, 1)
            )
            return Estimate(terms, errors, np.zeros((1, 1), dtype=bool))

        with threadpool_limits(1):  # on matrices this small, threads only wait for each other
            return Estimate.joined(map(one, points_of(batch)))

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        with threadpool_limits(1):
            run = self._learn(point)
        plan = self._plan(exact, run.tilts) if run else None
        assert plan is not None
        return by_draws(self, point, exact, plan, apparent_violation)
