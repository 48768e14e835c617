"""The named laws. Each family is one record of formulas in the claim language.

A formula may use the family's arguments, the point `z`, the tilt `theta` and, in a sampler, the
raw draw `u`. Tilting by theta multiplies the law by exp(theta*z - log_mgf(theta)).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import Apply, Node, parse, substitute
from martingauge.theory.language.exact import EXACT, surely_not
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.printing import text
from martingauge.theory.language.tree import balanced, names, number

formula = cache(parse)
SIZES = 1e-50, 1e50  # of draws whose fourth powers, summed over any horizon, fit floats
LARGEST_SHAPE = 1e15  # a count or a gamma variable of a larger mean is lost in rounding


@dataclass(frozen=True)
class Sampler:
    """Draw u from PyMC's `distribution` with these `arguments`; the noise is then `value`."""

    distribution: str
    arguments: Mapping[str, str]
    value: str = "u"


@dataclass(frozen=True)
class Family:
    """A parametric family of laws, as formulas in its `arguments`.

    A finite law has `atoms`, pairs of a value and its probability, and is drawn and tilted by them.
    Any other has a `density` on its `support` (a mass function if it is on a `lattice` of unit
    spacing), and a `sampler`. The tilt lies strictly inside `tilts`.
    """

    arguments: tuple[str, ...] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)
    requires: str = "1 > 0"
    symmetric: bool = False
    scalable: bool = False  # its one argument only multiplies the draws
    atoms: tuple[tuple[str, str], ...] = ()
    variance: str = ""
    support: tuple[str, str] = ("-oo", "oo")
    density: str = ""
    lattice: bool = False
    log_mgf: str = ""
    tilts: tuple[str, str] = ("-oo", "oo")
    sigma: str = ""  # the least sub-Gaussian constant, where there is a simple one
    sampler: Sampler | None = None
    tilted: Sampler | None = None
    #: Independent parts that add up to the sum of n tilted draws, however large n is.
    block: tuple[Sampler, ...] = ()
    sum_of_n: str = ""  # the law of a sum of n draws, if it is in this table
    #: A, d, b, c: towards an infinite end, past |z| = 1, density <= A|z|^d e^(b|z|+cz²).
    decay: tuple[str, str, str, str] | None = None


UNIT = {"lower": "0", "upper": "1"}

