"""The cases of a claim: each arm's law as a formula, over a cube of parameters.

A class of laws is searched through the engine's members of it, with two and three atoms, whose own
parameters are further axes of the cube.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.policies.members import member_policies
from martingauge.checks.claims.policies.policy import LawPolicy
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.procedures.data import Arm, NamedLaw
from martingauge.checks.claims.space import SearchSpace, quasi_random
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array
from martingauge.theory.process import HORIZON, Draw, Process
from martingauge.theory.process.extent import typical_of

DIGITS = 4  # of a parameter at a point that is tried on its own, so that its case reads well


@dataclass(frozen=True, eq=False)
class Family:
    """Laws for the arms at the sample size n. A row `t` of coordinates in the cube is one case.

    The `free` axes are searched, and the others stay at `start` or go through their lists. Cases
    in which an arm has a variance over `widest` are left out.
    """

    claim: ProcedureClaim
    arms: tuple[Arm, ...]
    space: SearchSpace
    start: Array
    free: tuple[int, ...]
    n: int = 1
    widest: float = math.inf

    @cached_property
    def sizes(self) -> Sequence[int]:
        return self.claim.sizes(self.n)

    def at(self, t: Array, pins: Mapping[str, Any] | None = None) -> tuple[Batch, Array]:
        """The numbers of the rows that are cases of the claim, after their parameters."""
        batch, inside = self.space.points(t, {**(pins or {}), HORIZON: self.n})
        rows = np.flatnonzero(inside & (batch[HORIZON] == self.n))
        for arm in self.arms:
            if len(rows):
                usable = arm.usable({name: x[rows] for name, x in batch.items()}, self.widest)
                rows = rows[np.broadcast_to(usable, rows.shape)]
        return {name: x[rows] for name, x in batch.items()}, rows

    def targets(self, batch: Batch | Point) -> Array:
        found = self.space.evaluators(self.claim.estimand, batch) + 0.0 * np.ravel(batch[HORIZON])
        for row in np.flatnonzero(np.isnan(found))[:1]:
            stated = (x.name for x in self.claim.model.domain.parameters if not x.implied)
            place = ", ".join(f"{name} = {np.ravel(batch[name])[row]:g}" for name in stated)
            raise InputError(f"target: it is undefined at {place}. Narrow the ranges.")
        return np.asarray(found)

    @cached_property
    def settings(self) -> Array:
        """A row for each combination of listed values."""
        options = (
            (np.arange(len(x.values)) + 0.5) / len(x.values)
            if x.values and x.name != HORIZON
            else [t]
            for x, t in zip(self.space.axes, self.start, strict=True)
        )
        return np.array([*product(*options)])

    def spread(self, count: int, settings: Array | None = None) -> Array:
        """For each setting, its start and about `count` rows more, with the ends of the ranges."""
        settings, free = self.settings if settings is None else settings, [*self.free]
        if not free:
            return settings
        corners = np.array([*product((0.0, 1.0), repeat=min(len(free), 3))])
        own = np.linspace(0, 1, count + 1)[:, None]
        if len(free) > 1:
            corners = corners[:, np.arange(len(free)) % corners.shape[1]]
            own = np.vstack([corners, quasi_random(np.arange(1, count), len(free))])
        rows = np.repeat(settings[:, None], len(own) + 1, axis=1)
        rows[:, 1:, free] = own
        return np.asarray(rows.reshape(-1, len(self.start)))

    @cached_property
    def directions(self) -> Array:
        """The free axes, and the diagonals of neighbours, where p <= q has its edge."""
        axes = np.eye(len(self.start))[[*self.free]]
        return np.vstack([axes, axes[1:] + axes[:-1], axes[1:] - axes[:-1]])

    def mirrored(self, count: int, setting: Array) -> Array:
        """Rows in which two neighbouring axes move alike, as the atoms of a symmetric law do."""
        rows = np.tile(setting, (len(self.free) - 1, count, 1))
        for own, pair in zip(rows, pairwise(self.free), strict=True):
            own[:, pair] = np.linspace(0, 1, count)[:, None]
        return np.asarray(rows.reshape(-1, len(setting)))

    def around(self, t: Array, radius: float, count: int, rng: np.random.Generator) -> Array:
        """Rows near the rows of `t`. Each moves some of the free axes, so it can stay on a face."""
        rows, shape = np.resize(t, (count, len(self.start))), (count, len(self.free))
        moves = rng.random(shape)
        moved = (moves < 0.5) | (moves == moves.min(axis=1, keepdims=True))
        rows[:, [*self.free]] += radius * rng.normal(size=shape) * moved
        return np.asarray(np.clip(rows, 0, 1))

    def spots(self, t: Array) -> list[Spot]:
        """The distinct cases at these rows, with short decimals where those are cases too."""
        batch, rows = self.at(t)
        real = (x.name for x in self.space.axes if x.is_real)
        pins = {name: np.array([float(f"{x:.{DIGITS}g}") for x in batch[name]]) for name in real}
        short, kept = self.at(t[rows], pins)
        for name, values in batch.items():
            values[kept] = short[name]
        points = zip(*(x.tolist() for x in batch.values()), strict=True)
        found = dict(zip(points, t[rows], strict=True))
        return [Spot(self, row, dict(zip(batch, x, strict=True))) for x, row in found.items()]


class Spot(NamedTuple):
    """One case: a family's parameters, and about where they lie in its cube."""

    family: Family
    t: Array
    point: Point

    @property
    def batch(self) -> Batch:
        return {name: np.array([x]) for name, x in self.point.items()}

    @property
    def target(self) -> float:
        return float(self.family.targets(self.point)[0])


@dataclass(frozen=True)
class Rate:
    """The probability of a failure in one case, between two limits. It is exact if `draws` is 0.

    `by_look` is the probability up to each look. `example` has the arguments of a call that fails,
    and its result.
    """

    spot: Spot
    value: float
    low: float
    high: float
    draws: int = 0
    by_look: Sequence[float] = ()
    example: tuple[Sequence[Array], Array] | None = None


def families(claim: ProcedureClaim, space: SearchSpace) -> Iterator[Family]:
    """With a class, first the law on its extreme values, and then its other members."""
    arms, typical = claim.model.arms, typical_of(space.sample())
    members = [
        member_policies(arm, Process(step=(arm,)), typical)
        if isinstance(arm, Draw)
        else [LawPolicy()]
        for arm in arms
    ]
    ways = (
        [*product(*members)]
        if len(arms) <= 2
        else [tuple(own[k % len(own)] for own in members) for k in range(max(map(len, members)))]
    )
    for piece, (place, way) in product(space.pieces, enumerate(ways)):
        own = [x for policy in way for x in policy.parameters]
        laws = tuple(
            NamedLaw.member(policy, arm) if isinstance(arm, Draw) else arm
            for arm, policy in zip(arms, way, strict=True)
        )
        wider = piece.extended([x.parameter for x in own])
        start = np.array([0.5] * len(piece.axes) + [x.start for x in own])
        free = tuple(k for k, x in enumerate(wider.axes) if x.interval and x.name != HORIZON)
        family = Family(claim, laws, wider, start, free)
        if own and place == 0:
            yield replace(family, free=tuple(k for k in free if k < len(piece.axes)))
        yield family
