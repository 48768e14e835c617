"""The best that any predictable scales and any stopping time can do, for a payoff in M and V.

A scale s moves the state from (M, V) to (M + s·ζ, V + s²). With V kept on a lattice of levels, the
value is found backwards: at each point, the larger of the payoff now and the best mean value after
one more step. Values between grid points are cubic, held within their neighbours so that a jump in
the payoff never overshoots. All of this is in floats: it proposes a rule, and proves nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from martingauge.theory.compiled import kernel
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.laws import Law
from martingauge.theory.solvers.rule import Lattice, Rule

Atoms = tuple[Array, Array]
Payoff = Callable[[Array, Array], Array | Sequence[Array]]
FEW_ATOMS = 16
BLOCK = 200_000  # payoffs held at once


@dataclass(frozen=True)
class Solution:
    """`values` holds each payoff's mean under `rule`, and `value` their weighted sum."""

    value: float
    values: Array
    rule: Rule


@lru_cache(maxsize=64)
def quadrature(law: Law, points: int = 2001, faintest: float = 1e-30) -> Atoms:
    """The law as atoms: its own, or a fine grid out to where its density falls to `faintest`."""
    if law.atoms:
        return law.atom_arrays()
    if law.family.lattice:
        rate = -float(evaluate(law.support[0], {}))
        spread = np.sqrt(-2 * np.log(faintest) * rate) - np.log(faintest)
        z = np.arange(max(0, np.floor(rate - spread)), rate + spread) - rate
        chances = law.density(z)
        return z[chances > faintest], chances[chances > faintest]
    edges = law.grid(points, faintest)
    offsets = np.diff(edges) / (2 * np.sqrt(3))  # two Gauss-Legendre nodes in each cell
    middles = (edges[1:] + edges[:-1]) / 2
    z = np.stack([middles - offsets, middles + offsets], axis=1).ravel()
    chances = law.density(z) * np.repeat(offsets, 2)
    return z, chances / chances.sum()


