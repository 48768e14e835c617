"""`Coverage` and `Significance`, as their author wrote them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from martingauge.checks.claims.procedures.data import Data, read_data
from martingauge.checks.claims.reader import Reader, at_key, require_horizon
from martingauge.checks.verdict import Expected
from martingauge.theory.errors import InputError
from martingauge.theory.language import Node, names
from martingauge.theory.language.domain import Domain, Parameter
from martingauge.theory.language.floats import evaluate
from martingauge.theory.process import HORIZON
from martingauge.theory.statement import Statement

LARGEST_SAMPLE = 1_000_000  # n; the rounding error of a multinomial probability is then 1e-8
MOST_SETTINGS = 2000  # combinations of listed values, each of which is searched on its own


@dataclass(frozen=True, kw_only=True)
class ProcedureClaim:
    """The claim that a function of n independent values from each arm of `data` rarely fails.

    `data` is a law or a class as on the right of `~`, or a SciPy or PyMC distribution; a list gives
    several arms. `looks` is "end", "every", or the sample sizes at which the function is called,
    and one failure at any look counts. The function `takes` a "sample", which is an array for each
    arm, or "counts", which are k and n for each. If it is `vectorized`, each argument has a further
    first axis, over samples. `symmetric` declares that it ignores the order within each arm.
    The other fields are those of `Claim`. Bad input raises `InputError` at once.
    """

    data: Any
    params: Mapping[str, Any] = field(default_factory=dict)
    looks: Literal["end", "every"] | Iterable[int] = "end"
    takes: Literal["sample", "counts"] = "sample"
    vectorized: bool = False
    symmetric: bool = False
    where: str | None = None
    let: Mapping[str, Any] = field(default_factory=dict)
    title: str = ""
    source: str = ""
    expect: Expected = "holds"
    function: Callable[..., Any] = field(init=False, repr=False, compare=False)
    #: The probability of failure that is allowed, and what an interval must hold.
    level: float = field(init=False, repr=False, compare=False)
    estimand: Node = field(init=False, repr=False, compare=False)
    model: Data = field(init=False, repr=False, compare=False)
    kind: ClassVar[Literal["interval", "test"]]

    def _read(self, function: Any, level: Fraction, target: str | float) -> None:
        if not callable(function):
            raise InputError(f"{self.kind}: must be a function, not {function!r}.")
        for key, options in (("takes", ("sample", "counts")), ("expect", ("holds", "refuted"))):
            if (given := getattr(self, key)) not in options:
                raise InputError(f"{key}: must be {options[0]!r} or {options[1]!r}, not {given!r}.")
        for key in ("vectorized", "symmetric"):
            if not isinstance(given := getattr(self, key), bool):
                raise InputError(f"{key}: must be True or False, not {given!r}.")
        if not isinstance(self.title, str) or not isinstance(self.source, str):
            raise InputError("title and source: must be text in quotes.")
        looks, params = _looks(self.looks), self.params
        if not isinstance(looks, str) and isinstance(params, Mapping) and HORIZON not in params:
            params = {HORIZON: looks[-1], **params}
        if any(isinstance(x, Mapping) and "X" in x for x in (params, self.let)):
            raise InputError("X names a value of the data. Give the parameter another name.")
        for name, given in params.items() if isinstance(params, Mapping) else ():
            if isinstance(given, tuple) and len(given) == 2:
                mend = f'Write a range in quotes, "{given}", or two values as a list'
                raise InputError(f"for.{name}: {given} may be a range or two values. {mend}.")
        table = {"process": {"step": "X ~ Any()"}, "functions": {}, "state": {}}
        reader = Reader({**table, "params": params, "let": self.let})
        parameters = reader.parameters()
        _require_moderate(parameters, looks)
        with at_key("where", self.where):
            domain = Domain(parameters, reader.condition(self.where, reader.declared))
        with at_key("target", target):
            estimand = reader.formula(target, reader.declared)
        found = {"function": function, "level": float(level), "estimand": estimand, "looks": looks}
        for name, value in (found | {"model": read_data(self.data, reader, domain)}).items():
            object.__setattr__(self, name, value)

    @property
    def name(self) -> str:
        """Its title, or else one made of the function's name."""
        own = getattr(self.function, "__name__", "")
        own = own if isinstance(own, str) and own.isidentifier() else f"the {self.kind}"
        return self.title or f"The {'level' if self.kind == 'test' else 'coverage'} of {own}"

    @property
    def statement(self) -> Statement:
        """Its target and its domain, as the engine's evaluators take them. It has no process."""
        return Statement(self.estimand, "==", self.estimand, self.model.domain)

    def with_params(self, **params: Any) -> Self:
        """The same claim, with other values or ranges for some parameters."""
        return replace(self, params={**self.params, **params})

    def sizes(self, n: int) -> Sequence[int]:
        """The sample sizes at which the function is called, up to n."""
        if isinstance(self.looks, str):
            return range(1 if self.looks == "every" else n, n + 1)
        return [size for size in self.looks if size <= n]


