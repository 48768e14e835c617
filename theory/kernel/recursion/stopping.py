"""Optimal stopping on a chain: Snell's envelope by backward induction, in intervals of floats.

A forward pass lists the cells that have more than a negligible mass. In any other cell a value is
only known to lie in its range over all states. A weighted sum of m values, with weights that are
within 4u of the truth, is off by at most (m + 6) u times the same sum of their sizes, and by m
times the least float if it underflows. Each is widened by twice that, which also covers the
rounding of the widening. NaN stands for a value of which nothing is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flint import arb

from martingauge.theory.kernel.recursion.chain import Chain, Values
from martingauge.theory.kernel.recursion.forward import (
    UNDERFLOW,
    UNIT,
    Distribution,
    float_chances,
    values_on,
)
from martingauge.theory.kernel.recursion.programs import float_ends
from martingauge.theory.kernel.transitions import UndecidedError, Work
from martingauge.theory.language import Node, spans
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import Array

STEP_TIME, VALUE_TIME = 200, 0.06  # microseconds for a step, and for each atom and term of a cell


@dataclass(frozen=True)
class Envelope:
    """The `best` weighted sum of the terms, and the `terms` under a rule that comes close to it.

    `stops` are the cells in which that rule stops early, next to one where it does not.
    """

    best: ex.Exact
    terms: list[ex.Exact]
    stops: Array
    is_undefined: bool


def snell_envelope(
    chain: Chain,
    integrands: Sequence[tuple[Node, bool]],
    weights: Sequence[ex.Exact],
    values: Values,
    horizon: int,
    negligible: float,
    work: Work,
) -> Envelope:
    """The supremum over all stopping times from 1 to the horizon."""
    layers, chances = (
        _layers(chain, horizon, negligible, len(integrands), work),
        float_chances(chain),
    )
    factors, is_undefined, stops = np.array([float_ends(x) for x in weights]), False, []

    def with_gain(terms: Array) -> Array:
        """`terms[term, cell, end]`, after their weighted sum."""
        corners = terms[..., None] * factors[:, None, None, :]
        parts = np.stack([corners.min(axis=(2, 3)), corners.max(axis=(2, 3))], axis=-1)
        return np.concatenate([_sum(parts)[None], terms])

    ranges = [(0.0, 1.0) if e else float_ends(chain.range_of(x, values)) for x, e in integrands]
    anywhere = with_gain(np.array(ranges)[:, None])
    later, stopping = anywhere[:, :0], np.zeros(0, dtype=bool)
    for t in range(horizon, -1, -1):
        rows, columns = np.divmod(layers[t], chain.rows)[::-1]
        if t < horizon:
            moves = chain.moves[rows % len(chain.phases) if len(chain.sizes) else columns].T
            targets, following = layers[t] + moves[0] + chain.rows * moves[1], layers.pop()
            places = np.searchsorted(following, targets)
            places[(np.append(following, -1)[places] != targets) | (moves[2] == 1)] = len(following)
            known = np.concatenate([later, anywhere], axis=1)
            later = _sum(chances[:, None, None, None] * known[:, places].swapaxes(0, 1))
        if t == 0:
            break
        cells = np.stack([np.full(len(rows), t), rows, columns], axis=1)
        found = [values_on(chain, node, event, values, cells, work) for node, event in integrands]
        now = with_gain(np.array([ends for ends, _ in found]))
        is_undefined |= any(undefined for _, undefined in found)
        if t == horizon:
            later = now
            continue
        stopping = now[0, :, 0] >= later[0, :, 0]
        best = np.maximum(now[0], later[0])
        later = np.where(stopping[:, None], now, later)
        later[0] = best
        stops.append(cells[stopping & ~(np.roll(stopping, 1) & np.roll(stopping, -1))])
    best, *terms = (
        spans.hull(arb(low), arb(high)) if low <= high else ex.UNDEFINED
        for low, high in later[:, 0].tolist()
    )
    if best is ex.UNDEFINED:
        raise UndecidedError
    return Envelope(best, terms, np.concatenate([np.zeros((0, 3), int), *stops]), is_undefined)


def _layers(chain: Chain, horizon: int, negligible: float, terms: int, work: Work) -> list[Array]:
    """For each time, the cells as sorted numbers `row + column * chain.rows`."""
    if chain.rows * (horizon * chain.margin + len(chain.phases)) >= 2**62:
        raise UndecidedError
    distribution, layers = Distribution(chain, negligible), []
    for t in range(horizon + 1):
        distribution.advance(t, work)
        cells, _ = distribution.running()
        layers.append(np.sort(cells[:, 1] + cells[:, 2] * chain.rows))
        time = STEP_TIME + VALUE_TIME * len(cells) * len(chain.chances) * (terms + 1)
        work.take(time, time * (horizon - t))
    return layers


def _sum(parts: Array) -> Array:
    """An enclosure of the sum over the first axis, of products `parts[..., end]`."""
    error = np.abs(parts).sum(axis=0) * (2 * (len(parts) + 6) * UNIT) + UNDERFLOW
    return np.asarray(parts.sum(axis=0) + error * [-1, 1])
