"""What a method gives back: an estimate in floats, or a case that is settled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from flint import arb

from martingauge.checks import verdict
from martingauge.checks.claims.gauge import HUGE, Gauge, Sides
from martingauge.checks.claims.numbers import Batch
from martingauge.checks.exhibits import Exhibit
from martingauge.theory.language import exact as ex
from martingauge.theory.language import spans
from martingauge.theory.language.floats import Array

#: A violation this large must be found for a case to count as held.
POWER = 0.03
ROUNDING = 1e-11


@dataclass(frozen=True)
class Estimate:
    """`terms[term, point]` with their errors. Where `open_ended`, a term may be far larger in size.

    `cost` is the work done, in rough microseconds. It is counted and never timed.
    """

    terms: Array
    errors: Array
    open_ended: Array
    cost: float

    @staticmethod
    def in_blocks(
        estimate: Callable[[Batch, int], Estimate], batch: Batch, count: int, block: int
    ) -> Estimate:
        """Estimate at most `block` points at a time."""
        block = max(block, 1)
        parts = [
            estimate({name: x[i : i + block] for name, x in batch.items()}, min(block, count - i))
            for i in range(0, count, block)
        ]
        arrays = zip(*((part.terms, part.errors, part.open_ended) for part in parts), strict=True)
        terms, errors, open_ended = (np.concatenate(array, axis=1) for array in arrays)
        return Estimate(terms, errors, open_ended, sum(part.cost for part in parts))


@dataclass(frozen=True)
class Finding:
    """One case, settled. `sure` means that exact or ball arithmetic decided it."""

    status: Literal["violated", "held", "undecided"]
    method: verdict.Method
    sides: Sides
    law: str
    scale: str
    stop: str
    reason: str = ""
    sure: bool = False
    repeat: dict[str, str] = field(default_factory=dict)  # keys that narrow the claim to this case
    exhibits: Callable[[], Sequence[Exhibit]] = tuple
    draws: dict[str, Any] = field(default_factory=dict)

    @property
    def proves(self) -> bool:
        return self.sure and self.status == "held"


def exact_estimate(terms: Array, sizes: Array, open_ended: Array, cost: float) -> Estimate:
    """An estimate whose only error is rounding, in sums of parts of these `sizes`."""
    return Estimate(terms, ROUNDING * np.maximum(sizes, np.abs(terms)), open_ended, cost)


def mean_over(
    gauge: Gauge, statistics: Batch, chances: Array, batch: Batch, count: int
) -> Estimate:
    """The terms under a distribution, `chances[outcome]` or `chances[outcome, point]`.

    Outcomes of next to no chance are where floats end. A term that still grows there is open-ended.
    """
    chances = chances.reshape(len(chances), -1)
    values = {**batch, **{name: x.reshape(len(x), -1) for name, x in statistics.items()}}
    terms, sizes = np.empty((2, len(gauge.slots), count))
    open_ended = np.zeros(terms.shape, dtype=bool)
    for place, payoff in enumerate(gauge.pay(values, gauge.first_weights(batch, count))):
        parts = np.where(chances > 0, payoff * chances, 0.0)
        terms[place], sizes[place] = parts.sum(axis=0), np.abs(parts).sum(axis=0)
        if not gauge.events[place]:
            at_the_end = (chances < 1e-250) | (np.abs(payoff) >= HUGE)
            open_ended[place] = (np.abs(parts) * at_the_end).sum(axis=0) > 1e-6 * sizes[place]
    cost = 60 + 8 * gauge.work + len(chances) * count * (0.004 + 0.0015 * gauge.work)
    return exact_estimate(terms, sizes, open_ended, cost)


def enclosures(values: Iterable[float], errors: Iterable[float]) -> list[ex.Exact]:
    pairs = zip(values, errors, strict=True)
    return [spans.hull(arb(value - error), arb(value + error)) for value, error in pairs]
