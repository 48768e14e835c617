"""Run the pilot, then the fresh draws, for several bounds that share their paths."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from martingauge.checks.guarantees import ErrorBudget
from martingauge.checks.montecarlo.bound_test import BoundStatus, BoundTest
from martingauge.checks.montecarlo.bounds import Bound, Sample, Task
from martingauge.checks.montecarlo.confidence import Moments
from martingauge.checks.montecarlo.diagnostics import HEAVY, pareto_k
from martingauge.checks.montecarlo.summaries import Clips, SampleSummary, summarise_chunk
from martingauge.sim.executor import Executor, Key
from martingauge.theory.language.floats import Array

CAUTION = 3.5  # standard errors by which the fresh mean is allowed to differ from the pilot's
PILOT_SHARE = 8  # of stored paths, one in so many goes to the pilot


@dataclass(frozen=True)
class Sizes:
    """Numbers of paths. The fresh ones double from `least` until they should decide, or `most`.

    To `insist` is to draw on while that may refute the bound, even by less than its margin.
    """

    pilot: int = 4_000
    least: int = 8_000
    most: int = 1_000_000
    chunk: int = 8_000
    insist: bool = False


@dataclass(frozen=True)
class Decision:
    """The outcome of one test. E X lies between `low` and `high`.

    `estimate` has the standard error `error`. `high` is a valid limit only if `certain`; otherwise
    it rests on the tilts. `reason` says why the draws could not tell, or give no `high`. For
    diagnostics, `pilot` holds the pilot's weighted values, and `largest` the top of the fresh ones,
    up to a change of scale.
    """

    status: BoundStatus
    estimate: float
    error: float
    low: float
    high: float
    certain: bool
    draws: int
    undefined: int
    reason: str
    pilot: Array = field(repr=False, compare=False)
    largest: Array = field(repr=False, compare=False)

    @classmethod
    def computed(cls, value: float, error: float, limit: float) -> Decision:
        """The same record, for a mean that was computed to within `error` and not drawn."""
        low, high = value - error, value + error
        status: BoundStatus = (
            "refuted" if low > limit else "supported" if high <= limit else "inconclusive"
        )
        reason = "the sides differ by less than their error" if status == "inconclusive" else ""
        return cls(status, value, error, low, high, True, 0, 0, reason, np.empty(0), np.empty(0))


def decide(
    executor: Executor,
    key: Key,
    task: Task,
    bounds: Sequence[Bound],
    budget: ErrorBudget,
    sizes: Sizes = Sizes(),
    max_weight: float = 1.0,
) -> list[Decision]:
    """Test each bound, spending `budget` on them all. No weight may pass `max_weight`."""
    sample = _joined(list(executor.chunks(task, (*key, "pilot"), sizes.pilot, sizes.chunk)))
    level = budget.spend() / len(bounds)
    pilots = [
        _Pilot(
            BoundTest.from_pilot(bound, values, sample.log_weight, level), values, sample.log_weight
        )
        for bound, values in zip(bounds, sample.values, strict=True)
    ]
    count = min(sizes.least, sizes.most)
    for pilot in pilots:
        while count < sizes.most and not pilot.settled_by(count, max_weight, sizes):
            count = min(2 * count, sizes.most)
    tests = [pilot.test(count, max_weight) for pilot in pilots]
    reduced = partial(summarise_chunk, task, [test.clips for test in tests], count)
    chunks = executor.chunks(reduced, (*key, "fresh"), count, sizes.chunk)
    summaries = reduce(lambda total, more: list(map(operator.add, total, more)), chunks)
    scaled = [pilot.scaled for pilot in pilots]
    return [_decision(*parts) for parts in zip(tests, summaries, scaled, strict=True)]


def decide_stored(
    values: Sequence[Array], bounds: Sequence[Bound], budget: ErrorBudget
) -> list[Decision]:
    """The same tests on independent paths that were drawn before. The first few are the pilot."""
    level, decisions = budget.spend() / len(bounds), []
    for bound, row in zip(bounds, values, strict=True):
        first, fresh = np.split(row, [len(row) // PILOT_SHARE])
        pilot = _Pilot(BoundTest.from_pilot(bound, first, None, level), first, None)
        test = pilot.test(len(fresh), 1.0)
        summary = SampleSummary.of(test.clips, fresh, None, len(fresh))
        decisions.append(_decision(test, summary, pilot.scaled))
    return decisions


def decide_count(hits: int, count: int, limit: float, budget: ErrorBudget) -> Decision:
    """Decide a bound on a probability, from a number of paths that was fixed beforehand."""
    share, nothing = hits / count, np.empty(0)
    moments = Moments(count, share, share * (1 - share))
    test = BoundTest(Bound.probability(limit), Clips(0.0, 1.0), budget.spend(), 0.0, counted=True)
    return _decision(
        test, SampleSummary(moments, moments, moments, 0.0, 0, nothing, count), nothing
    )


def _joined(samples: Sequence[Sample]) -> Sample:
    values = [np.concatenate(row) for row in zip(*(x.values for x in samples), strict=True)]
    weights = [x.log_weight for x in samples if x.log_weight is not None]
    return Sample(values, np.concatenate(weights) if weights else None)


class _Pilot:
    """One bound's pilot values, from which the outcome of further draws is foreseen."""

    def __init__(self, untuned: BoundTest, values: Array, log_weight: Array | None) -> None:
        self.untuned, self.values, self.log_weight = untuned, values, log_weight
        self.scaled = untuned.clips.scaled(values, log_weight)

    def test(self, count: int, max_weight: float) -> BoundTest:
        return self.untuned.tuned(self.scaled, max_weight, count)

    def settled_by(self, count: int, max_weight: float, sizes: Sizes) -> bool:
        """Whether `count` draws should decide, or else no number of them will."""
        test = self.test(count, max_weight)
        summary = SampleSummary.of(test.clips, self.values, self.log_weight, len(self.values))
        seen = summary.low
        shift = CAUTION * (math.sqrt(seen.variance / count + seen.error**2) + 1 / seen.count)
        above, below = summary.projected(count, shift), summary.projected(count, -shift)
        if test.status(below) == "refuted":
            return True
        unsupportable = test.beyond == math.inf
        if unsupportable or sizes.insist:  # then draw on for as long as it may be refuted
            if test.status(summary.projected(sizes.most, shift)) == "refuted":
                return False
            if unsupportable:
                return True
        decisive = test.status(above) == "supported" or test.powerful(summary.projected(count, 0))
        return decisive and not test.tail_objection(summary.projected(count, -shift / 2))


