"""Decide a claim on fixed scenarios: processes, horizons and points that a caller has chosen.

This is the engine with no search. `verify` uses it for cases whose true values it knows by other
means, and `diagnose` for a user's paths. A process's paths serve all of its points.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from martingauge.checks.claims.backends.base import exactly
from martingauge.checks.claims.backends.ranges import integrand_ranges
from martingauge.checks.claims.backends.sampling.plan import SamplingTask
from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.engine import arithmetic, normal_form
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import TUNINGS
from martingauge.checks.context import Context
from martingauge.checks.guarantees import DETECTABLE_VIOLATION, ErrorBudget
from martingauge.checks.montecarlo import Bound, Decision, decide, decide_stored
from martingauge.sim.executor import Key
from martingauge.sim.martingale import Martingale
from martingauge.theory.language.domain import point_text
from martingauge.theory.language.floats import Array
from martingauge.theory.process import HORIZON


@dataclass(frozen=True)
class Instance:
    """A point of the claim's domain, less its horizon.

    `tail` bounds E max(X − x, 0) for the integrand X, where that is unbounded. A `limit` takes the
    place of the claim's own bound, as for a control. `margin` is the share of the bound by which a
    violation must be detectable.
    """

    params: Mapping[str, float]
    tail: Callable[[Array], Array] | None = None
    limit: float | None = None
    margin: float = DETECTABLE_VIOLATION


@dataclass(frozen=True, eq=False)
class StoppedPaths:
    """Paths that were drawn before, as their statistics at the stop. `noise` names their noise."""

    noise: str
    ends: Mapping[str, Array]


class FixedScenarios:
    """A claim that bounds one term from above, ready to be tested on given processes.

    Tightness is measured from `offset`: by default the 1 of a bound 1 + c, and else 0.
    """

    def __init__(self, claim: Claim, context: Context, offset: float | None = None) -> None:
        with arithmetic():
            self._space, (self._inequality,) = normal_form(claim.statement)
        (self.is_probability,), self._context = self._inequality.events, context
        self.offset = self._inequality.offset if offset is None else offset

    def decide(
        self,
        process: Martingale | StoppedPaths,
        n: int,
        instances: Sequence[Instance],
        key: Key,
        budget: ErrorBudget,
    ) -> list[tuple[float, Decision]]:
        """For each instance its limit, and the decision of paths of at most n steps."""
        inequality = self._inequality
        tilted = isinstance(process, Martingale) and any(process.simulation.tilts)
        with arithmetic():
            bounds = [self._bound(instance, n, tilted) for instance in instances]
        points, floats = [instance.params for instance in instances], inequality.evaluators.floats
        task = SamplingTask(process, n, inequality.integrands, floats, points, tilted=tilted)
        if isinstance(process, StoppedPaths):
            decisions = decide_stored(task.values(process.ends), bounds, budget)
        else:
            executor, sizes = self._context.executor, TUNINGS[self._context.effort].scenario_paths
            sizes = replace(sizes, chunk=max(4_000, 32_000 // n))
            decisions = decide(executor, key, task, bounds, budget, sizes, process.max_weight)
        return [(bound.limit, decision) for bound, decision in zip(bounds, decisions, strict=True)]

    def _bound(self, instance: Instance, n: int, tilted: bool) -> Bound:
        inequality, given = self._inequality, {**instance.params, HORIZON: n}
        if (point := self._space.exact(given)) is None:
            raise ValueError(f"the claim is not made for {point_text(exactly(given))}")
        values = inequality.evaluators.values(point)
        limit = inequality.term_limit(values) if instance.limit is None else instance.limit
        if limit is None:
            raise ValueError("the claim does not bound one term from above")
        task = Task(inequality, inequality.statement.processes[0])
        ((floor, ceiling),) = integrand_ranges(task, inequality.integrands, values, {}, {})
        return Bound(
            limit,
            float(floor),
            float(ceiling),
            tail=instance.tail,
            followed=tilted and self.is_probability,
            margin=instance.margin * (limit - self.offset),
            event=self.is_probability,
        )