FAMILIES = {
    "rademacher": Family(symmetric=True, atoms=(("-1", "1/2"), ("1", "1/2")), sigma="1"),
    "bernoulli": Family(("p",), requires="0 <= p <= 1", atoms=(("-p", "1 - p"), ("1 - p", "p"))),
    "discrete": Family(("values", "probabilities")),
    "normal": Family(
        ("sd",),
        {"sd": "1"},
        "0 < sd < oo",
        symmetric=True,
        scalable=True,
        variance="sd**2",
        density="exp(-z**2/(2*sd**2)) / (sd*sqrt(2*pi))",
        log_mgf="theta**2*sd**2/2",
        sigma="sd",
        sampler=Sampler("Normal", {"mu": "0", "sigma": "sd"}),
        tilted=Sampler("Normal", {"mu": "theta*sd**2", "sigma": "sd"}),
        block=(Sampler("Normal", {"mu": "n*theta*sd**2", "sigma": "sd*sqrt(n)"}),),
        sum_of_n="normal(sd*sqrt(n))",
        decay=("1/sd", "0", "0", "-1/(2*sd**2)"),
    ),
    "uniform": Family(
        ("c",),
        {"c": "1"},
        "0 < c < oo",
        symmetric=True,
        scalable=True,
        variance="c**2/3",
        support=("-c", "c"),
        density="1/(2*c)",
        log_mgf="abs(theta*c) + log((1 - exp(-2*abs(theta*c))) / (2*abs(theta*c)))",
        sigma="c/sqrt(3)",
        sampler=Sampler("Uniform", {"lower": "-c", "upper": "c"}),
        tilted=Sampler(  # the inverse distribution function, whose first term is 0 at theta = 0
            "Uniform",
            UNIT,
            "(abs(theta*c) + log(1 - u*(1 - exp(-2*abs(theta*c))))) / (theta + (theta == 0))"
            " + (theta == 0)*c*(2*u - 1)",
        ),
    ),
    "laplace": Family(
        ("b",),
        {"b": "1"},
        "0 < b < oo",
        symmetric=True,
        scalable=True,
        variance="2*b**2",
        density="exp(-abs(z)/b) / (2*b)",
        log_mgf="-log(1 - theta**2*b**2)",
        tilts=("-1/b", "1/b"),
        sampler=Sampler("Laplace", {"mu": "0", "b": "b"}),
        tilted=Sampler(
            "Uniform",
            UNIT,
            "b*log(min(1, 2*u/(1 - theta*b))) / (1 + theta*b)"
            " - b*log(min(1, 2*(1 - u)/(1 + theta*b))) / (1 - theta*b)",
        ),
        block=(
            Sampler("Gamma", {"alpha": "n", "beta": "1/b - theta"}),
            Sampler("Gamma", {"alpha": "n", "beta": "1/b + theta"}, "-u"),
        ),
        decay=("1/b", "0", "-1/b", "0"),
    ),
    "exponential": Family(
        variance="1",
        support=("-1", "oo"),
        density="exp(-z - 1)",
        log_mgf="-theta - log(1 - theta)",
        tilts=("-oo", "1"),
        sampler=Sampler("Exponential", {"scale": "1"}, "u - 1"),
        tilted=Sampler("Exponential", {"scale": "1/(1 - theta)"}, "u - 1"),
        block=(Sampler("Gamma", {"alpha": "n", "beta": "1 - theta"}, "u - n"),),
        sum_of_n="erlang(n)",
        decay=("1", "0", "-1", "0"),
    ),
    "erlang": Family(
        ("k",),
        requires="1 <= k < oo",
        variance="k",
        support=("-k", "oo"),
        density="exp(xlogy(k - 1, z + k) - z - k - logfactorial(k - 1))",
        log_mgf="-k*(theta + log(1 - theta))",
        tilts=("-oo", "1"),
        sampler=Sampler("Gamma", {"alpha": "k", "beta": "1"}, "u - k"),
        tilted=Sampler("Gamma", {"alpha": "k", "beta": "1 - theta"}, "u - k"),
        block=(Sampler("Gamma", {"alpha": "k*n", "beta": "1 - theta"}, "u - k*n"),),
        sum_of_n="erlang(k*n)",
        decay=("10000**k", "0", "-0.9999", "0"),
    ),
    "poisson": Family(
        ("rate",),
        {"rate": "1"},
        "0 < rate < oo",
        variance="rate",
        support=("-rate", "oo"),
        density="exp((z + rate)*log(rate) - rate - logfactorial(z + rate))",
        lattice=True,
        log_mgf="rate*(exp(theta) - 1 - theta)",
        sampler=Sampler("Poisson", {"mu": "rate"}, "u - rate"),
        tilted=Sampler("Poisson", {"mu": "rate*exp(theta)"}, "u - rate"),
        block=(Sampler("Poisson", {"mu": "n*rate*exp(theta)"}, "u - n*rate"),),
        sum_of_n="poisson(rate*n)",
    ),
    "student": Family(
        ("df",),
        requires="1 < df < oo",
        symmetric=True,
        variance="df / max(df - 2, 0)",  # undefined where it is infinite
        density="exp(logfactorial((df - 1)/2) - logfactorial(df/2 - 1)) / sqrt(df*pi)"
        " * (1 + z**2/df)**(-(df + 1)/2)",
        tilts=("0", "0"),
        sampler=Sampler("StudentT", {"nu": "df", "mu": "0", "sigma": "1"}),
        decay=("df**((df + 1)/2)", "-df - 1", "0", "0"),
    ),
}


