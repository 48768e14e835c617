"""The laws to try for a draw from a class: few atoms and named members, the same at each step.

A mean that is linear in the law is largest at an extreme point of the class, and an extreme point
under k moment constraints has at most k + 1 atoms. So laws of two and three atoms come first.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context
from fractions import Fraction
from functools import lru_cache, partial

import numpy as np

from martingauge.checks.claims.policies.policy import LawPolicy, PolicyParameter
from martingauge.theory.classes import Bounded, LawClass
from martingauge.theory.language import Apply, Name, Node, substitute
from martingauge.theory.language.domain import ExactPoint, Interval, Parameter
from martingauge.theory.language.floats import evaluate
from martingauge.theory.language.tree import number
from martingauge.theory.laws import Law, formula

ZERO, ONE = number(0), number(1)
#: Shapes of centred laws: their atoms, and the probabilities of those.
Shape = tuple[tuple[str, ...], tuple[str, ...]]
TWO_ATOMS: Shape = ("a", "b"), ("b/(b - a)", "-a/(b - a)")
THREE_ATOMS: Shape = ("a", "0", "b"), ("q*b/(b - a)", "1 - q", "-q*a/(b - a)")
#: Three atoms anywhere, with the variance u.
ANY_THREE_ATOMS: Shape = (
    ("a", "c", "b"),
    tuple(f"(u + {y}*{z})/(({x} - {y})*({x} - {z}))" for x, y, z in ("acb", "cab", "bac")),
)
SKEWED: Shape = ("-q*a", "(1 - q)*a"), ("1 - q", "q")
#: To how many digits a law's size may be rounded. The search uses the last, and a witness the first
#: that will do.
DIGITS = (1, 2, 3, 4, 6)


def law_policies(draw: str, laws: Law | LawClass, centre: ExactPoint) -> list[LawPolicy]:
    """`centre` is a point of the domain, which shows which ends of a class are infinite."""
    if isinstance(laws, Law):
        own, symmetric = partial(_template, laws), laws.family.symmetric
        return [LawPolicy(own, (), len(laws.atoms), laws.name, symmetric, True, template=laws)]
    members, typical = _Members(laws, draw), laws.substituted(centre)
    found = list(
        members.with_free_atoms(typical) if isinstance(laws, Bounded) else members.scaled()
    )
    for family in ("normal", "laplace", "uniform"):
        if _largest_continuous(typical, family):
            own = partial(members.continuous, family)
            found.append(LawPolicy(own, members.size, 0, family, True, family == "normal"))
    return found


def _template(law: Law, point: ExactPoint) -> tuple[Law, ...]:
    return (law.substituted(point),)


def _finite_law(shape: Shape, **values: Node) -> Law:
    lists = (Apply("list", tuple(substitute(formula(x), values) for x in part)) for part in shape)
    return Law("discrete", tuple(lists))


@dataclass(frozen=True)
class _Members:
    """Parametric families of members of a class. Their parameters are named after the draw."""

    laws: LawClass
    draw: str

    def name(self, parameter: str) -> Name:
        return Name(f"{parameter} of {self.draw}")

    def parameter(self, name: str, interval: Interval, start: float) -> PolicyParameter:
        return PolicyParameter(Parameter(self.name(name).name, interval=interval), start)

    def with_free_atoms(self, typical: LawClass) -> Iterator[LawPolicy]:
        """For a class that limits the atoms and the variance: the atoms a < 0 < b move freely."""
        laws, (a, b, mass) = self.laws, map(self.name, ("a", "b", "mass"))

        def atom(name: str, source: str) -> PolicyParameter:
            """From 0, which is left out, to an end at which the search starts if it is finite."""
            end = laws.formula(source, a=a, b=b)
            finite = np.isfinite(evaluate(typical.formula(source, a=number(-1), b=ONE), {}))
            interval = (
                Interval(end, ZERO, False, True) if name == "a" else Interval(ZERO, end, True)
            )
            return self.parameter(name, interval, float(name == "b") if finite else 0.5)

        def policy(law: Law, *parameters: PolicyParameter, priority: bool = False) -> LawPolicy:
            own = partial(_template, law)
            atoms, symmetric = len(law.atoms), laws.symmetric
            return LawPolicy(own, parameters, atoms, "discrete", symmetric, priority, template=law)

        low = Apply("neg", (b,)) if laws.symmetric else a
        two, three = (_finite_law(shape, a=low, b=b, q=mass) for shape in (TWO_ATOMS, THREE_ATOMS))
        most = laws.formula("min(1, -variance/(a*b))", a=low, b=b)
        capped = np.isfinite(typical.value("variance"))
        outer_mass = self.parameter("mass", Interval(ZERO, most, True), 1 if capped else 0.5)
        if laws.symmetric:
            yield policy(two, atom("b", "min(hi, -lo, sqrt(variance))"), priority=True)
            yield policy(three, atom("b", "min(hi, -lo)"), outer_mass)
            return
        yield policy(two, atom("b", "hi"), atom("a", "max(lo, -variance/b)"), priority=True)
        if capped:
            yield policy(two, atom("a", "lo"), atom("b", "min(hi, -variance/a)"))
        yield policy(three, atom("a", "lo"), atom("b", "hi"), outer_mass)
        if laws.iid:  # no backend optimises such a law, and a middle atom may land on a threshold
            c, u = self.name("c"), self.name("variance")
            least = laws.formula("max(-a*c, -b*c)", a=a, b=b, c=c)
            variances = Interval(least, laws.formula("min(variance, -a*b)", a=a, b=b))
            yield policy(
                _finite_law(ANY_THREE_ATOMS, a=a, b=b, c=c, u=u),
                atom("a", "lo"),
                atom("b", "hi"),
                self.parameter("c", Interval(a, b, True, True), 0.5),
                self.parameter("variance", variances, 1 if capped else 0.5),
            )

    @property
    def size(self) -> tuple[PolicyParameter, ...]:
        """A law's size as a share of the largest in the class, and its number of digits."""
        digits = Parameter(self.name("digits").name, tuple(map(number, DIGITS)))
        share = self.parameter("share", Interval(ZERO, ONE, low_open=True), 1.0)
        return share, PolicyParameter(digits, 1.0, searched=False)

    def scaled(self) -> Iterator[LawPolicy]:
        """For any class: laws of a given shape, scaled to lie in it."""
        shaped = (self.parameter("mass", Interval(ZERO, ONE, True, True), 0.35), *self.size)
        yield LawPolicy(
            partial(self.finite, TWO_ATOMS), self.size, 2, symmetric=True, priority=True
        )
        if not self.laws.symmetric:
            yield LawPolicy(partial(self.finite, SKEWED), shaped, 2)
        yield LawPolicy(partial(self.finite, THREE_ATOMS), shaped, 3, symmetric=True)

    def finite(self, shape: Shape, point: ExactPoint) -> tuple[Law, ...]:
        mass = point.get(self.name("mass").name, ONE)
        largest = _largest(self.laws.substituted(point), _shaped(shape, ONE, mass))
        return (_shaped(shape, self._scale(largest, point), mass),) if largest else ()

    def continuous(self, family: str, point: ExactPoint) -> tuple[Law, ...]:
        largest = _largest_continuous(self.laws.substituted(point), family)
        return (Law(family, (self._scale(largest, point),)),) if largest else ()

    def _scale(self, largest: float, point: ExactPoint) -> Node:
        share, digits = (float(evaluate(point[self.name(x).name], {})) for x in ("share", "digits"))
        return _rounded_down(share * (largest if math.isfinite(largest) else 1.0), int(digits))


