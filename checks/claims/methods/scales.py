"""The scale rules to try where a claim leaves the scales free."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from martingauge.checks.claims.methods.members import Knob
from martingauge.checks.claims.problem import Interval, Parameter, Problem
from martingauge.theory.language import Apply, Name, Node, names, substitute
from martingauge.theory.language.tree import number
from martingauge.theory.laws import formula

ZERO, OO = number(0), Apply("oo")
KNOB_RANGES = {
    "u": Interval(ZERO, OO, True, True),
    "r": Interval(ZERO, number(4), True),
    "w": Interval(Apply("neg", (OO,)), OO, True, True),
    "k": Interval(number(1), Name("n")),
    **dict.fromkeys(("w1", "w2", "w3", "w4"), Interval(number(-1), number(1))),
}
#: Non-random sequences, each with the longest horizon at which it is tried.
SEQUENCES = {
    "u*(1 + (w - 1)*(T < k))": 200,
    "u*r**T": 12,
    "u*((T == 0) + w1*(T == 1) + w2*(T == 2) + w3*(T == 3) + w4*(T == 4))": 5,
}
#: Stakes to choose from at every step, with the longest horizon.
MENUS = {
    ("0", *(f"u*2**{power}" for power in (*range(9), *range(-1, -7, -1)))): 2,
    ("0", "u", "2*u", "4*u", "16*u", "u/2", "u/4"): 4,
    ("0", "u", "2*u"): 30,
    ("0", "u", "u + abs(M)", "u + 3*abs(M)"): 10,
}
#: Rules that look at the past, for simulation.
ADAPTIVE = ("u*(1 + (w - 1)*(M < 0))", "r*sqrt(u + V)/4")


@dataclass(frozen=True)
class Stakes:
    """The scale is chosen from `options` before each step; most rules have just one."""

    options: tuple[Node, ...]
    knobs: tuple[Knob, ...] = ()
    longest: float = math.inf

    @property
    def free(self) -> bool:
        return len(self.options) > 1


def is_steady(problem: Problem, stakes: Stakes) -> bool:
    """Whether the scale is the same at every step."""
    known = {p.name for p in (*problem.parameters, *(k.parameter for k in stakes.knobs))}
    return not stakes.free and names(*stakes.options) <= known


def allows_every_size(scale: Node | Interval | Literal["fixed"]) -> bool:
    if isinstance(scale, Interval):
        return scale.high == OO and scale.low in (ZERO, Apply("neg", (OO,)))
    return scale == "fixed"


def _stakes(sources: tuple[str, ...], longest: float = math.inf) -> Stakes:
    used = [name for name in KNOB_RANGES if name in names(*map(formula, sources))]
    knobs = {name: Name(f"scale {name}") for name in used}
    return Stakes(
        tuple(substitute(formula(source), knobs) for source in sources),
        tuple(Knob(Parameter(knobs[k].name, (), KNOB_RANGES[k], k == "k")) for k in used),
        longest,
    )


def _ends(interval: Interval) -> tuple[Node | None, Node | None]:
    """The finite ends, moved a little inwards where they are open."""
    low = None if interval.low == Apply("neg", (OO,)) else interval.low
    high = None if interval.high == OO else interval.high
    width = Apply("-", (high, low)) if low and high else number(1)
    margin = Apply("/", (width, number(1000)))
    return (
        Apply("+", (low, margin)) if low and interval.low_open else low,
        Apply("-", (high, margin)) if high and interval.high_open else high,
    )


def _within(stakes: Stakes, interval: Interval) -> Stakes:
    low, high = _ends(interval)
    options = [Apply("max", (option, low)) if low else option for option in stakes.options]
    options = [Apply("min", (option, high)) if high else option for option in options]
    return Stakes(tuple(options), stakes.knobs, stakes.longest)


def scale_rules(problem: Problem, symmetric: bool, simulated: bool = False) -> list[Stakes]:
    """Simplest first. Under `symmetric` noise the sign of a scale makes no difference."""
    scale = problem.scale
    if not isinstance(scale, Interval | str):
        return [Stakes((scale,))]
    signed = not symmetric or bool(problem.state) or "last" in problem.statistics
    steady = [_stakes(("u",)), *([_stakes(("-u",))] if signed else [])]
    if not isinstance(scale, Interval):
        if simulated:
            return [*steady, _stakes((next(iter(SEQUENCES)),))]
        return steady + [_stakes((source,), longest) for source, longest in SEQUENCES.items()]
    if simulated:
        rules = steady + [_stakes((source,)) for source in ADAPTIVE]
    else:
        rules = steady + [
            _stakes((*menu, *(f"-({option})" for option in menu[1:] if signed)), longest)
            for menu, longest in MENUS.items()
        ]
    rules = [_within(rule, scale) for rule in rules]
    low, high = _ends(scale)
    if low and high:
        part = Knob(Parameter("scale part", interval=Interval(ZERO, number(1))), 1.0)
        values = {"low": low, "high": high, "part": Name(part.parameter.name)}
        between = substitute(formula("low + part*(high - low)"), values)
        rules[: len(steady)] = [Stakes((between,), (part,))]
        if not simulated:
            zero = _within(Stakes((ZERO,)), scale).options[0]
            middle = substitute(formula("(low + high)/2"), values)
            rules.insert(1, Stakes(tuple(dict.fromkeys((low, zero, middle, high)))))
    return rules
