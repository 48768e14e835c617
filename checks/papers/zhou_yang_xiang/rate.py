"""The uniform rate of convergence.

For Lipschitz coefficients the largest error over time is of order sqrt(M log n / n) + 1/M. Along n
= 4 M^3 the two parts balance, and the error should fall as this rate does. We measure its exponent
in n between the smallest size and the largest, from independent pairs of samples.
"""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from martingauge.checks.context import Context
from martingauge.checks.exhibits import Formula, Table, Text
from martingauge.checks.montecarlo.confidence import median_limits
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.estimators.arrays import Floats
from martingauge.estimators.quantile.wavelets import WaveletKernel, kernel_curve, scaling

from . import RECONSTRUCTION, SOURCE
from .designs import ROWS_IN_CHUNK, ARDesign, grid, smooth_coefficients
from .measurements import Measurement, measured_verdict

SUBJECT = Subject(
    "quantile-rate",
    "Uniform rate of the wavelet estimator",
    "Along n = 4M³, the largest error over time falls as √(M log n / n) + 1/M does.",
    SOURCE,
)
CONTROL = SUBJECT.control("The largest error over time falls as 1/√n does.", "Uniform rate 1/√n")
DESIGN, TOLERANCE = ARDesign(), 0.06
FORMULA = r"\sup_t|\hat\beta(t)-\beta(t)|=O_p\left(\sqrt{M\log n/n}+1/M\right),\quad M=2^m"


def rows(level: int) -> int:
    return int(4 * 8**level)


def rate(level: int) -> float:
    return float(np.sqrt(2**level * np.log(rows(level)) / rows(level)) + 2.0**-level)


@lru_cache(maxsize=1)
def _setting(level: int) -> tuple[Floats, Floats, WaveletKernel]:
    """The times, the true coefficients and the kernel, which all samples at a level share."""
    times = grid(rows(level))
    kernel = WaveletKernel(times, scaling(DESIGN.wavelet), level)
    return times.time, smooth_coefficients(times.time), kernel


def largest_errors(level: int, rng: np.random.Generator, size: int) -> Floats:
    (time, truth, kernel), errors = _setting(level), np.empty(size)
    for index in range(size):
        sample = DESIGN.draw(rng, 1, time, truth)
        curve, _ = kernel_curve(sample, DESIGN.tau, kernel)
        errors[index] = abs(curve(time) - truth).max()
    return errors


def run(context: Context) -> list[Verdict]:
    levels = context.by_effort((2, 4), (3, 4, 5), (3, 4, 5, 6))
    pairs = context.by_effort(64, 48, 100)
    errors = []
    for level in levels:
        task, chunk = partial(largest_errors, level), max(ROWS_IN_CHUNK // rows(level), 1)
        chunks = context.executor.chunks(task, (SUBJECT.id, level), pairs, chunk)
        errors.append(np.concatenate([*chunks]))
    first, last = levels[0], levels[-1]
    span = np.log(rows(last) / rows(first))
    slopes = np.log(errors[-1] / errors[0]) / span
    low, slope, high = median_limits(slopes, context.error_budget.spend() / 2)
    what, predicted = "the error's exponent in n", float(np.log(rate(last) / rate(first)) / span)
    measurement = Measurement(what, DESIGN.parameters, slope, low, high, predicted, TOLERANCE)
    table = Table(
        title="The largest error over time",
        columns=("n", "M", "mean", "mean over the rate"),
        rows=tuple(
            (rows(level), 2**level, drawn.mean(), drawn.mean() / rate(level))
            for level, drawn in zip(levels, errors, strict=True)
        ),
        caption="The Haar wavelet. The last column is constant if the rate is the right one.",
    )
    extent = f"between n = {rows(first):,} and n = {rows(last):,}, with AR(0.5) data"
    exhibits = Formula(latex=FORMULA), Text(text=RECONSTRUCTION), table
    return [
        measured_verdict(SUBJECT, [measurement], extent, *exhibits),
        measured_verdict(CONTROL, [replace(measurement, predicted=-0.5)], extent),
    ]
