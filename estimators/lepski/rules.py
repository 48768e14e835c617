"""Lepski's rule: take the widest window whose fit agrees with every narrower one.

A wider window has less noise and more bias. While the bias is small, its fit differs from a
narrower one's by no more than the narrower one's noise; once it differs by more, the bias has
shown itself. Arrays have a row for each point and a column for each bandwidth, largest first.
"""

import numpy as np

from martingauge.estimators.lepski.rings import Flags, Floats, Indices

THRESHOLD_FACTORS = (0.8, 0.9, 1.0, 1.12, 1.25)


def psi(grid: Floats, b: float) -> Floats:
    """The price of looking at many bandwidths: 1 + b log(h0 / h)."""
    return np.asarray(1 + b * np.log(grid[0] / grid))


def last_true(flags: Flags) -> Indices:
    """The last column that is set in each row, or -1."""
    return np.asarray(np.max(np.where(flags, np.arange(flags.shape[1]), -1), axis=1))


def _distances(estimates: Floats, usable: Flags) -> Floats:
    """[point, j, k] is |f(h_j) - f(h_k)| where h_k is usable and at most h_j, and else 0."""
    distances = np.abs(estimates[:, :, None] - estimates[:, None, :])
    return np.triu(np.where(usable[:, None, :], distances, 0.0))


def noise_levels(occupation: Floats, grid: Floats, b: float) -> Floats:
    """The paper's (ψ(h) / L(h))^½, which is infinite for an empty window."""
    with np.errstate(divide="ignore"):
        return np.sqrt(psi(grid, b) / occupation)


def paper_rule(estimates: Floats, levels: Floats, nu: float, u0: float) -> tuple[Flags, Indices]:
    """Rule (4): which bandwidths are admissible, and the largest of them (-1 if there is none).

    The `noise_levels` grow as h shrinks, so h >= H_u0 just where the level is at most u0. A
    bandwidth may be admissible although a smaller one is not, so every pair is compared.
    """
    usable = levels <= u0
    agrees = _distances(estimates, usable) <= nu * levels[:, None, :]
    admissible = usable & agrees.all(axis=2)
    return admissible, np.where(admissible.any(axis=1), admissible.argmax(axis=1), -1)


def tuned_rule(
    estimates: Floats, levels: Floats, usable: Flags, nu: float, steps_back: float
) -> tuple[Flags, Indices]:
    """The default: the same test, with three changes that each lowered the error in simulations.

    It stops at the first rejection, since a wide window that agrees again has two biases that
    happen to cancel. It averages the outcome over a few thresholds round `nu`, which steadies it.
    And it then steps back, because a bias large enough to be seen is already too large.
    """
    scaled = _distances(estimates, usable) / np.where(usable, levels, 1.0)[:, None, :]
    disagreement = np.where(usable, scaled.max(axis=2), 0.0)
    rejected = [last_true(disagreement > nu * factor) for factor in THRESHOLD_FACTORS]
    target = np.round(np.mean(rejected, axis=0) + 1 + steps_back)
    # Of the usable bandwidths that are not rejected outright, the nearest to the target.
    columns = np.arange(usable.shape[1])
    misses = np.abs(columns - target[:, None] + 0.25)
    allowed = usable & (columns > rejected[-1][:, None])
    choice = np.where(allowed, misses, np.inf).argmin(axis=1)
    return usable & (disagreement <= nu), choice
