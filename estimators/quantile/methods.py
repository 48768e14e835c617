"""The four ways to fit one level, behind one signature.

Each takes a standardised sample, tunes itself unless told its smoothing, and says what it chose.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from martingauge.estimators.quantile import comparators, stacking, wavelets
from martingauge.estimators.quantile.sample import Curve, Sample
from martingauge.estimators.quantile.solver import Floats, quantile_regression

FEWEST_ROWS = 10  # for each coefficient, before any change over time is looked for


@dataclass(frozen=True)
class Smoothing:
    """What the user fixed. None means cross-validated."""

    wavelet: str = "haar"
    level: int | None = None
    bandwidth: float | None = None
    knots: int | None = None


@dataclass(frozen=True)
class LevelFit:
    curve: Curve
    width: float  # roughly the share of the moments that one estimate draws on
    tuning: dict[str, float]
    fallbacks: Floats = field(default_factory=lambda: np.empty(0))


def too_short(sample: Sample) -> bool:
    return len(sample.y) < FEWEST_ROWS * sample.x.shape[1] or len(sample.moments) < 2


def _constant(sample: Sample, tau: float) -> LevelFit:
    """One regression. Where many fit equally well it takes the middle one, as a median does."""
    nudge = 1e-7 * min(tau, 1 - tau)
    below, above = (quantile_regression(sample.x, sample.y, tau + side) for side in (-nudge, nudge))
    return LevelFit(Curve(np.zeros(1), (below + above)[None] / 2), 4.0, {})


def _stacked(sample: Sample, tau: float, smoothing: Smoothing) -> LevelFit:
    if too_short(sample):
        return _constant(sample, tau)
    fit = stacking.stack(sample, tau)
    tuning = {"width": fit.width, "adaptive_share": fit.adaptive_share, "held_out_run": fit.run}
    return LevelFit(fit.curve, fit.width / len(sample.moments), tuning)


def _wavelet(sample: Sample, tau: float, smoothing: Smoothing) -> LevelFit:
    phi, level = wavelets.scaling(smoothing.wavelet), smoothing.level
    if level is None:
        if too_short(sample):
            return _constant(sample, tau)
        level = wavelets.cross_validated_level(sample, tau, phi, stacking.held_out_run(sample, tau))
    curve, fallbacks = wavelets.wavelet_curve(sample, tau, phi, level)
    return LevelFit(curve, 2.0**-level, {"level": level}, fallbacks)


def _local_linear(sample: Sample, tau: float, smoothing: Smoothing) -> LevelFit:
    bandwidth = smoothing.bandwidth
    if bandwidth is None:
        if too_short(sample):
            return _constant(sample, tau)
        bandwidth = comparators.leave_one_out_bandwidth(sample, tau)
    curve = comparators.local_linear(sample, tau, bandwidth)
    return LevelFit(curve, 6**0.5 * bandwidth, {"bandwidth": bandwidth})


def _spline(sample: Sample, tau: float, smoothing: Smoothing) -> LevelFit:
    knots = smoothing.knots
    if knots is None:
        if too_short(sample):
            return _constant(sample, tau)
        knots = comparators.cross_validated_knots(sample, tau, stacking.held_out_run(sample, tau))
    return LevelFit(comparators.cubic_spline(sample, tau, knots), 1 / (knots + 4), {"knots": knots})


METHODS: dict[str, Callable[[Sample, float, Smoothing], LevelFit]] = {
    "stacked": _stacked,
    "wavelet": _wavelet,
    "local-linear": _local_linear,
    "spline": _spline,
}
