"""Exact weighted quantile regression, by walking from vertex to vertex.

The objective sum w_i rho(y_i - x_i'b) is piecewise linear, so a minimum fits p rows exactly. The
walk keeps p such rows as its basis. Freeing one of them gives an edge; it follows the steepest
edge past every kink until the slope turns up, and swaps in the row that it stops at. It begins
with p artificial rows that pin each coefficient at its starting value, which makes any guess a warm
start and leaves alone whatever the data do not determine. With negative weights the same walk is a
local descent.

Ties could make the walk cycle. A residual that is exactly zero is therefore replaced by a
pseudo-random number near 1e-200. Steps of that size order the tied rows and are lost in the
rounding of all others, so the perturbation is in effect infinitesimal.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from martingauge.theory.compiled import kernel
from martingauge.theory.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Workspace = tuple[Floats, Indices, Floats]

ARTIFICIAL = -1
GOLDEN = 0.6180339887498949


def workspace(rows: int, columns: int) -> Workspace:
    """Scratch arrays for any number of problems up to this size."""
    size = max(rows, columns)
    return np.empty((3, size)), np.empty((2, size), np.int64), np.empty((columns + 2, columns))


@kernel
def _infinitesimal(row: int, turn: int) -> float:
    scrambled = ((row + 1) * (row + 7919 * turn + 13) % 1_000_003) * GOLDEN
    return (scrambled - int(scrambled) - 0.4999) * 1e-200


@kernel
def _first_upturn(reals: Floats, links: Indices, count: int, w: Floats, slope: float) -> int:
    """The row at whose kink the slope stops being negative, or -1. Kinks come off a heap."""
    unsorted = count // 2
    while count > 0:
        if unsorted > 0:
            unsorted -= 1
            hole = source = unsorted
        else:
            row = int(links[0, 0])
            slope += w[row] * abs(reals[1, row])
            if slope >= 0.0:
                return row
            count -= 1
            hole, source = 0, count
        distance, moved = reals[2, source], links[0, source]
        child = 2 * hole + 1
        while child < count:
            child += (child + 1 < count) & (reals[2, min(child + 1, count - 1)] < reals[2, child])
            if reals[2, child] >= distance:
                break
            reals[2, hole], links[0, hole] = reals[2, child], links[0, child]
            hole, child = child, 2 * child + 1
        reals[2, hole], links[0, hole] = distance, moved
    return -1


@kernel
def descend(
    x: Floats, y: Floats, w: Floats, tau: float, coef: Floats, inertia: float, work: Workspace
) -> bool:
    """Move `coef` to a minimum in place. False if an edge falls without end.

    A coefficient leaves its starting value only if the data pull on it with a slope above
    `inertia`. With inertia 0 and no negative weight the minimum is global.
    """
    n, p = x.shape
    reals, links, edges = work
    residual, change, distance = reals[0], reals[1], reals[2]
    ahead, basis = links[0], links[1]
    pull, mass = edges[p], edges[p + 1]
    for j in range(p):
        basis[j], pull[j], mass[j] = ARTIFICIAL, 0.0, 0.0
        for k in range(p):
            edges[j, k] = j == k
    for i in range(n):
        r = y[i]
        for j in range(p):
            r -= x[i, j] * coef[j]
        residual[i] = r if r != 0.0 else _infinitesimal(i, n)
        score = w[i] * (tau - (residual[i] < 0.0))
        for j in range(p):
            pull[j] += score * x[i, j]
            mass[j] += abs(w[i] * x[i, j])

    rounding = (n + 20) * 5e-16
    for turn in range(1000 + 200 * p + n):
        leaving, sign, slope, steepest = -1, 0.0, 0.0, 0.0
        for j in range(p):
            along, size = 0.0, 0.0
            for k in range(p):
                along += pull[k] * edges[j, k]
                size += mass[k] * abs(edges[j, k])
            if basis[j] == ARTIFICIAL:
                if abs(along) > inertia + (rounding + 1e-12) * size:
                    leaving, sign = j, 1.0 if along > 0.0 else -1.0
                    slope = rounding * size - abs(along)
                    break
                continue
            up, down = w[basis[j]] * (1.0 - tau) - along, w[basis[j]] * tau + along
            fall = min(up, down) + rounding * size
            if fall < steepest * size:
                leaving, sign, slope, steepest = j, 1.0 if up < down else -1.0, fall, fall / size
        if leaving < 0:
            return True

        count = 0
        for i in range(n):
            z = 0.0
            for k in range(p):
                z += x[i, k] * edges[leaving, k]
            change[i] = sign * z
            distance[count], ahead[count] = residual[i] / change[i], i
            count += (distance[count] > 0.0) & (z != 0.0)
        entering = _first_upturn(reals, links, count, w, slope)
        if entering < 0:
            return False

        step = residual[entering] / change[entering]
        for i in range(n):
            before = residual[i]
            if before == 0.0 and i != basis[leaving]:
                continue
            after = before - step * change[i]
            if after == 0.0:
                after = _infinitesimal(i, turn)
            if i == entering:
                after = 0.0
            residual[i] = after
            if (before < 0.0) != (after < 0.0) or before == 0.0 or after == 0.0:
                gain = (after != 0.0) * (tau - (after < 0.0))
                gain -= (before != 0.0) * (tau - (before < 0.0))
                for k in range(p):
                    pull[k] += w[i] * gain * x[i, k]

        basis[leaving] = entering
        for k in range(p):
            if abs(step) > 1e-170:
                coef[k] += sign * step * edges[leaving, k]
            edges[leaving, k] /= sign * change[entering]
        for j in range(p):
            if j != leaving:
                z = 0.0
                for k in range(p):
                    z += x[entering, k] * edges[j, k]
                for k in range(p):
                    edges[j, k] -= z * edges[leaving, k]
    return False


def check_loss(residual: Floats, tau: float) -> Floats:
    """rho(u) = u (tau - 1[u < 0]), whose mean is least at the tau-quantile."""
    return residual * (tau - (residual < 0))


def quantile_regression(
    x: ArrayLike,
    y: ArrayLike,
    tau: float,
    weights: ArrayLike | None = None,
    start: ArrayLike | None = None,
) -> Floats:
    """Coefficients that minimise the weighted check loss. `start` is a guess, for speed."""
    design, response = np.array(x, float, order="C"), np.array(y, float)
    w = np.ones(len(response)) if weights is None else np.array(weights, float)
    if design.ndim != 2 or not response.shape == w.shape == design.shape[:1]:
        raise InputError("x must be a matrix with one row for each y and each weight.")
    coef = np.zeros(design.shape[1]) if start is None else np.array(start, float)
    if coef.shape != design.shape[1:]:
        raise InputError("start must have one value for each column of x.")
    if not 0 < tau < 1:
        raise InputError(f"The quantile level must lie strictly between 0 and 1, not {tau:g}.")
    if not np.isfinite(design.sum() + response.sum() + w.sum() + coef.sum()) or (w < 0).any():
        raise InputError("The data must be finite, and the weights must not be negative.")
    work = workspace(*design.shape)
    for _ in range(1 if start is None else 2):  # a far start costs digits; a second walk wins them
        if not descend(design, response, w, float(tau), coef, 0.0, work):
            raise ArithmeticError("The quantile regression did not reach its minimum.")
    return coef
