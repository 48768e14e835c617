"""The law of a block of 2^j steps of a random walk, and how far a walk overshoots in such blocks.

A law is convolved with itself again and again. After each time, the atoms in each of some bins are
replaced by the two of Gauss's rule, which keep the bin's mass and three moments. All masses stay
positive, so far tails keep their relative accuracy, whether they are skewed or heavy.
"""

import math
from functools import lru_cache

import numpy as np

from martingauge.theory.compiled import kernel
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import Law
from martingauge.theory.solvers.bellman import Atoms, quadrature

OVERSHOOT = 0.5826  # -ζ(1/2)/√(2π): of a normal walk over a far level, in standard deviations
SETTLED = 44  # doublings, past the longest horizon searched, after which the shape is kept
FARTHEST = 40.0  # standard deviations, at which a normal density leaves the range of floats


@lru_cache(maxsize=512)
def block(law: Law, doublings: int, bins: int, faintest: float) -> Atoms:
    """The law of the sum of k = 2^doublings draws, over √k. One draw is cut off at `faintest`."""
    if doublings == 0 or law.name == "normal":
        return quadrature(law, bins, faintest)
    z, masses = block(law, min(doublings - 1, SETTLED), bins, faintest)
    if doublings > SETTLED:
        return z, masses
    z, size = z / math.sqrt(2), float(masses @ abs(z))
    ends = np.array([2 * z.min(), 2 * z.max()])
    far = FARTHEST * size + 2 * abs(quadrature(law, bins, faintest)[0]).max() / 2 ** (doublings / 2)
    low, high = np.arcsinh(np.clip(ends, -far, far) / size)
    edges, order = size * np.sinh(np.linspace(low, high, bins)), z.argsort()
    moments = np.zeros((4, bins - 1))
    _binned_sums(z[order], masses[order], edges, moments)
    held = moments[0] > 1e-300
    mass, (first, second, third) = moments[0, held], moments[1:, held] / moments[0, held]
    variance = np.maximum(second - first**2, 1e-10)  # the least is that of rounding, in a bin of 1
    skew = np.clip((third - 3 * first * second + 2 * first**3) / (2 * variance), -1, 1)
    root = np.sqrt(skew**2 + variance) * np.array([[-1], [1]])
    z = edges[:-1][held] + np.diff(edges)[held] * (first + skew + root)
    masses = mass * (1 - skew / root) / (2 * mass.sum())
    return z.T.ravel(), masses.T.ravel()


@kernel
def _binned_sums(z: Array, masses: Array, edges: Array, moments: Array) -> None:
    """Add up, bin by bin, the powers 0 to 3 of where in its bin the sum of two sorted atoms is."""
    for i in range(len(z)):
        place = 0
        for j in range(i, len(z)):
            total, mass = z[i] + z[j], masses[i] * masses[j] * (1 if i == j else 2)
            while place < len(edges) - 2 and total > edges[place + 1]:
                place += 1
            x = min(max((total - edges[place]) / (edges[place + 1] - edges[place]), 0.0), 1.0)
            for power in range(4):
                moments[power, place] += mass
                mass *= x


def smoothed(atoms: Atoms, parts: int = 6) -> Atoms:
    """Each atom spread evenly as far as its neighbours, which a heavy tail has far apart."""
    order = atoms[0].argsort()
    z, masses = atoms[0][order], atoms[1][order]
    spread = np.gradient(z)[:, None] * ((np.arange(parts) + 0.5) / parts - 0.5)
    return (z[:, None] + spread).ravel(), np.repeat(masses / parts, parts)


@lru_cache(maxsize=512)
def unseen_peak(law: Law, doublings: int) -> float:
    """By how much, on average, a long walk's peak passes its peak at the ends of blocks.

    A level for the blocks must be nearer by so much, as in Siegmund's corrected diffusion
    approximation. By Spitzer's identity one doubling adds -∫ log|(1 + φ(t))/2| / (π t²) dt over
    t > 0, where φ is the characteristic function of a block. Far out, the logarithm is -log 2.
    """
    if doublings == 0:
        return 0.0
    last = 0 if law.name == "normal" else SETTLED
    if doublings > last + 1:
        before = unseen_peak(law, last)
        growth = (2 ** ((doublings - last) / 2) - 1) / (math.sqrt(2) - 1)
        return float(before + (unseen_peak(law, last + 1) - before) * growth)
    z, masses = block(law, doublings - 1, 301, 1e-20)
    size = float(masses @ abs(z))
    t = np.geomspace(1e-3 / max(size, min(math.sqrt(masses @ z**2), 1e3 * size)), 20 / size, 160)
    heights = -np.log(abs(1 + np.exp(1j * np.outer(t, z)) @ masses) / 2 + 1e-6 * (t * size > 1)) / t
    integral = heights[0] + np.trapezoid(heights, np.log(t)) + math.log(2) / t[-1]
    return float(unseen_peak(law, doublings - 1) + 2 ** ((doublings - 1) / 2) * integral / math.pi)
