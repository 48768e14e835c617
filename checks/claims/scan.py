"""Both sides of a claim at many points, as one method estimates them, and their scores.

A search for the largest tightness is drawn to corners where both sides tend to 1 and nothing is
learnt. So there are two more *views*: the tightness where a bound on a chance is at most 0.1, and
the ratio of the two sides' logarithms, which leads to a wrong exponent far out in a tail.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np

from martingauge.checks.claims.domain import describe
from martingauge.checks.claims.gauge import HUGE, TINY, Gauge, ratio
from martingauge.checks.claims.methods.base import Method
from martingauge.checks.claims.numbers import Batch, Point
from martingauge.theory.errors import InputError
from martingauge.theory.language import exact as ex
from martingauge.theory.language import names
from martingauge.theory.language.floats import Array
from martingauge.theory.language.printing import text
from martingauge.theory.language.tree import number

VIEWS = WHOLE, IN_THE_TAIL, IN_LOGS = range(3)
TAIL = 0.1
ODDITY = 1e-4  # taken off a score for each power of ten, so that a tie goes to plain numbers


@dataclass(frozen=True, eq=False)
class Trial:
    """One point. `promise` ranks suspects by how easy their violation is to confirm."""

    method: Method
    t: Array
    point: Point
    terms: Array
    small: float
    big: float
    error: float
    scores: tuple[float, ...]
    suspect: bool
    promise: float

    @property
    def n(self) -> int:
        return int(self.point["n"])


@dataclass(frozen=True, eq=False)
class Scan:
    """Arrays whose last axis runs over the points. An `unclear` point could not be decided."""

    method: Method
    t: Array
    batch: Batch
    terms: Array
    small: Array
    big: Array
    error: Array
    scores: Array
    suspect: Array
    unclear: Array

    @property
    def promise(self) -> Array:
        with np.errstate(all="ignore"):
            excess = np.clip(
                np.nan_to_num(self.method.gauge.tightness(self.small, self.big) - 1), 0, 1
            )
            rare = self.method.costly and self.method.gauge.probability
            return np.asarray(excess * (np.clip(self.small, 1e-4, 1) ** 0.5 if rare else 1))

    def trial(self, row: int) -> Trial:
        return Trial(
            self.method,
            self.t[row],
            {name: float(values[row]) for name, values in self.batch.items()},
            self.terms[:, row],
            *(float(x[row]) for x in (self.small, self.big, self.error)),
            tuple(self.scores[:, row].tolist()),
            bool(self.suspect[row]),
            float(self.promise[row]),
        )

    def joined(self, other: Scan, axis: int) -> Scan:
        """Both scans' points, in order along one axis."""
        t = np.concatenate([self.t, other.t])
        order = np.argsort(t[:, axis], kind="stable")

        def join(a: Array, b: Array) -> Array:
            return np.concatenate([a, b], axis=-1)[..., order]

        batch = {name: join(values, other.batch[name]) for name, values in self.batch.items()}
        rest = (join(getattr(self, f.name), getattr(other, f.name)) for f in fields(self)[3:])
        return Scan(self.method, t[order], batch, *rest)

    def hopes(self, gauge: Gauge) -> Array:
        """For each interval between neighbours, the scores if its ends' worst halves met."""
        small = np.fmax(self.small[1:] - self.error[1:], self.small[:-1] - self.error[:-1])
        big = np.fmin(self.big[1:], self.big[:-1])
        return _scores(gauge, small, np.where(abs(big) < TINY, TINY, big))


def _scores(gauge: Gauge, small: Array, big: Array) -> Array:
    with np.errstate(all="ignore"):
        first = gauge.tightness(small, big)
        first = np.where(np.isnan(first) & (small == big), 0.0, first)
        gap = 1 + (small - big) / (1 + abs(small) + abs(big))
        logs = np.where((small > 0) & (big > 0), ratio(np.log(small), np.log(big)), gap)
        logs = np.where(abs(big - 1) < 1e-6, np.nan, logs)
        if gauge.probability:
            logs = np.where((small > 0) & (big <= TAIL), logs, np.nan)
        scores = np.array([first, np.where(gauge.probability & (big <= TAIL), first, np.nan), logs])
    return np.where(np.isnan(scores), -np.inf, np.minimum(scores, HUGE))


