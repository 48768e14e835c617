"""The supremum of the probability of a failure over the laws of one table, by branch and bound.

The probability jumps where the target passes an end of an interval, and is smooth in between. On a
segment of parameters it is at most that of missing some target of the segment. Splitting the
segments with the highest such bounds closes in on the jumps that matter, from their worse side.
With one free parameter that gives the supremum. With more, it gives it along many lines.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np

from martingauge.checks.claims.evaluators import Batch
from martingauge.checks.claims.procedures.binomial import simplified
from martingauge.checks.claims.procedures.calls import Function
from martingauge.checks.claims.procedures.families import Family, Rate, Spot
from martingauge.checks.claims.procedures.tables import CountTable, SequenceTable, Table
from martingauge.theory.language.floats import Array

#: To this the supremum is found, relatively. As much may be given up for short numbers.
PRECISION = 2e-8
ROUGH = 0.01  # the same, for a setting that is not the closest
SEGMENTS, PARTS, LINES = 48, 4, 12  # of a line at first; of a split; along each of several axes
NARROWEST = 1e-13  # segment, in the cube; floats blur the points of a narrower one
#: The squared Hellinger distance h between the samples' laws at a segment's ends. Up to this, the
#: probability of an event rises between them by a share of about h/2 at most. We allow 2h.
CLOSE_LAWS = 0.1
PLAIN = (0.5, 1, *(float(f"1e-{k}") for k in range(1, 13)))  # values that a witness prefers
GROWTH, MOST_SPLIT = 1.25, 10_000  # of the segments that are split in one round
MOST_ROUNDS, PASSES = 100, 4  # of splitting; of lines through the best point so far
#: Shares of the calls that are left, for a list of all sequences: it may take nearly all of them,
#: unless the function is costly. Then a few seconds of draws serve better.
LISTING, COSTLY_LISTING = 0.9, 0.07


def tabulated(
    function: Function, family: Family, batch: Batch, share: float, work: float = math.inf
) -> Table | None:
    """One table for the laws at all these points, within a share of the calls that are left.

    It is one of counts if the user vouches for that, or else of all sequences. Failing that, it is
    one of sorted samples, which `is_guide`. One more law may take so much `work` with it.
    """
    atoms, masses = [], []
    for arm in family.arms:
        if (values := arm.atoms(batch)) is None:
            return None
        possible = (own := arm.masses(values, batch)).max(axis=1) > 0
        atoms.append(values[possible])
        masses.append(own[possible])
    sizes, needs_order = family.sizes, not function.reads_counts and family.sizes[-1] > 1
    if needs_order and not function.is_random:
        listed = SequenceTable.of(function, atoms, sizes, share * LISTING * function.left)
        if listed and listed.fill(share * LISTING, share * COSTLY_LISTING):
            return listed
    share = min(share, COSTLY_LISTING) if needs_order or function.is_random else share
    if function.reads_order:
        return None
    table = CountTable.of(function, atoms, masses, sizes, share * function.left)
    if not table or table.work > work or not table.fill(share, share):
        return None
    return simplified(table)


class Surface:
    """The probability of a failure over a family's cube. `work` is the operations that are left."""

    def __init__(self, family: Family, table: Table, work: float = math.inf) -> None:
        self.family, self.table, self.work = family, table, work
        self.dimensions = len(family.start)
        self.best = np.full(self.dimensions + 1, -1.0)

    def masses(self, batch: Batch) -> list[Array]:
        zeros = np.zeros(len(next(iter(batch.values()))))
        each = zip(self.family.arms, self.table.atoms, strict=True)
        return [arm.masses(atoms, batch) + zeros for arm, atoms in each]

    def rate(self, spot: Spot, in_full: bool = False) -> Rate:
        """With its rounding error, which is that of the logarithm of n!, and the mass left out."""
        masses, target, n = self.masses(spot.batch), np.array([spot.target]), self.family.n
        value, dropped = (float(x[0]) for x in self.table.rates(masses, target, target))
        error = value * (1e-12 + 2e-15 * n * math.log(n + 1) * len(masses))
        found = Rate(spot, value, value - error, min(value + error + dropped, 1))
        if not in_full:
            return found
        by_look = self.table.by_look(masses, spot.target)
        example = self.table.example(masses, spot.target, by_look) if value else None
        return replace(found, by_look=by_look.tolist(), example=example)

    def nodes(self, t: Array, pins: Mapping[str, Any] | None = None) -> Array:
        """For each row: itself, its probability, its target and its masses; NaN off the domain."""
        batch, rows = self.family.at(t, pins)
        found = np.full((len(t), 2 + sum(map(len, self.table.atoms))), np.nan)
        if len(rows):
            masses, target = self.masses(batch), self.family.targets(batch)
            found[rows] = np.vstack(
                [self.table.rates(masses, target, target)[0], target, *masses]
            ).T
            self.work -= len(rows) * self.table.work
        return np.hstack([t, found])

    def _bounds(self, ends: Array) -> Array:
        """For segments, `ends[segment, 0 or 1]` being nodes."""
        d, splits = self.dimensions, np.cumsum([*map(len, self.table.atoms)])[:-1]
        rates, masses = ends[..., d], ends[..., d + 2 :]
        width = abs(ends[:, 0, :d] - ends[:, 1, :d]).max(axis=1)
        distance = self.family.n * (np.diff(np.sqrt(masses), axis=1) ** 2).sum(axis=(1, 2))
        bounds, is_close = np.ones(len(ends)), distance < CLOSE_LAWS
        low, high, bend = self._between(ends[is_close])
        low, high = low.repeat(2), high.repeat(2)
        own = np.split(masses[is_close].reshape(len(low), masses.shape[-1]).T, splits)
        most = np.add(*self.table.rates(own, low, high)).reshape(-1, 2).max(axis=1)
        most = (np.sqrt(most) + bend) ** 2
        self.work -= len(low) * self.table.work
        bounds[is_close] = np.minimum(most * (1 + 2 * (distance + width**2)[is_close]), 1)
        return np.where(np.isnan(rates).all(axis=1) | (width < NARROWEST), 0, bounds)

    def _between(self, ends: Array) -> tuple[Array, Array, Array]:
        """Each segment's least and greatest target, and how far its laws bend away from a line.

        Both may turn back inside it, as |p − 0.3| does. Between evenly spaced points they then
        overshoot by less than their second differences. The bend is a Hellinger distance.
        """
        d, family = self.dimensions, self.family
        t = np.linspace(ends[:, 0, :d], ends[:, 1, :d], PARTS + 1, axis=1)
        found = np.full((len(ends) * (PARTS + 1), ends.shape[-1] - d - 1), np.nan)
        batch, rows = family.at(t.reshape(-1, d))
        if len(rows):
            found[rows] = np.vstack([family.targets(batch), *map(np.sqrt, self.masses(batch))]).T
        found = found.reshape(len(ends), PARTS + 1, found.shape[-1])
        second = np.nan_to_num(abs(np.diff(found, 2, axis=1)), posinf=0)
        targets, beyond = found[..., 0], second[..., 0].max(axis=1)
        bend = np.sqrt(family.n * (second[..., 1:] ** 2).sum(axis=2).max(axis=1))
        return np.nanmin(targets, axis=1) - beyond, np.nanmax(targets, axis=1) + beyond, bend

    def _split(self, first: Array, last: Array, parts: int) -> Array:
        """The segments between these rows. The highest of their nodes may become the `best`."""
        d = self.dimensions
        t = np.linspace(first, last, parts + 1, axis=1)
        nodes = self.nodes(t.reshape(-1, d))
        top = nodes[np.nan_to_num(nodes[:, d], nan=-1).argmax(), : d + 1]
        self.best = top if top[d] > self.best[d] else self.best
        nodes = nodes.reshape(*t.shape[:2], -1)
        return np.stack([nodes[:, :-1], nodes[:, 1:]], axis=2).reshape(-1, 2, nodes.shape[-1])

    def _along(self, through: Array, directions: Array, known: float) -> float:
        """Search the line through each row in its direction. Gives the highest bound left open."""
        faces = np.sort([-through / directions, (1 - through) / directions], axis=0)
        ends = np.where(directions != 0, faces, np.nan)
        steps = np.array([np.nanmax(ends[0], axis=1), np.nanmin(ends[1], axis=1)])
        (first, last), d = np.clip(through + steps[..., None] * directions, 0, 1), self.dimensions
        t, bounds = np.empty((0, 2, d)), np.empty(0)
        for turn in range(MOST_ROUNDS):
            ends = self._split(first, last, PARTS if turn else SEGMENTS)
            t, bounds = np.vstack([t, ends[..., :d]]), np.append(bounds, self._bounds(ends))
            best = max(self.best[d], 0)
            enough = max(best * (1 + PRECISION) + 1e-12, min(known, best * (1 + ROUGH)))
            order = np.argsort(-bounds, kind="stable")[: np.count_nonzero(bounds > enough)]
            count = int(
                min(32 * GROWTH**turn, MOST_SPLIT, self.work / self.table.work / (3 * PARTS))
            )
            if not len(order) or count < 1:
                return float(bounds[order].max(initial=0))
            first, last = t[order[:count]].swapaxes(0, 1)
            t, bounds, left = t[order[count:]], bounds[order[count:]], bounds.max()
        return float(left)

    def worst(self, setting: Array, known: float) -> tuple[Spot | None, float, float]:
        """The worst case of one setting, if it has any, where `known` is the worst of the others.

        With it come the highest bound on a segment that was left open, and the last pass's gain.
        """
        family, free, d = self.family, [*self.family.free], self.dimensions
        self.best, left, gain = np.append(setting, -1), 0.0, 0.0
        axes = family.directions
        if len(free) == 1:
            left = self._along(setting[None], axes, known)
        elif free:
            rows = family.spread(LINES, setting[None])
            left = self._along(rows.repeat(len(axes), 0), np.tile(axes, (len(rows), 1)), known)
            for turn in range(PASSES):
                before, rng = self.best[d], np.random.default_rng(turn)
                rows = family.around(self.best[:d], 0.03 / 3**turn, 3 * len(axes), rng)
                rows[: len(axes)] = self.best[:d]
                left = max(left, self._along(rows, np.tile(axes, (3, 1)), known))
                gain = self.best[d] - before
        batch, rows = family.at(self.best[None, :d])
        if not len(rows):
            return None, 0.0, 0.0
        spot = Spot(family, self.best[:d], {name: float(x[0]) for name, x in batch.items()})
        return self._shortened(spot) if free else spot, left, gain

    def _shortened(self, spot: Spot) -> Spot:
        """With the shortest decimals that keep its probability, and its side of the level."""
        family, rate, level = self.family, self.best[-1], self.family.claim.level
        least = rate - min(PRECISION * rate, (rate - level) / 10 if rate > level else 1)
        real = [x.name for k in family.free if (x := family.space.axes[k]).is_real]
        for name in real:
            ways = (Context(k, x) for k in range(1, 17) for x in (ROUND_FLOOR, ROUND_CEILING))
            values = np.array(
                [*PLAIN, *(float(x.create_decimal(repr(spot.point[name]))) for x in ways)]
            )
            pins = {**{key: spot.point[key] for key in real}, name: values}
            rates = self.nodes(np.tile(spot.t, (len(values), 1)), pins)[:, self.dimensions]
            for value in values[rates >= least][:1]:
                batch, _ = family.at(spot.t[None], {**pins, name: value})
                spot = spot._replace(point={key: float(x[0]) for key, x in batch.items()})
        return spot