@dataclass(frozen=True)
class Law:
    """A family with its arguments, which are formulas and may use a claim's parameters.

    Every family is centred. Only a `discrete` law can be declared not to be.
    """

    name: str
    args: tuple[Node, ...] = ()
    centred: bool = True

    def __str__(self) -> str:
        return text(Apply(self.name, self.args)) if self.args else self.name

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    def formula(self, source: str, **others: Node) -> Node:
        """One of the family's formulas for this law, with `others` put in for z, theta, u or n."""
        defaults = {name: formula(value) for name, value in self.family.defaults.items()}
        given = dict(zip(self.family.arguments, self.args, strict=False))
        return substitute(_family_formula(source), {**defaults, **given, **others})

    def substituted(self, values: Mapping[str, Node]) -> Law:
        return replace(self, args=tuple(substitute(arg, values) for arg in self.args))

    def at(self, values: Mapping[str, Fraction | int | float]) -> Law:
        return self.substituted({name: number(value) for name, value in values.items()})

    @property
    def atoms(self) -> tuple[tuple[Node, Node], ...]:
        """Pairs of a value and its probability; empty unless the law is finite."""
        if self.name == "discrete":
            values, probabilities = map(_items, self.args)
            return tuple(zip(values, probabilities, strict=True))
        return tuple((self.formula(z), self.formula(p)) for z, p in self.family.atoms)

    @property
    def variance(self) -> Node:
        if not self.atoms:
            return self.formula(self.family.variance)
        mean, square = (
            balanced("+", [substitute(formula(x), {"p": p, "z": z}) for z, p in self.atoms])
            for x in ("p*z", "p*z**2")
        )
        return square if self.centred else Apply("-", (square, Apply("**", (mean, number(2)))))

    @property
    def support(self) -> tuple[Node, Node]:
        low, high = self.family.support
        return self.formula(low), self.formula(high)

    @property
    def standardised(self) -> tuple[Node, Law]:
        """A factor, and a law of ordinary size whose draws, times that factor, have this law."""
        if self.family.scalable and self.args:
            return self.args[0], Law(self.name)
        return number(1), self

    @property
    def fits_floats(self) -> bool:
        """Whether grids and draws in floats can stand for this law."""
        if self.atoms:
            size = float(np.abs(self.atom_arrays()[0]).max())
            return size < SIZES[1] and (size > SIZES[0] or self._is_zero())
        least, most = SIZES if self.family.scalable else (0, LARGEST_SHAPE)
        return all(least < evaluate(arg, {}) < most for arg in self.args)

    def _is_zero(self) -> bool:
        return all(surely_not(EXACT.evaluate(z, {})) for z, _ in self.atoms)

    def atom_arrays(self) -> tuple[Array, Array]:
        values, probabilities = np.array([[evaluate(x, {}) for x in atom] for atom in self.atoms]).T
        return values, probabilities

    def density(self, z: Any) -> Array:
        low, high = (evaluate(end, {}) for end in self.support)
        inside = evaluate(self.formula(self.family.density), {"z": z})
        return np.where((low <= z) & (z <= high) & (inside > 0), inside, 0.0)

    def grid(self, points: int, faintest: float) -> Array:
        """For a continuous law: points, dense near 0, out to where a tail's mass is `faintest`."""
        low, high = (float(evaluate(end, {})) for end in self.support)
        ladder = np.geomspace(1e-60, 1e60, 2401)
        mass = ladder * (self.density(ladder) + self.density(-ladder))
        size = ladder[mass.argmax()]
        far = min(1.13 * ladder[mass > faintest][-1], 1e25 * size)
        first, last = np.arcsinh(np.array([max(low, -far), min(high, far)]) / size)
        return np.asarray(np.clip(size * np.sinh(np.linspace(first, last, points)), low, high))

    def log_mgf(self, theta: Any) -> Array:
        if self.atoms:
            values, probabilities = self.atom_arrays()
            with np.errstate(divide="ignore"):
                exponents = np.multiply.outer(theta, values) + np.log(probabilities)
            return np.asarray(np.logaddexp.reduce(exponents, axis=-1))
        value = evaluate(self.formula(self.family.log_mgf or "oo"), {"theta": theta})
        return np.where(np.equal(theta, 0), 0.0, value)

    def is_plausible(self) -> bool:
        """`validate`, quickly and in floats."""
        if self.name != "discrete":
            return bool(evaluate(self.formula(self.family.requires), {}) == 1)
        z, probabilities = self.atom_arrays()
        centred = not self.centred or abs(probabilities @ z) <= 1e-12 * (probabilities @ abs(z))
        return bool(probabilities.min() >= 0 and abs(probabilities.sum() - 1) < 1e-12 and centred)

    def validate(self) -> None:
        """Refuse a law, with no parameter left in it, that does not exist or is not centred."""
        holds = EXACT.evaluate(self.formula(self.family.requires), {})
        if holds is None or surely_not(holds):
            raise InputError(f"{self} needs {self.family.requires}.")
        if self.name != "discrete":
            return
        zero, one = number(0), number(1)
        conditions = {
            "has a negative probability": [Apply(">=", (p, zero)) for _, p in self.atoms],
            "has probabilities that do not add up to 1 (write 1/3, not 0.333)": [
                Apply("==", (balanced("+", [p for _, p in self.atoms]), one))
            ],
        }
        if self.centred:
            mean = balanced("+", [Apply("*", atom) for atom in self.atoms])
            conditions["is not centred: its mean must be 0"] = [Apply("==", (mean, zero))]
        for fault, tests in conditions.items():
            for test in tests:
                holds = EXACT.evaluate(test, {})
                if holds is None or surely_not(holds):
                    raise InputError(f"{self} {fault}.")


@cache
def _family_formula(source: str) -> Node:
    return parse(source, dict.fromkeys(FAMILIES))


def _items(node: Node) -> tuple[Node, ...]:
    return node.args if isinstance(node, Apply) and node.op == "list" else (node,)


def law_from(node: Node) -> Law:
    """The law that a parsed formula such as `normal(2)` names."""
    name, args = (node.op, node.args) if isinstance(node, Apply) else (text(node), ())
    if name not in FAMILIES:
        mend = nearest(name, FAMILIES) or f" The laws are {', '.join(FAMILIES)}."
        raise InputError(f"{name!r} is not a noise law.{mend}")
    family = FAMILIES[name]
    if not len(family.arguments) - len(family.defaults) <= len(args) <= len(family.arguments):
        usage = f"{name}({', '.join(family.arguments)})" if family.arguments else name
        raise InputError(f"write this law as {usage}.")
    if name == "discrete" and len(_items(args[0])) != len(_items(args[1])):
        raise InputError("discrete needs as many probabilities as values.")
    law = Law(name, args)
    if not names(*args):
        law.validate()
    return law


def law(source: str) -> Law:
    """The law written as in a claim file: `law("uniform(sqrt(3))")`."""
    return law_from(parse(source.lower(), dict.fromkeys(FAMILIES)))


def discrete(values: list[Fraction], probabilities: list[Fraction]) -> Law:
    lists = (Apply("list", tuple(map(number, part))) for part in (values, probabilities))
    return Law("discrete", tuple(lists))