def evaluate(method: Method, t: Array, pins: Mapping[str, float | Array]) -> tuple[Scan, float]:
    """The scan of these coordinates, and its cost."""
    gauge = method.gauge
    batch, inside = method.domain.points(t, pins)
    inside &= (method.shortest <= batch["n"]) & (batch["n"] <= method.longest)
    terms, errors = np.full((2, len(gauge.slots), len(t)), np.nan)
    open_ended, cost = np.zeros(terms.shape, dtype=bool), 350.0 + 40 * len(batch)
    groups: dict[tuple[float, ...], list[int]] = {}
    shared = sorted(method.process_names)
    for row, key in zip(
        np.flatnonzero(inside),
        zip(*(batch[k][inside].tolist() for k in shared), strict=True),
        strict=True,
    ):
        groups.setdefault(key, []).append(row)
    for key, rows in groups.items():
        part, gauge.undefined_mean = {name: values[rows] for name, values in batch.items()}, None
        with np.errstate(all="ignore"):
            found = method.estimate(dict(zip(shared, key, strict=True)), part, len(rows))
        if found is None:
            continue
        if (
            gauge.undefined_mean is not None
            and method.on_real_paths
            and np.isnan(found.terms).any()
        ):
            where = describe(
                {
                    name: number(float(f"{x:.6g}"))
                    for name, x in sorted(gauge.undefined_mean.items())
                }
            )
            raise InputError(
                f"claim: what E(…) averages is undefined on some paths, as at {where}."
            )
        terms[:, rows], errors[:, rows], open_ended[:, rows] = (
            found.terms,
            found.errors,
            found.open_ended,
        )
        cost += found.cost + method.setup_cost
        method.setup_cost = 0.0
    known = np.isfinite(terms).all(axis=0)
    small, big = (np.where(known, side, np.nan) for side in gauge.sides(batch, terms))
    with np.errstate(all="ignore"):
        weights = gauge.weights(batch, terms)
        error = (abs(weights) * errors).sum(axis=0) + (1e-13 + method.numbers.tolerance) * abs(big)
        sizes = [abs(np.log10(abs(x) + (x == 0))) for name, x in batch.items() if name != "n"]
        oddity = np.minimum(np.nan_to_num(np.max(sizes, axis=0)), 30) if sizes else np.zeros(len(t))
        doubtful = np.flatnonzero(known & ~(small - error <= big) & ~(big == np.inf))
        for row in doubtful[np.argsort(oddity[doubtful])]:
            small[row], big[row] = _precise(method, batch, terms, int(row))
            cost += 100
        # Where floats ran out, or a term that helps the claim may be larger, nothing is known.
        error = np.where(np.isfinite(error), error, 0.0)
        faint = (abs(small) < TINY) & (abs(big) < TINY) & (gauge.big != number(0))
        faint |= abs(big - 1) < 1e-9 * gauge.base
        helps = (open_ended & (weights * terms < 0)).any(axis=0)
        suspect = (small - error > big) & ~helps & ~faint
        unclear = (
            known
            & ~suspect
            & (open_ended.any(axis=0) | faint | np.isnan(small + big))
            & ~(big > HUGE)
        )
        scores = _scores(
            gauge, small - (1e-12 * abs(big) if method.name == "numeric" else error), big
        )
        scores *= 1 - ODDITY * np.sign(scores) * oddity
        scores[:, unclear | (big > HUGE) & open_ended.any(axis=0)] = -np.inf
    return Scan(method, t, batch, terms, small, big, error, scores, suspect, unclear), cost


def _precise(method: Method, batch: Batch, terms: Array, row: int) -> tuple[float, float]:
    """The sides in ball arithmetic, since 1 - Phi(9) is 0 in floats."""
    gauge = method.gauge
    point = {p.name: number(float(batch[p.name][row])) for p in method.problem.parameters}
    filled = [ex.rational(number(float(term)).value) for term in terms[:, row]]
    sides = gauge.exact_sides(method.numbers.values(point), filled)
    for label, side, node in (
        ("left", sides.left, gauge.problem.left),
        ("right", sides.right, gauge.problem.right),
    ):
        if side is ex.UNDEFINED and (
            not names(getattr(gauge, label)) & set(gauge.slots)
            or (method.name == "exact" and terms[:, row].all())
        ):
            raise InputError(
                f"claim: the {label} side, {text(node)}, is undefined at {describe(point)}. "
                "Narrow the range under [for], or add a `where`."
            )
    return ex.to_float(sides.small), ex.to_float(sides.big)
