"""The default estimate: spun Haar and spun adaptive partitions, stacked by cross-validation.

Every width and every penalty is a candidate. Each gets a weight that falls exponentially with its
held-out check loss, which is steadier than picking the winner.

Holding out single points is the sharpest test when errors are independent, but under dependence it
rewards a curve for following the noise. So a pilot fit's residuals are tested for autocorrelation.
If they show any, whole runs of points are held out and only their middles are scored. The runs grow
until they are several times longer than the memory of the residuals.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import rank_filter
from scipy.special import softmax
from scipy.stats import rankdata

from martingauge.estimators.quantile.forest import Cells, Forest, fewest_rows, plant
from martingauge.estimators.quantile.sample import FOLDS, Curve, Mask, Sample
from martingauge.estimators.quantile.solver import Floats, check_loss

PENALTIES = 2.0 ** np.arange(-1, 8)  # for each coefficient, in units of one row's typical loss
PILOT_PENALTY = 4.0
TEMPERATURE = 3.0  # of the candidates' weights, in the same unit
SIGNIFICANT = 2.5  # standard errors of a rank autocorrelation
MEMORIES_IN_RUN = 4
MOST_PASSES = 3


@dataclass(frozen=True)
class Stack:
    curve: Curve
    width: float  # the spun Haar width that cross-validation favours, in moments
    adaptive_share: float  # the weight on the adaptive partitions
    run: int  # the length of the held-out runs, in moments


def typical_loss(residual: Floats, tau: float) -> float:
    """The mean check loss, with the largest twentieth of the residuals clipped. Never zero."""
    cap = np.quantile(abs(residual), 0.95) or np.inf
    return max(float(check_loss(np.clip(residual, -cap, cap), tau).mean()), 1e-100)


def rank_autocorrelation(sample: Sample, residual: Floats) -> float:
    """The correlation between the ranks of residuals at one moment and at the next."""
    ranks = rankdata(residual.round(12)) - (len(residual) + 1) / 2  # rounding errors are ties
    sums = np.add.reduceat(ranks, sample.starts[:-1])
    return float(sums[1:] @ sums[:-1] / (sums @ sums or 1))


def stray_rows(sample: Sample) -> Mask:
    """Rows far from a rough moving median, where at most one of their neighbours is too.

    The quantile of a tiny cell is one of its rows, so such a row would put a spike in the curve.
    """
    width, everything = 16 * sample.x.shape[1], np.ones(len(sample.y), bool)
    rough = Forest.fit(sample, 0.5, plant(len(sample.moments), width, 2), everything, ~everything)
    distance = abs(sample.residuals(rough.haar(width)[sample.moment_of_row]))
    return np.asarray(distance > 4 * rank_filter(distance, -3, size=13, mode="mirror") + 1e-12)


def _finest(sample: Sample) -> float:
    """The least width worth fitting, in moments. At 1/2, every moment has a cell to itself."""
    n, p = sample.x.shape
    return max(max(1.5, fewest_rows(p)) * len(sample.moments) / n, 0.5)


def _cells(sample: Sample, most_trees: int) -> Cells:
    """Large samples get fewer trees, since the luck of a shift matters less in wide cells."""
    trees = int(np.clip(most_trees * (4000 / len(sample.y)) ** 0.5, most_trees / 4, most_trees))
    return plant(len(sample.moments), _finest(sample), trees)


def _whole_forest(sample: Sample, tau: float, stray: Mask) -> Forest:
    return Forest.fit(sample, tau, _cells(sample, 16), np.ones(len(sample.y), bool), stray)


def _pilot(sample: Sample, tau: float, forest: Forest) -> tuple[float, int]:
    """The unit of the penalties and a first run length, from a fit that needs no tuning."""
    rows, p, moments = sample.moment_of_row, sample.x.shape[1], len(sample.moments)
    residual = sample.residuals(forest.haar(16 * p)[rows])
    for _ in range(2):
        unit = p * typical_loss(residual, tau)
        residual = sample.residuals(forest.adaptive(PILOT_PENALTY * unit)[rows])
    dependent = rank_autocorrelation(sample, residual) * moments**0.5 > SIGNIFICANT
    return unit, round(moments ** (1 / 3)) if dependent else 1


def held_out_run(sample: Sample, tau: float) -> int:
    """How many consecutive moments a fold should hold out: 1 unless errors look dependent."""
    return _pilot(sample, tau, _whole_forest(sample, tau, stray_rows(sample)))[1]


@dataclass(frozen=True)
class _Candidates:
    widths: Floats
    penalties: Floats

    @classmethod
    def judged_by(cls, run: int, sample: Sample, unit: float) -> "_Candidates":
        """A held-out run cannot judge detail much finer than itself, so none is offered."""
        narrowest = max(run if run > 1 else 0, _finest(sample))
        widths = 2 ** np.arange(np.log2(len(sample.moments)) + 1.5, np.log2(narrowest), -0.5)
        return cls(widths, unit * run * PENALTIES)

    def __len__(self) -> int:
        return len(self.widths) + len(self.penalties)

    def estimate(self, forest: Forest, index: int) -> Floats:
        if index < len(self.widths):
            return forest.haar(self.widths[index])
        return forest.adaptive(self.penalties[index - len(self.widths)])

    def held_out_residuals(self, sample: Sample, tau: float, run: int, stray: Mask) -> Floats:
        cells, residuals = _cells(sample, 8), np.empty((len(self), len(sample.y)))
        for held in sample.folds(run):
            forest, test = Forest.fit(sample, tau, cells, ~held, stray), sample.rows(held)
            moments = sample.moment_of_row[held]
            for index, row in enumerate(residuals):
                row[held] = test.residuals(self.estimate(forest, index)[moments])
        return residuals


def _memory(sample: Sample, residual: Floats) -> float:
    """2 rho / (1 - rho), with rho found from medians, so that misfit near jumps does not count."""
    means = np.add.reduceat(residual, sample.starts[:-1]) / np.diff(sample.starts)
    step, spread = np.median(abs(np.diff(means))), np.median(abs(means - np.median(means)))
    return float(4 * (spread / max(step, 1e-12)) ** 2 - 2)


def stack(sample: Sample, tau: float) -> Stack:
    """Tune and fit. The columns of x should be centred and of order 1, and so should y."""
    # A fill value such as 1e30 would swamp the sums of losses; only its side matters to a quantile.
    fence = 1e6 * np.quantile(abs(sample.y), 0.98, method="lower") or np.inf
    sample = replace(sample, y=np.clip(sample.y, -fence, fence))
    moments, stray = len(sample.moments), stray_rows(sample)
    forest = _whole_forest(sample, tau, stray)
    unit, run = _pilot(sample, tau, forest)
    for passes in range(1, MOST_PASSES + 1):
        candidates, scored = _Candidates.judged_by(run, sample, unit), sample.scored(run)
        residuals = candidates.held_out_residuals(sample, tau, run, stray)
        losses = np.array([check_loss(row[scored], tau).sum() for row in residuals])
        best = residuals[losses.argmin()]
        needed = min(MEMORIES_IN_RUN * _memory(sample, best), moments / (4 * FOLDS))
        if run == 1 or needed < 1.5 * run or passes == MOST_PASSES:
            break
        run = round(needed)

    scores = (losses.min() - losses) / (TEMPERATURE * typical_loss(best, tau))
    weights = softmax(np.where(scores > -12, scores, -np.inf))
    coef = np.zeros((moments, sample.x.shape[1]))
    for index in np.flatnonzero(weights):
        coef += weights[index] * candidates.estimate(forest, int(index))
    haar = len(candidates.widths)
    width = np.exp(softmax(scores[:haar]) @ np.log(candidates.widths))
    return Stack(Curve(sample.moments, coef), float(width), float(weights[haar:].sum()), run)
