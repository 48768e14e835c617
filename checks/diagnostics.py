"""What ArviZ says of a sample: its standard error, its effective size and the weight of its tail.

These describe, and may cast doubt. No refutation rests on them, since none is a valid limit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from martingauge.theory.language.floats import Array

#: Above this shape of the tail, the mean of a sample of any practical size cannot be trusted.
HEAVY = 0.7


@dataclass(frozen=True)
class Diagnosis:
    size: int
    standard_error: float
    effective_size: float
    pareto_k: float


def _arviz() -> Any:
    from arviz_stats.base import array_stats

    return array_stats


def pareto_k(values: Array) -> float:
    """The shape of the right tail of independent values.

    It is NaN where the largest values are tied, as on a lattice, since no curve can be fitted.
    """
    size = min(len(values) // 5, int(3 * math.sqrt(len(values))))  # the part that ArviZ fits
    tail = np.sort(values)[-size:]
    if size < 5 or not np.isfinite(values).all() or len(np.unique(tail)) < size / 2:
        return math.nan
    with np.errstate(all="ignore"):
        return float(_arviz().pareto_khat(values[None] / abs(tail).max(), tail="right", r_eff=1))


def diagnose(paths: Array) -> Diagnosis:
    """For independent values, or for rows of dependent ones, which ArviZ treats as chains."""
    chains = np.atleast_2d(paths).astype(float)
    unit = abs(chains).max()  # ArviZ takes values that differ by under 1e-15 to be constant
    if not 0 < np.ptp(chains) < math.inf:
        return Diagnosis(chains.size, math.nan, math.nan, math.nan)
    return Diagnosis(
        chains.size,
        unit * float(_arviz().mcse(chains / unit, method="mean")),
        float(_arviz().ess(chains / unit, method="mean")),
        pareto_k(paths) if np.ndim(paths) == 1 else math.nan,
    )