def solve(
    payoff: Payoff,
    lattice: Lattice,
    noise: Atoms,
    *,
    moves: Sequence[int] = (1,),
    weights: Sequence[float] | Array | None = None,
    may_stop: bool = True,
    samples: int = 1,
    later: Sequence[tuple[int, Atoms]] = (),
) -> Solution:
    """Maximise the mean of `payoff(M, V)` over rules that take at least one step.

    `moves` lists how many levels one step may climb; a negative move has a negative scale. With
    `weights`, the payoff returns one array for each weight, and their weighted sum is maximised.
    For a payoff with jumps, `samples` points in each cell locate them. `later` lists rising levels,
    each with the noise that takes over from there.
    """
    levels, cells = len(lattice.variances), 2 * lattice.half + 1
    channels = np.ones(1) if weights is None else np.asarray(weights, dtype=float)
    steps = np.asarray(moves, dtype=np.int64)
    recent = np.zeros((np.abs(steps).max() + 1, len(channels), cells))
    table = np.zeros((levels, cells), dtype=np.int16)
    y = lattice.y + lattice.spacing * ((np.arange(samples)[:, None] + 0.5) / samples - 0.5)
    end = levels
    while end > 0:
        switch, atoms = next((x for x in reversed(later) if x[0] < end), (0, noise))
        paid = may_stop or end == levels  # with no stop, only the last level has a payoff
        count = max(BLOCK // y.size, 1) if may_stop else 1 if paid else BLOCK // cells + 1
        start = max(end - count, switch)
        payoffs = np.zeros((end - start, samples if paid else 1, len(channels), cells))
        if paid:
            at = np.s_[start:end, None, None]
            now = payoff(lattice.widths[at] * y, lattice.variances[at])
            for channel, values in enumerate([now] if weights is None else now):
                payoffs[:, :, channel] = values
        z, chances = (np.array(part, dtype=float) for part in atoms)
        cell_widths = lattice.widths * lattice.spacing
        _sweep(
            payoffs,
            channels,
            start,
            lattice.variances,
            cell_widths,
            steps,
            z,
            chances,
            may_stop,
            recent,
            table,
        )
        end = start
    values = recent[0, :, lattice.half].copy()
    return Solution(float(channels @ values), values, Rule(lattice, table))


@kernel
def _add_resampled(
    values: Array, start: float, stride: float, chance: float, near: Array, out: Array
) -> None:
    """Add `chance` times `values` at start, start + stride, …; beyond the ends they are flat.

    The look-ups go into the rows of `near` first, so that the arithmetic runs on vectors.
    Unsigned indices spare numba a test for negative ones.
    """
    last, one = len(values) - 1, np.uint64(1)
    places, flat, a, b, c, d = near[0], near[1], near[2], near[3], near[4], near[5]
    flat[0], flat[last + 2] = values[0], values[last]
    for i in range(len(values)):
        flat[i + 1] = values[i]
    for i in range(len(out)):
        places[i] = min(max(start + stride * i, 0.0), float(last))
    for i in range(len(out)):
        k = np.uint64(min(int(places[i]), last - 1)) + one
        a[i], b[i], c[i], d[i] = flat[k - one], flat[k], flat[k + one], flat[k + one + one]
    for i in range(len(out)):
        t = places[i] - min(np.floor(places[i]), last - 1.0)
        bend = (2 - t) * (a[i] - 2 * b[i] + c[i]) + (1 + t) * (b[i] - 2 * c[i] + d[i])
        cubic = b[i] + t * (c[i] - b[i]) - t * (1 - t) * bend / 6
        out[i] += chance * min(max(cubic, min(b[i], c[i])), max(b[i], c[i]))


@kernel
def _spread(z: Array, chances: Array, scale: float, stencil: Array) -> None:
    """Move the law of scale·ζ onto whole cells, keeping its first three moments."""
    half = (len(stencil) - 1) // 2
    for k in range(len(stencil)):
        stencil[k] = 0.0
    for atom in range(len(z)):
        x = min(max(scale * z[atom] + half, 1.0), 2.0 * half - 2.0)
        k = int(x)
        t, chance = x - k, chances[atom]
        stencil[k - 1] -= chance * t * (1 - t) * (2 - t) / 6
        stencil[k] += chance * (1 + t) * (1 - t) * (2 - t) / 2
        stencil[k + 1] += chance * (1 + t) * t * (2 - t) / 2
        stencil[k + 2] -= chance * (1 + t) * t * (1 - t) / 6


@kernel
def _convolve(values: Array, stencil: Array, padded: Array, out: Array) -> None:
    """Four weights go in each pass over `out`, which is read and written that much less often."""
    cells, half = len(values), (len(stencil) - 1) // 2
    before, inside, after = padded[:half], padded[half:], padded[half + cells :]
    before.fill(values[0])
    after.fill(values[-1])
    for i in range(cells):
        inside[i], out[i] = values[i], 0.0
    for k in range(0, len(stencil), 4):
        p, q, r, s = stencil[k], stencil[k + 1], stencil[k + 2], stencil[k + 3]
        if p != 0.0 or q != 0.0 or r != 0.0 or s != 0.0:
            x = padded[k:]
            for i in range(cells):
                out[i] = out[i] + p * x[i] + q * x[i + 1] + r * x[i + 2] + s * x[i + 3]


@kernel
def _weigh(weights: Array, channels: Array, out: Array) -> None:
    out.fill(0.0)
    for c in range(len(weights)):
        weight = weights[c]
        for i in range(len(out)):
            out[i] += weight * channels[c, i]


@kernel
def _sweep(
    payoffs: Array,
    weights: Array,
    first: int,
    variances: Array,
    widths: Array,
    moves: Array,
    z: Array,
    chances: Array,
    may_stop: bool,
    recent: Array,
    table: Array,
) -> None:
    """Fill `table` for a block of levels, from the last. `recent` is a ring of values by level."""
    count, samples, channels, cells = payoffs.shape
    half, ring, top = cells // 2, len(recent), len(variances) - 1
    length = 2 * cells + 2  # `cells` is odd, so this is a multiple of four
    stencils, scales = np.zeros((len(moves), length)), np.zeros((len(moves), 1))
    work, near = np.zeros((5, cells + length)), np.zeros((6, cells + 2))
    padded, smooth, best = work[0], work[1, :cells], work[2, :cells]
    gain, stops = work[3, :cells], work[4, :cells]
    onward, chosen = np.zeros((channels, cells)), np.zeros((channels, cells))
    for level in range(first + count - 1, first - 1, -1):
        best.fill(-np.inf)
        row, now = table[level], recent[level % ring]
        for option in range(len(moves)):
            move = moves[option]
            target = level + abs(move)
            if target > top:
                continue
            scale = np.sqrt(variances[target] - variances[level]) / widths[target]
            scale = scale if move > 0 else -scale
            stride = widths[level] / widths[target]
            start = half - stride * half
            if len(z) > FEW_ATOMS and abs(scale - scales[option, 0]) > 1e-9 * abs(scale):
                _spread(z, chances, scale, stencils[option])
                scales[option, 0] = scale
            for c in range(channels):
                values, out = recent[target % ring, c], onward[c]
                out.fill(0.0)
                if len(z) > FEW_ATOMS:
                    _convolve(values, stencils[option], padded, smooth)
                    _add_resampled(smooth, start, stride, 1.0, near, out)
                else:
                    for atom in range(len(z)):
                        shifted = start + scale * z[atom]
                        _add_resampled(values, shifted, stride, chances[atom], near, out)
            _weigh(weights, onward, gain)
            for c in range(channels):
                for i in range(cells):
                    chosen[c, i] = chosen[c, i] if gain[i] <= best[i] else onward[c, i]
            for i in range(cells):
                if not gain[i] <= best[i]:
                    best[i], row[i] = gain[i], move
        free = level == top or (may_stop and level > 0)
        now.fill(0.0)
        stops.fill(0.0)
        for sample in range(samples):
            paid = payoffs[level - first, sample]
            _weigh(weights, paid, gain)
            for c in range(channels):
                for i in range(cells):
                    goes = (not free) | (gain[i] < best[i])
                    onwards, at_once = chosen[c, i], paid[c, i]
                    now[c, i] += (onwards if goes else at_once) / samples
            for i in range(cells):
                stops[i] += free & (not gain[i] < best[i])
        for i in range(cells):
            if stops[i] == samples:
                row[i] = 0