@dataclass(frozen=True)
class Coverage(ProcedureClaim):
    """The claim that `interval` holds `target` with a probability of at least `confidence`.

    `interval` returns (low, high), and both ends belong to it. `target` is a formula in the
    parameters. `ProcedureClaim` describes the other keywords.
    """

    interval: Callable[..., Any]
    target: str | float = field(kw_only=True)
    confidence: float = field(default=0.95, kw_only=True)
    kind = "interval"

    def __post_init__(self) -> None:
        self._read(self.interval, 1 - _probability("confidence", self.confidence), self.target)


@dataclass(frozen=True)
class Significance(ProcedureClaim):
    """The claim that `test` rejects with a probability of at most `alpha`.

    `test` returns a p-value, which rejects at `alpha` or under, or a bool, which rejects if true.
    `data` is the null hypothesis. `ProcedureClaim` describes the other keywords.
    """

    test: Callable[..., Any]
    alpha: float = field(default=0.05, kw_only=True)
    kind = "test"

    def __post_init__(self) -> None:
        self._read(self.test, _probability("alpha", self.alpha), 0)


def _probability(key: str, value: Any) -> Fraction:
    """As the decimal that was typed, so that 1 - 0.95 is 0.05."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{key}: must be a number between 0 and 1, not {value!r}.")
    return Fraction(repr(float(value)))


def _looks(given: Any) -> str | tuple[int, ...]:
    if isinstance(given, str) and given in ("end", "every"):
        return given
    sizes = [*islice(given, LARGEST_SAMPLE + 1)] if np.iterable(given) else []
    fit = all(isinstance(x, Integral) and 1 <= int(x) <= LARGEST_SAMPLE for x in sizes)
    if not fit or not 1 <= len(sizes) <= LARGEST_SAMPLE:
        options = f'"end", "every", or whole sample sizes from 1 to {LARGEST_SAMPLE:,}'
        raise InputError(f"looks: must be {options}, as in [50, 100].")
    return tuple(sorted({*map(int, sizes)}))


def _require_moderate(parameters: tuple[Parameter, ...], looks: str | tuple[int, ...]) -> None:
    require_horizon(parameters)
    n = next(x for x in parameters if x.name == HORIZON)
    if names(*n.formulas):
        raise InputError("for.n: give it in numbers. Other parameters may be formulas in n.")
    ends = [float(evaluate(x, {})) for x in n.formulas]
    if (ends[0] if n.interval else max(ends)) > LARGEST_SAMPLE:
        raise InputError(f"for.n: a sample may have at most {LARGEST_SAMPLE:,} values.")
    if not isinstance(looks, str) and (
        max(ends) < looks[-1] or (min(ends) < looks[0] and not n.interval)
    ):
        raise InputError("looks: each must be at most n, and each listed n needs one.")
    if math.prod(len(x.values) or 1 for x in parameters) > MOST_SETTINGS:
        raise InputError(f"for: the lists may have at most {MOST_SETTINGS:,} combinations.")
