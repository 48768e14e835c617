"""The scale rules to try where a claim leaves the scales free."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from martingauge.checks.claims.methods.members import Knob
from martingauge.checks.claims.problem import Interval, Parameter, Problem
from martingauge.theory.language import Apply, Name, Node, names, substitute
from martingauge.theory.language.tree import number, operations
from martingauge.theory.laws import formula

ZERO, OO, STARTED = number(0), Apply("oo"), formula("T > 0")
KNOB_RANGES = {
    "u": Interval(ZERO, OO, True, True),
    "r": Interval(ZERO, number(4), True),
    "w": Interval(Apply("neg", (OO,)), OO, True, True),
    "part": Interval(ZERO, number(1)),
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
SWITCHES = ("M < w*sqrt(n)", "M > w*sqrt(n)")  # between the ends of an interval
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


def is_steady(problem: Problem, stakes: Stakes, *but_for: str) -> bool:
    """Whether the scale is the same at every step, `but_for` its use of these statistics."""
    known = {p.name for p in (*problem.parameters, *(k.parameter for k in stakes.knobs))}
    return not stakes.free and names(*stakes.options) <= known | set(but_for)


def allows_every_size(scale: Node | Interval | Literal["fixed"]) -> bool:
    if isinstance(scale, Interval):
        return scale.high == OO and scale.low in (ZERO, Apply("neg", (OO,)))
    return scale == "fixed"


def _stakes(sources: tuple[str, ...], longest: float = math.inf) -> Stakes:
    used = [name for name in KNOB_RANGES if name in names(*map(formula, sources))]
    knobs = {name: Name(f"scale {name}") for name in used}
    return Stakes(
        tuple(substitute(formula(source), knobs) for source in sources),
        tuple(
            Knob(Parameter(knobs[k].name, (), KNOB_RANGES[k], k == "k"), 1 if k == "part" else 0.5)
            for k in used
        ),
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


def _is_signed(problem: Problem, symmetric: bool) -> bool:
    """Under `symmetric` noise the sign of a scale makes no difference, unless ζ itself is read."""
    return not symmetric or bool(problem.state) or "last" in problem.statistics


def _steady_rules(problem: Problem, symmetric: bool) -> list[Stakes]:
    """One size throughout, or one place between the ends of the interval."""
    scale = problem.scale
    if not isinstance(scale, Interval | str):
        return [Stakes((scale,))]
    steady = [_stakes(("u",)), *[_stakes(("-u",))] * _is_signed(problem, symmetric)]
    if not isinstance(scale, Interval):
        return steady
    if all(_ends(scale)):
        return [_between(_stakes(("part",)), scale)]
    return [_within(rule, scale) for rule in steady]


def _between(stakes: Stakes, interval: Interval) -> Stakes:
    """Read each option as a share of the way from the interval's lower end to its upper end."""
    ends = {name: end for name, end in zip(("low", "high"), _ends(interval), strict=True) if end}
    place = formula("low + share*(high - low)")
    options = (substitute(place, {**ends, "share": share}) for share in stakes.options)
    return Stakes(tuple(options), stakes.knobs, stakes.longest)


def scale_rules(problem: Problem, symmetric: bool) -> list[Stakes]:
    """The rules for the exact methods, simplest first."""
    scale, rules = problem.scale, _steady_rules(problem, symmetric)
    if scale == "fixed":
        return rules + [_stakes((source,), longest) for source, longest in SEQUENCES.items()]
    if not isinstance(scale, Interval):
        return rules
    if all(_ends(scale)):
        spread = _between(_stakes(("0", "1/2", "1")), scale).options
        least = _within(Stakes((ZERO,)), scale).options
        rules.append(Stakes(spread + least * (scale.low != ZERO)))
    for menu, longest in MENUS.items():
        mirrored = (f"-({option})" for option in menu[1:] if _is_signed(problem, symmetric))
        rules.append(_within(_stakes((*menu, *mirrored), longest), scale))
    return rules


def simulated_rules(problem: Problem, symmetric: bool, event: Node | None) -> list[Stakes]:
    """The rules for draws. With an `event`, one stakes the least for as long as it holds."""
    scale, rules = problem.scale, _steady_rules(problem, symmetric)
    if scale == "fixed":
        return [*rules, _stakes((next(iter(SEQUENCES)),))]
    if not isinstance(scale, Interval):
        return rules
    bounded = all(_ends(scale))
    others = [_stakes((source,)) for source in (SWITCHES if bounded else ADAPTIVE)]
    if event is not None and not operations(event) & problem.functions.keys():
        size = _stakes(("1" if bounded else "u*sqrt(1 + V)",))
        waiting = Apply("not", (Apply("and", (STARTED, event)),))
        others.insert(0, Stakes((Apply("*", (waiting, *size.options)),), size.knobs))
    return rules + [(_between if bounded else _within)(rule, scale) for rule in others]
