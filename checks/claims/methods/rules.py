"""Find the worst rule for a claim with several terms, given a solver for one weighted sum.

Where the claim is affine in its terms, one solution with the claim's own weights shows whether any
rule violates it. Solving again with the tightness just found as the exchange rate between the sides
(Dinkelbach's method) then climbs to the tightest rule. Otherwise the weights are the local slopes.
"""

from collections.abc import Callable

import numpy as np

from martingauge.checks.claims.gauge import Gauge
from martingauge.checks.claims.numbers import Batch, Point
from martingauge.theory.language.floats import Array


def worst_weights(
    gauge: Gauge, batch: Batch | Point, count: int, solve: Callable[[Array], Array], rounds: int = 3
) -> tuple[Array, Array, int]:
    """The tightest terms found, the weights that gave them, and how often `solve` was called."""
    first = gauge.first_weights(batch, count)
    terms, weights, calls = solve(first), first, 1
    if gauge.affine and len(gauge.slots) == 1:
        return terms, weights, calls
    tightness = gauge.tightness(*gauge.sides(batch, terms))
    for attempt in range(rounds - gauge.affine):
        level = np.where((tightness > 0) & np.isfinite(tightness), tightness, 0.0)
        tried = -first if attempt == 0 and not gauge.affine else gauge.weights(batch, terms, level)
        found, calls = solve(tried), calls + 1
        new = gauge.tightness(*gauge.sides(batch, found))
        better = (new > tightness) | (np.isnan(tightness) & ~np.isnan(new))
        terms, weights = np.where(better, found, terms), np.where(better, tried, weights)
        tightness = np.where(better, new, tightness)
    return terms, weights, calls