def _decision(test: BoundTest, summary: SampleSummary, pilot: Array) -> Decision:
    bound, clips = test.bound, test.clips
    (low, high), status, reason = (
        test.limits(summary),
        test.status(summary),
        test.tail_objection(summary),
    )
    vetoable = test.beyond is None and status != "refuted" and not reason
    k = pareto_k(summary.largest, summary.total) if vetoable else math.nan
    # The tail of a rare event's weights reaches down among values near 0, and so can look heavy
    # though it plainly ends. A negative shape at its own top shows such an end.
    if k > HEAVY and not pareto_k(summary.largest) < 0:
        reason = f"the values have too heavy a tail (Pareto k = {k:.2f})"
    if reason:
        high = bound.ceiling
        status = "inconclusive" if status == "supported" and high > bound.limit else status
    elif status == "inconclusive":
        reason = _obstacle(test, summary)
    return Decision(
        status,
        clips.floor + clips.unit * summary.raw.mean,
        clips.unit * summary.raw.error,
        low,
        high,
        test.beyond is not None,
        summary.raw.count,
        summary.undefined,
        reason,
        clips.floor + clips.unit * pilot,
        summary.largest,
    )


def _obstacle(test: BoundTest, summary: SampleSummary) -> str:
    count = summary.raw.count
    if summary.undefined:
        paths = f"{summary.undefined:,} of {count:,} paths"
        return f"it is undefined on {paths}, or lost there in floats; say what it means there"
    if test.beyond == math.inf:
        return "it is unbounded, and mass may lie where no draw fell; bound it, as with min(…)"
    if summary.raw.mean == 0:
        return f"none of {count:,} paths reached it, which says nothing of so rare an event"
    return f"{count:,} paths cannot tell the two sides apart; try more effort"
