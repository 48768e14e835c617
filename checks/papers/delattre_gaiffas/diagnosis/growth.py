"""How the noise grows when the draws that it is made from are far out in their tails.

Put each draw where its tail has a probability of about e^(−t): far out, or very near an end of its
range. If the noise then grows like t^g, it has an exponential moment of the order α only if αg ≤ 1.
If such a step leaves the noise of later and ordinary steps as large as one likes, no one μ and γ
serve them all. Both are tried at two vast values of t, in interval arithmetic, from a state that
the process reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product

from flint import arb

from martingauge.theory.language import Name, Node, spans
from martingauge.theory.language.building import ZERO, form, negative
from martingauge.theory.language.spans import Span
from martingauge.theory.language.tree import number, operations
from martingauge.theory.laws import Law
from martingauge.theory.process import STEPS, Distribution
from martingauge.theory.process.model import LawSet

from .paths import Lines
from .step import Step, atoms, is_discrete, span_of, standard, support

#: The laws with no exponential moment, and the words for them.
HEAVY = {"StudentT": "Student", "student": "Student", "LogNormal": "log-normal", "Pareto": "Pareto"}
#: The values of t. They are not round, so that no formula has a special case there.
CENTRAL, ORDINARY, RARE, FAR, FARTHER = 7.1e-9, 0.71, 3.1e4, 3.1e24, 3.1e36
FAR_NAME, ONE = Name("the depth"), number(1)
EITHER_SIDE: Sequence[Node] = negative(FAR_NAME), FAR_NAME  # for a law that is not known
#: How far out a standard draw then is, if not t. Its law's argument is k.
REACHES = {"normal": "sqrt(far)", **dict.fromkeys(("poisson", "erlang"), "sqrt(k*far) + far")}
SLACK = 0.02  # in g, for the factors that do not grow
RAREST_ATOM = 1e-30  # a rarer one may owe its probability to the far draws
MOST_CHOICES = 64  # of the draws' sides and atoms
LATER_STEPS, RUNAWAY_STEPS = 3, 10
#: Later noise has no bound if it is this many times its usual size, and still grows at this g.
VAST, GROWING = 1e3, 0.05


@dataclass(frozen=True)
class FarValue:
    """A draw as a formula in t and in what came before it. An atom has a `probability`."""

    formula: Node
    probability: Node = ONE


State = Mapping[str, Span]
Choice = Mapping[str, FarValue]


@dataclass(frozen=True)
class Growth:
    """Limits for the largest g that was found, and whether far draws leave later noise unbounded.

    Those may be the draws of a step, or those of the start. The noise `may_have_a_pole`, as 1/z
    has, if no bound was found for it between the far draws.
    """

    low: float = 0.0
    high: float = math.inf
    follows_a_step: bool = False
    follows_the_start: bool = False
    may_have_a_pole: bool = False

    @property
    def seems_light(self) -> bool:
        """That is no proof, since the noise may also be large between the far draws."""
        return self.high <= 1 + SLACK and not self.may_have_a_pole

    def rules_out(self, alpha: int) -> bool:
        return self.low > 1 / alpha + SLACK


UNKNOWN = Growth()


def growth(lines: Lines, size: float) -> Growth:
    """`size` is the root mean square of the drawn noise."""
    step, noise = lines.step, lines.step.new(lines.roles["noise"])
    state, row = _reached(lines)
    choices, first_choices = _choices(step.laws), _choices(step.first_laws)

    def after_a_step(choice: Choice, t: float) -> Iterator[Span]:
        return _sizes(step, noise, state, choice, [t, *[ORDINARY] * LATER_STEPS])

    def second_of_two(choice: Choice, t: float) -> Iterator[Span]:
        return islice(_sizes(step, noise, state, choice, [RARE, t]), 1, None)

    def after_the_start(choice: Choice, t: float) -> Iterator[Span]:
        drawn = _drawn({}, choice, t) or {}
        first = {name: span_of(x, drawn) for name, x in step.start.items()}
        return _sizes(step, noise, first, choices[0], [ORDINARY] * min(LATER_STEPS, step.n))

    found = [_exponents(after_a_step, choice, size) for choice in choices]
    goes_on = step.process.stop_condition in (None, ZERO) and row + LATER_STEPS + 2 <= step.n
    second = [_exponents(second_of_two, choice, size) for choice in choices if goes_on]
    lows, highs = zip((0.0, 0.0), *(x[0] for x in [*found, *second] if x), strict=True)
    started = (x for choice in first_choices for x in _exponents(after_the_start, choice, size))
    ordinary = (x for choice in choices for x in _sizes(step, noise, state, choice, [ORDINARY]))
    is_bounded_somewhere = any(x.high.is_finite() for x in ordinary)
    first = _between_far_draws(step, state)
    boxes = first, _between_far_draws(step, _stepped(step, state, first))
    return Growth(
        max(lows),
        max(highs) if len(choices) < MOST_CHOICES else math.inf,
        goes_on and any(low > GROWING for x in found for low, _ in x[1:]),
        any(low > GROWING for low, _ in started),
        is_bounded_somewhere
        and not all(spans.magnitude(span_of(noise, x)).high.is_finite() for x in boxes),
    )


def escapes(lines: Lines, step: Step, name: str) -> bool:
    """Whether from some far state this statistic runs away, with the draws at their centres."""
    if all("oo" not in operations(end) for law in step.sources(name) for end in support(law)):
        return False  # it may never get there
    state, choices = _reached(lines)[0], _choices(step.laws)
    moving = step.ancestors(name) & step.after.keys() & state.keys()
    free = (key for key in sorted(moving) if not spans.magnitude(step.span(Name(key))).high < FAR)

    def runs_away(start: State, choice: Choice) -> bool:
        sizes = [*_sizes(step, step.new(name), start, choice, [CENTRAL] * 2 * RUNAWAY_STEPS)]
        early, late = sizes[:RUNAWAY_STEPS], sizes[RUNAWAY_STEPS:]
        return bool(late) and all(late[-1].low > 1.01 * max(x.high, arb(FAR)) for x in early)

    starts = ({**state, key: spans.hull(arb(side * FAR))} for key in free for side in (-1, 1))
    return any(all(runs_away(start, choice) for choice in choices) for start in starts)


def _reached(lines: Lines) -> tuple[State, int]:
    """A state that the process reached, and after about how many steps."""
    step = lines.step
    reached = lines.states(step.start.keys() | step.after.keys())
    row = min(step.n // 2, len(reached[STEPS]) - 1)
    return {name: spans.hull(arb(float(x[row]))) for name, x in reached.items() if row >= 0}, row


def _stepped(step: Step, state: State, known: State) -> State:
    """The next state. `known` is this one with the step's draws."""
    found = {name: span_of(step.new(name), known) for name in state.keys() | step.after.keys()}
    return {**found, STEPS: span_of(form(f"{STEPS} + 1"), known)}


