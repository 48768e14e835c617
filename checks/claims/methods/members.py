"""The laws to try for a class of noise: few atoms, named members, and a fresh choice at each step.

A member has *knobs*: further parameters, such as the place of an atom, that the search turns just
as it does the claim's own. A knob's name has a space, so that no user's name can clash with it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np

from martingauge.checks.claims.numbers import ExactPoint
from martingauge.checks.claims.problem import Interval, Parameter
from martingauge.theory.classes import NoiseClass
from martingauge.theory.language import Apply, Name, Node, substitute
from martingauge.theory.language.floats import evaluate
from martingauge.theory.language.tree import number
from martingauge.theory.laws import Law, formula

Noise = Law | NoiseClass
Either = TypeVar("Either", bound=Noise)
ZERO, ONE = number(0), number(1)
A, B, CHANCE, SHARE, DIGITS = (Name(f"law {x}") for x in ("a", "b", "chance", "share", "digits"))
MARGIN = 1e-4  # left inside a class's edge, so that ball arithmetic can confirm membership
TWO_ATOMS = ("a", "b"), ("b/(b - a)", "-a/(b - a)")
THREE_ATOMS = ("a", "0", "b"), ("q*b/(b - a)", "1 - q", "-q*a/(b - a)")
SKEWED = ("-q*a", "(1 - q)*a"), ("1 - q", "q")


@dataclass(frozen=True)
class Knob:
    """`start` is the coordinate at which the search tries it first, or leaves it."""

    parameter: Parameter
    start: float = 0.5
    searched: bool = True


@dataclass(frozen=True)
class Member:
    """`laws` gives the laws to choose from at each step; most members have just one.

    `atoms` is their number, or 0 for a law of the `family` named. A `principal` member is also
    tried with the costly methods.
    """

    laws: Callable[[ExactPoint], tuple[Law, ...]]
    knobs: tuple[Knob, ...] = ()
    atoms: int = 0
    family: str = "discrete"
    symmetric: bool = False
    principal: bool = False
    adaptive: bool = False
    longest: float = math.inf


def at(noise: Either, point: ExactPoint) -> Either:
    return replace(noise, args=tuple(substitute(arg, point) for arg in noise.args))


def finite_law(shape: tuple[tuple[str, ...], ...], **values: Node) -> Law:
    lists = (Apply("list", tuple(substitute(formula(x), values) for x in part)) for part in shape)
    return Law("discrete", tuple(lists))


def members(noise: Noise, center: ExactPoint) -> list[Member]:
    """`center` is a point of the domain, which shows which ends of a class are infinite."""
    if isinstance(noise, Law):
        symmetric, laws = noise.family.symmetric, partial(_template, noise)
        return [Member(laws, (), len(noise.atoms), noise.name, symmetric, principal=True)]
    typical = at(noise, center)
    found = list(_bounded(noise, typical) if noise.name == "bounded" else _scaled(noise))
    for family in ("normal", "laplace", "uniform"):
        if _largest_named(typical, family):
            laws = partial(_named, noise, family)
            found.append(Member(laws, _size_knobs(), 0, family, True, family == "normal"))
    if not noise.iid:
        for rungs, longest in ((6, 3), (2, math.inf)):
            menu = partial(_menu, noise, rungs)
            found.append(Member(menu, (), 3, symmetric=True, adaptive=True, longest=longest))
    return found


def _template(law: Law, point: ExactPoint) -> tuple[Law, ...]:
    return (at(law, point),)


def _bounded(noise: NoiseClass, typical: NoiseClass) -> Iterator[Member]:
    def knob(name: Name, source: str) -> Knob:
        """From 0, which is left out, to an end at which the search starts if it is finite."""
        end = noise.formula(source, a=A, b=B)
        finite = np.isfinite(evaluate(typical.formula(source, a=number(-1), b=ONE), {}))
        interval = Interval(end, ZERO, False, True) if name is A else Interval(ZERO, end, True)
        return Knob(Parameter(name.name, interval=interval), float(name is B) if finite else 0.5)

    def member(knobs: tuple[Knob, ...], law: Law, principal: bool = False) -> Member:
        laws = partial(_template, law)
        return Member(laws, knobs, len(law.atoms), "discrete", noise.symmetric, principal)

    mirror = Apply("neg", (B,)) if noise.symmetric else A
    two, three = (finite_law(shape, a=mirror, b=B, q=CHANCE) for shape in (TWO_ATOMS, THREE_ATOMS))
    most = noise.formula("min(1, -variance/(a*b))", a=mirror, b=B)
    limited = np.isfinite(typical.value("variance"))
    chance = Knob(
        Parameter(CHANCE.name, interval=Interval(ZERO, most, True)), 1 if limited else 0.5
    )
    if noise.symmetric:
        yield member((knob(B, "min(hi, -lo, sqrt(variance))"),), two, principal=True)
        yield member((knob(B, "min(hi, -lo)"), chance), three)
        return
    yield member((knob(B, "hi"), knob(A, "max(lo, -variance/b)")), two, principal=True)
    if limited:
        yield member((knob(A, "lo"), knob(B, "min(hi, -variance/a)")), two)
    yield member((knob(A, "lo"), knob(B, "hi"), chance), three)


def _size_knobs() -> tuple[Knob, ...]:
    share = Parameter(SHARE.name, interval=Interval(ZERO, ONE, low_open=True))
    return Knob(share, 1.0), Knob(
        Parameter(DIGITS.name, tuple(map(number, (1, 2, 3, 4, 6)))), 1.0, searched=False
    )


def _scaled(noise: NoiseClass) -> Iterator[Member]:
    """Members of a given shape, each as a share of its largest multiple in the class."""
    chance = Knob(Parameter(CHANCE.name, interval=Interval(ZERO, ONE, True, True)), 0.35)
    yield Member(
        partial(_sized, noise, TWO_ATOMS), _size_knobs(), 2, symmetric=True, principal=True
    )
    if not noise.symmetric:
        yield Member(partial(_sized, noise, SKEWED), (chance, *_size_knobs()), 2)
    yield Member(partial(_sized, noise, THREE_ATOMS), (chance, *_size_knobs()), 3, symmetric=True)


def rounded_down(size: float, digits: int = 6) -> Node:
    """A size that is round to begin with is kept as it is."""
    short = float(f"{size:.4g}")
    size = short if abs(short - size) < 1e-11 * size else size * (1 - MARGIN)
    return number(Fraction(Context(digits, ROUND_FLOOR).create_decimal(repr(size))))


def _size(largest: float, point: ExactPoint) -> Node:
    share, digits = (float(evaluate(point[knob.name], {})) for knob in (SHARE, DIGITS))
    return rounded_down(share * (largest if math.isfinite(largest) else 1.0), int(digits))


def _shaped(shape: tuple[tuple[str, ...], ...], size: Node, chance: Node) -> Law:
    return finite_law(shape, a=size if shape is SKEWED else Apply("neg", (size,)), b=size, q=chance)


@lru_cache(maxsize=4096)
def _largest(noise: NoiseClass, law: Law) -> float:
    return noise.largest(*law.atom_arrays())


def _sized(
    noise: NoiseClass, shape: tuple[tuple[str, ...], ...], point: ExactPoint
) -> tuple[Law, ...]:
    chance = point.get(CHANCE.name, ONE)
    largest = _largest(at(noise, point), _shaped(shape, ONE, chance))
    return (_shaped(shape, _size(largest, point), chance),) if largest else ()


@lru_cache(maxsize=1024)
def _largest_named(noise: NoiseClass, family: str) -> float:
    condition = noise.named_condition(family, Name("x"))
    sizes = np.geomspace(1e-30, 1e30, 401)
    for _ in range(7):
        fits = 0 if condition is None else int(np.sum(evaluate(condition, {"x": sizes}) == 1))
        if fits in (0, len(sizes)):
            return math.inf if fits else 0.0
        sizes = np.linspace(sizes[fits - 1], sizes[fits], 41)
    return float(sizes[0])


def _named(noise: NoiseClass, family: str, point: ExactPoint) -> tuple[Law, ...]:
    largest = _largest_named(at(noise, point), family)
    return (Law(family, (_size(largest, point),)),) if largest else ()


def _menu(noise: NoiseClass, rungs: int, point: ExactPoint) -> tuple[Law, ...]:
    return _class_menu(at(noise, point), rungs)


@lru_cache(maxsize=256)
def _class_menu(noise: NoiseClass, rungs: int) -> tuple[Law, ...]:
    """The extreme members whose atoms lie on a small lattice, and the law that stays put."""
    if noise.name == "bounded":
        ends = [noise.formula(end) for end in ("-lo", "hi")]
        room = [noise.value(end) for end in ("-lo", "hi", "2*sqrt(variance)")]
        finite = [size for size in room if math.isfinite(size)]
        spare = rounded_down(2 * max(finite) if finite else 1.0, 2)
        low, high = (e if math.isfinite(r) else spare for e, r in zip(ends, room, strict=False))
        low, high = (Apply("min", (low, high)),) * 2 if noise.symmetric else (low, high)
        sizes = range(1, rungs + 1)
    else:
        low = high = rounded_down(_largest(noise, _shaped(TWO_ATOMS, ONE, ONE)))
        sizes = range(1, 2 * rungs + 1)
    laws = [finite_law((("0",), ("1",)))]
    if not float(evaluate(low, {})) * float(evaluate(high, {})):
        return tuple(laws)
    for i in sizes:
        for j in (i,) if noise.symmetric else sizes:
            a = Apply("*", (number(Fraction(-i, rungs)), low))
            b = Apply("*", (number(Fraction(j, rungs)), high))
            law = finite_law(TWO_ATOMS, a=a, b=b)
            if (i == j == rungs and noise.name != "bounded") or _fits(noise, law):
                laws.append(law)
            elif noise.name == "bounded":
                chance = noise.formula("min(1, -variance/(a*b))", a=a, b=b)
                laws.append(finite_law(THREE_ATOMS, a=a, b=b, q=chance))
    return tuple(laws)


def _fits(noise: NoiseClass, law: Law) -> bool:
    return _largest(noise, law) >= (1 if noise.name == "bounded" else 1 + MARGIN)