def _rounded_down(size: float, digits: int = DIGITS[-1]) -> Node:
    """A size just inside the class. One that is round to begin with is kept as it is."""
    short = float(f"{size:.4g}")
    size = short if abs(short - size) < 1e-11 * size else size * (1 - LawClass.margin)
    return number(Fraction(Context(digits, ROUND_FLOOR).create_decimal(repr(size))))


def _shaped(shape: Shape, size: Node, mass: Node) -> Law:
    return _finite_law(shape, a=size if shape is SKEWED else Apply("neg", (size,)), b=size, q=mass)


@lru_cache(maxsize=4096)
def _largest(laws: LawClass, law: Law) -> float:
    return laws.largest(*law.atom_arrays())


@lru_cache(maxsize=1024)
def _largest_continuous(laws: LawClass, family: str) -> float:
    """The largest argument at which the family's law is a member, by ever finer grids."""
    condition = laws.membership(family, Name("x"))
    sizes = np.geomspace(1e-30, 1e30, 401)
    for _ in range(7):
        fits = 0 if condition is None else int(np.sum(evaluate(condition, {"x": sizes}) == 1))
        if fits in (0, len(sizes)):
            return math.inf if fits else 0.0
        sizes = np.linspace(sizes[fits - 1], sizes[fits], 41)
    return float(sizes[0])