def _between_far_draws(step: Step, state: State) -> State:
    """The state, with an interval for each draw that holds its values out to the far ones."""
    known = {**state, FAR_NAME.name: spans.hull(arb(FAR))}
    for name, law in step.laws.items():
        ends = [x.formula for x in _far_values(law)] if support(law) else EITHER_SIDE
        known[name] = spans.hull(*(side for end in ends for side in span_of(end, known)))
    return known


def _exponents(
    sizes: Callable[[Choice, float], Iterator[Span]], choice: Choice, size: float
) -> list[tuple[float, float]]:
    """Limits for g at each step."""

    def exponent(near: arb, far: arb) -> float:
        return float((max(far, arb(size)) / max(near, arb(size))).log()) / math.log(FARTHER / FAR)

    return [
        (
            exponent(near.high, far.low) if near.high.is_finite() and far.low > VAST * size else 0,
            exponent(near.low, far.high) if far.high.is_finite() else math.inf,
        )
        for near, far in zip(sizes(choice, FAR), sizes(choice, FARTHER), strict=False)
    ]


def _choices(laws: Mapping[str, LawSet]) -> list[Choice]:
    every = product(*map(_far_values, laws.values()))
    return [dict(zip(laws, x, strict=True)) for x in islice(every, MOST_CHOICES)]


def _far_values(law: LawSet) -> list[FarValue]:
    """One for each atom, or for each side of the law."""
    if listed := atoms(law):
        return [FarValue(z, p) for z, p in listed]
    if not (ends := support(law)):
        return [FarValue(Name("anything"))]
    if not any(is_open := ["oo" in operations(end) for end in ends]):
        near = "1*a" if is_discrete(law) else "a + (b - a)*exp(-far)/16"
        return [FarValue(form(near, a=a, b=b, far=FAR_NAME)) for a, b in (ends, ends[::-1])]
    assert isinstance(law, Law | Distribution)
    location, scale, shape = standard(law) or (ends[0], ONE, law)
    reach = "far**4" if shape.name in HEAVY else REACHES.get(shape.name, "far")
    parts = {"m": location, "s": scale, "k": shape.args[0] if shape.args else ONE}
    depth = "sqrt(far)" if shape.name == "LogNormal" else "far"
    near = "1*a" if is_discrete(law) else f"a + s*exp(-{depth})"
    sides = f"m - s*({reach})" if is_open[0] else near, f"m + s*({reach})"
    return [FarValue(form(side, **parts, a=ends[0], far=FAR_NAME)) for side in sides]


def _drawn(state: State, choice: Choice, t: float) -> State | None:
    """The state with these draws, or None if one of them is an atom that is not likely enough."""
    known = {**state, FAR_NAME.name: spans.hull(arb(t))}
    for name, value in choice.items():
        if not span_of(value.probability, known).low > RAREST_ATOM:
            return None
        known[name] = span_of(value.formula, known)
    return known


def _sizes(
    step: Step, noise: Node, state: State, choice: Choice, depths: Sequence[float]
) -> Iterator[Span]:
    """|ζ| at one step for each value of t."""
    for t in depths:
        if (known := _drawn(state, choice, t)) is None:
            return
        yield spans.magnitude(span_of(noise, known))
        state = _stepped(step, state, known)
