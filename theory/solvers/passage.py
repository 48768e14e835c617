"""The largest probability of an event in (M, V) within so many steps, over all predictable scales.

This is value iteration in the coordinates y = M/√V and log V. There a step of scale r·√V moves y to
(y + r·ζ)/√(1 + r²) at every V, so that each ratio r is one matrix. Values between grid points are
cubic, and beyond the last level of V they are that level's. All of this is in floats: it proposes a
policy, and proves nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from threadpoolctl import threadpool_limits

from martingauge.theory.language.floats import Array
from martingauge.theory.laws import Law
from martingauge.theory.solvers.bellman import quadrature

SAMPLES = 8  # points in a cell that locate the event's edge
TIE = 1e-4  # a gain of a smaller share does not justify a more extreme first scale


@dataclass(frozen=True)
class Axis:
    """A grid of y from about -reach to reach. Its spacing grows in proportion past `core`."""

    spacing: float
    core: float
    reach: float

    def nodes(self, offsets: float | Array = 0.0) -> Array:
        half = np.ceil(self.core * np.arcsinh(self.reach / self.core) / self.spacing)
        x = self.spacing * (np.arange(-half, half + 1) + offsets)
        return np.asarray(self.core * np.sinh(x / self.core))


@dataclass(frozen=True)
class Passage:
    """With k + 1 steps in all, the probability is `values[k]`.

    With all the steps, the first has the scale `first`. With k + 1 steps left after that one,
    the next has the ratio `ratios[choices[k][level, cell]]`.
    """

    values: Array
    first: float
    choices: Sequence[Array]


def _interpolation(nodes: Array, x: Array, masses: Array) -> Array:
    """The matrix from values at the nodes to the mean of a cubic through them at x[row, :]."""
    x = np.clip(x, nodes[0], nodes[-1])
    first = np.clip(nodes.searchsorted(x) - 2, 0, len(nodes) - 4)
    near, matrix = [nodes[first + k] for k in range(4)], np.zeros(len(x) * len(nodes))
    for k in range(4):
        factors = [(x - near[j]) / (near[k] - near[j]) for j in range(4) if j != k]
        places = np.arange(len(x))[:, None] * len(nodes) + first + k
        matrix += np.bincount(places.ravel(), (masses * np.prod(factors, 0)).ravel(), len(matrix))
    return matrix.reshape(len(x), len(nodes))


@lru_cache(maxsize=64)
def _step(law: Law, axis: Axis, ratio: float, faintest: float) -> Array:
    """The transition matrix of y. An infinite ratio stands for the first step."""
    (z, masses), y = quadrature(law, 401, faintest), axis.nodes()
    moved = z[None] if ratio in (np.inf, -np.inf) else (y[:, None] + ratio * z) / np.hypot(1, ratio)
    return _interpolation(y, -moved if ratio == -np.inf else moved, masses)


def best_passage(
    event: Callable[[Array, Array], Array],
    law: Law,
    axis: Axis,
    levels: Array,
    ratios: Sequence[float],
    steps: int,
    faintest: float,
) -> Passage:
    """`event(M, V)` is 0 or 1, and `levels` are values of log V."""
    y = axis.nodes((np.arange(SAMPLES)[:, None, None] + 0.5) / SAMPLES - 0.5)

    def share(logs: Array) -> Array:
        """Of each cell at each of these levels, the part that lies in the event."""
        v = np.exp(np.minimum(logs, levels[-1]))[:, None]
        return np.asarray((event(y * np.sqrt(v), v) + np.zeros((SAMPLES, len(v), 1))).mean(axis=0))

    rises = {abs(ratio): levels + np.log1p(ratio**2) for ratio in ratios}
    hits = {size: share(logs) for size, logs in rises.items()}
    ahead = {size: _interpolation(levels, x[:, None], np.ones(1)) for size, x in rises.items()}
    signs = sorted({float(np.sign(ratio)) for ratio in ratios}, reverse=True)
    starts = np.concatenate([_step(law, axis, sign * np.inf, faintest) for sign in signs])
    now = share(levels)
    onward, values, choices = np.zeros(now.shape), [], []
    with threadpool_limits(1):  # on matrices this small, threads only wait for each other
        while True:
            firsts = starts @ (now + (1 - now) * onward).T
            values.append(firsts.max())
            if len(values) == steps:
                break
            after = {k: x + (1 - x) * (ahead[k] @ onward).clip(0, 1) for k, x in hits.items()}
            means = np.array([after[abs(r)] @ _step(law, axis, r, faintest).T for r in ratios])
            choices.append(means.argmax(axis=0).astype(np.int8))
            onward = means.max(axis=0).clip(0, 1)
    extremes = np.where(firsts >= values[-1] * (1 - TIE), abs(levels), np.inf)
    sign, level = np.unravel_index(extremes.argmin(), extremes.shape)
    return Passage(np.array(values), signs[sign] * float(np.exp(levels[level] / 2)), choices)
