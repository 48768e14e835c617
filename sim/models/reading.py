"""Read a user's PyMC graph as the lines of a process, where it has only what lines can say.

That is arithmetic element by element, draws from the usual laws, running sums, and PyMC's
autoregressions, GARCH processes and random walks. Lines show the law of each step, and the loop
that they give is some hundred times quicker than a scan.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from martingauge.sim.kernels import UntranslatableError
from martingauge.sim.models.graph import is_random
from martingauge.sim.process import Simulator
from martingauge.sim.steps import StepModel
from martingauge.theory.language import Apply, Name, Node, substitute
from martingauge.theory.language.building import ZERO, form, joined, times
from martingauge.theory.language.tree import number
from martingauge.theory.laws import formula
from martingauge.theory.process import HORIZON, STEPS, Assign, Distribution, Draw, Line

#: By PyTensor's name for a law: ours, with its arguments as formulas in PyTensor's a, b and c.
LAWS = {
    "normal": ("Normal", {"mu": "a", "sigma": "b"}),
    "t": ("StudentT", {"nu": "a", "mu": "b", "sigma": "c"}),
    "uniform": ("Uniform", {"lower": "a", "upper": "b"}),
    "laplace": ("Laplace", {"mu": "a", "b": "b"}),
    "exponential": ("Exponential", {"lam": "1/a"}),
    "gamma": ("Gamma", {"alpha": "a", "beta": "1/b"}),
    "beta": ("Beta", {"alpha": "a", "beta": "b"}),
    "lognormal": ("LogNormal", {"mu": "a", "sigma": "b"}),
    "pareto": ("Pareto", {"alpha": "a", "m": "b"}),
    "poisson": ("Poisson", {"mu": "a"}),
    "bernoulli": ("Bernoulli", {"p": "a"}),
}
#: Scalar operations that the language has under another name, and those that need a formula.
RENAMED = {"Add": "+", "Sub": "-", "Mul": "*", "TrueDiv": "/", "Pow": "**", "Neg": "neg"}
RENAMED |= {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NEQ": "!="}
RENAMED |= {f"{x}{y}imum": y.lower() for x in ("", "Scalar") for y in ("Max", "Min")}
RENAMED |= {x: x.lower() for x in ("Exp", "Log", "Sqrt", "Abs", "Sin", "Cos", "Tanh", "Floor")}
FORMS = {
    "Identity": "a",
    "Sqr": "a**2",
    "Reciprocal": "1/a",
    "Sign": "(a > 0) - (a < 0)",
    "Sigmoid": "1/(1 + exp(-a))",
    "Switch": "where(a != 0, b, c)",
    "Clip": "min(max(a, b), c)",
}
#: Operations that leave the values of their first input as they are.
VIEWS = ("ViewOp", "SpecifyShape", "Require")
MOST_LAGS = 50


def series_process(variables: Mapping[str, Any]) -> Simulator:
    """A process whose step k gives element k of each vector. A scalar is drawn at the start."""
    reader = _Reader()
    ends = [Assign(name, reader.value(variable)) for name, variable in variables.items()]
    return Simulator(tuple(reader.start), (*reader.step, *ends))


def step_process(model: StepModel) -> Simulator:
    """The lines of a model of one step whose state is scalars."""
    graph, symbols = model.traced()
    reader = _Reader({*graph.after})
    reader.constants = {symbols[name]: model.arrays[name] for name in symbols}
    start = [Assign(name, reader.value(x)) for name, x in graph.start.items()]
    reader.known |= {variable: Name(name) for name, variable in graph.before.items()}
    reader.scalars = reader.step
    new = [reader.line(variable, reader.value(variable)) for variable in graph.after.values()]
    ends = map(Assign, graph.after, new)
    return Simulator((*reader.start, *start), (*reader.step, *ends), reader.value(graph.stop))


def draw_lines(name: str, variable: Any) -> list[Line]:
    """Lines that give `name` a draw of a scalar `.dist()`, or of an expression in such."""
    reader = _Reader(suffix=f" of {name}")
    value = reader.value(variable)
    return [*reader.start, Assign(name, value)]


def _filled(source: str, parts: list[Node]) -> Node:
    return substitute(formula(source), dict(zip("abc", parts, strict=False)))


class _Reader:
    """Collects the lines that some variables need. Draws of one number go among the `scalars`."""

    def __init__(self, taken: set[str] | None = None, suffix: str = "") -> None:
        self.start: list[Line] = []
        self.step: list[Line] = []
        self.scalars, self.suffix = self.start, suffix
        self.taken = {STEPS, HORIZON, "time", "start", *(taken or ())}
        self.known: dict[Any, Node] = {}
        self.constants: dict[Any, Any] = {}

    def value(self, variable: Any) -> Node:
        if variable not in self.known:
            if variable.ndim > (self.scalars is self.start and not self.suffix):
                raise UntranslatableError(variable)
            constant = self._constant(variable)
            if constant is not None and (np.ptp(constant) != 0 or not np.isfinite(constant).all()):
                raise UntranslatableError(variable)
            is_fixed = constant is not None
            found = number(float(np.ravel(constant)[0])) if is_fixed else self._computed(variable)
            self.known[variable] = found
        return self.known[variable]

    def line(self, variable: Any, value: Node | Distribution, name: Name | None = None) -> Name:
        name = name or self._new_name(variable)
        lines = self.scalars if all(variable.type.broadcastable) else self.step
        lines.append(
            Draw(name.name, value) if isinstance(value, Distribution) else Assign(name.name, value)
        )
        return name

    def _new_name(self, variable: Any) -> Name:
        name = variable.name if (variable.name or "").isidentifier() else f"v{len(self.taken)}"
        while name in self.taken:
            name += "'"
        self.taken.add(name)
        return Name(name + self.suffix)

    def _state(self, variable: Any, first: Node = ZERO) -> Name:
        self.start.append(Assign((name := self._new_name(variable)).name, first))
        return name

    def _constant(self, variable: Any) -> Any:
        """Its value as floats, or None if it is random or reads the state."""
        parts = list(ancestors([variable]))
        if any(
            is_random(x) or (x.owner is None and isinstance(self.known.get(x), Name)) for x in parts
        ):
            return None
        given = {x: self.constants[x] for x in parts if x in self.constants}
        is_plain = isinstance(variable, pt.TensorConstant)
        value = variable.data if is_plain else (variable + 0).eval(given, mode="FAST_COMPILE")
        return np.asarray(value, dtype=float)

    def _computed(self, variable: Any) -> Node:
        op, inputs = variable.owner.op, variable.owner.inputs
        kind = type(op.scalar_op if isinstance(op, Elemwise) else op).__name__
        if variable.dtype == "bool" and kind in ("Add", "Sub", "Neg", "CumOp"):
            raise UntranslatableError(op)  # true + true is 1 or 2, by PyTensor's backend
        if kind in VIEWS or (kind == "DimShuffle" and all(variable.type.broadcastable)):
            return self.value(inputs[0])
        if kind == "Cast" and (variable.dtype == "float64" or inputs[0].dtype == "bool"):
            return self.value(inputs[0])
        if kind in RENAMED or kind in FORMS:
            parts = list(map(self.value, inputs))
            if kind in FORMS:
                return self.line(variable, _filled(FORMS[kind], parts))
            many = len(parts) > 1
            own = joined(RENAMED[kind], *parts) if many else Apply(RENAMED[kind], tuple(parts))
            return self.line(variable, own)
        if isinstance(op, RandomVariable) and op.name == "halfnormal":
            shift, sigma = map(self.value, op.dist_params(variable.owner))
            drawn = self.line(variable, Distribution.of("Normal", mu=ZERO, sigma=sigma))
            return self.line(variable, form("a + abs(x)", a=shift, x=drawn))
        if isinstance(op, RandomVariable):
            return self.line(variable, self._law(variable))
        if kind == "CumOp" and op.mode == "add":
            gain, total = self.value(inputs[0]), self._state(variable)
            return self.line(variable, Apply("+", (total, gain)), total)
        series = {
            "AutoRegressiveRV": self._autoregression,
            "GARCH11RV": self._garch,
            "RandomWalkRV": self._walk,
        }
        if kind not in series:
            raise UntranslatableError(op)
        return series[kind](variable, *inputs)

    def _law(self, variable: Any, steady: bool = False) -> Distribution:
        """The law of each element. If `steady`, its arguments must be the same for all of them."""
        op = variable.owner.op
        if not isinstance(op, RandomVariable) or op.name not in LAWS:
            raise UntranslatableError(op)
        parts = list(map(self._scalar if steady else self.value, op.dist_params(variable.owner)))
        name, arguments = LAWS[op.name]
        return Distribution.of(name, **{key: _filled(x, parts) for key, x in arguments.items()})

    def _scalar(self, variable: Any) -> Node:
        if not all(variable.type.broadcastable):
            raise UntranslatableError(variable)
        return self.value(variable)

    def _entries(self, vector: Any) -> list[Node]:
        if (constant := self._constant(vector)) is not None and np.isfinite(constant).all():
            return [number(float(x)) for x in constant]
        if vector.owner and type(vector.owner.op).__name__ == "MakeVector":
            return list(map(self.value, vector.owner.inputs))
        return [self._scalar(vector)]

    def _normal_after(self, first: Any, count: int, mu: Node, sigma: Node) -> Distribution:
        """A normal law, which gives way to that of `first` for so many steps."""
        if (law := self._law(first, steady=True)).name != "Normal":
            raise UntranslatableError(first)
        early = form(f"{STEPS} < k", k=number(count))
        pairs = zip(law.args, (mu, sigma), strict=True)
        mu, sigma = (a if a == b else Apply("where", (early, a, b)) for a, b in pairs)
        return Distribution.of("Normal", mu=mu, sigma=sigma)

    def _autoregression(self, variable: Any, rho: Any, sigma: Any, first: Any, *_: Any) -> Node:
        op, weights = variable.owner.op, self._entries(rho)
        if len(weights) != op.ar_order + op.constant_term or op.ar_order > MOST_LAGS:
            raise UntranslatableError(op)
        lags = [self._state(variable) for _ in range(op.ar_order)]
        terms = [*weights[: op.constant_term], *map(times, weights[op.constant_term :], lags)]
        law = self._normal_after(first, op.ar_order, joined("+", *terms), self._scalar(sigma))
        new = self.line(variable, law)
        for lag, nearer in zip(lags[::-1], [new, *lags[:-1]][::-1], strict=True):
            self.line(variable, nearer, lag)
        return lags[0]

    def _garch(self, variable: Any, *inputs: Any) -> Node:
        omega, alpha, beta, first_volatility = map(self._scalar, inputs[:4])
        y, volatility = self._state(variable), self._state(variable, first_volatility)
        rule = f"where({STEPS} < 1, v, sqrt(w + a*y**2 + b*v**2))"
        self.line(variable, form(rule, w=omega, a=alpha, b=beta, y=y, v=volatility), volatility)
        return self.line(variable, self._normal_after(inputs[4], 1, ZERO, volatility), y)

    def _walk(self, variable: Any, first: Any, innovation: Any, *_: Any) -> Node:
        if (law := self._law(innovation, steady=True)).name != "Normal":
            raise UntranslatableError(innovation)
        (drift, sigma), position = law.args, self._state(variable)
        law = self._normal_after(first, 1, Apply("+", (position, drift)), sigma)
        return self.line(variable, law, position)
