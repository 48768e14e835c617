"""The check of a proposed counterexample: a policy's terms, in exact or ball arithmetic.

A search in floats proposes the policy as a finite automaton that reads the draws. Any such
automaton is a policy that sees only the past. Every statistic and probability is computed afresh,
each choice is held to its set, and each stop to the process's rule. So an error in the search can
leave a case undecided, but cannot refute a true claim.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from flint import fmpq

from martingauge.theory.classes import LawClass
from martingauge.theory.kernel.transitions import (
    State,
    Transitions,
    UndecidedError,
    Ways,
    chosen,
    integrand_value,
    merged,
)
from martingauge.theory.language import Apply, Node, names, spans
from martingauge.theory.language import exact as ex
from martingauge.theory.language.domain import MINUS_OO, OO, ExactPoint, values_at
from martingauge.theory.language.tree import Algebra, number
from martingauge.theory.laws import Law
from martingauge.theory.process import ANY_TIME, STEPS, Choose, Draw, Process

STOP = -1
RATIONAL_STEPS = 120  # past this many, rational probabilities grow so long that balls are quicker


@dataclass(frozen=True, eq=False)
class PolicyTable:
    """A policy as an automaton, which is in node 0 at first.

    At step t, `moves[t][node]` is `STOP`, or `option * len(laws) + law`. That picks a formula for
    each choice from `options`, and a finite law for each draw from `laws`. The atoms that are
    drawn, by their numbers, give an outcome by `outcomes[law]`. The next node is then
    `children[t][node, outcome]`.
    """

    options: Sequence[Mapping[str, Node]]
    laws: Sequence[Mapping[str, Law]]
    outcomes: Sequence[Mapping[tuple[int, ...], int]]
    moves: Sequence[Any]
    children: Sequence[Any]


@dataclass(frozen=True)
class Path:
    """One way in which the process can end: the values of all names after each of its steps."""

    steps: tuple[State, ...]
    probability: ex.Exact


def is_allowed(process: Process, point: ExactPoint, laws: Sequence[Mapping[str, Law]]) -> bool:
    """Whether the process surely allows an adversary to draw from each of these laws."""
    for draw in process.draws:
        used = {each[draw.name] for each in laws if draw.name in each}
        if isinstance(draw.laws, LawClass):
            members = draw.laws.substituted(point)
            if (members.iid and len(used) > 1) or not all(map(members.contains, used)):
                return False
        elif isinstance(draw.laws, Law) and used - {draw.laws.substituted(point)}:
            return False
    return True


class ExactEvaluator:
    """The terms of a claim under one policy. `used` collects the numbers of the laws it draws."""

    def __init__(
        self,
        process: Process,
        table: PolicyTable,
        integrands: Sequence[tuple[Node, bool]],
        point: ExactPoint,
        algebra: Algebra[ex.Exact] = ex.EXACT,
    ) -> None:
        """Each of the `integrands` comes with whether it is an event."""
        self.table, self.horizon, self.used = table, len(table.moves), set[int]()
        allowed = [
            {x.name: _held_to_its_set(x, each[x.name], point, table) for x in process.choices}
            for each in table.options
        ]
        narrowed = {x.name: tuple(each[x.name][0] for each in allowed) for x in process.choices}
        self.transitions = steps = Transitions(
            process.with_options(narrowed),
            [node for node, _ in integrands],
            values_at(point, algebra),
            algebra,
        )
        self._integrands = [(steps.function(node), is_event) for node, is_event in integrands]
        self._options = [
            {name: tuple(map(steps.function, pair)) for name, pair in each.items()}
            for each in allowed
        ]
        self._ways = [
            {draw.name: steps.ways(draw, each[draw.name], {}) for draw in process.draws}
            for each in table.laws
        ]
        self._start = steps.state(steps.start.run({}))
        self._keep_apart = algebra.operations.keys() != ex.EXACT.operations.keys()

    def integrands(self, state: State) -> list[ex.Exact]:
        return [integrand_value(f(state), is_event) for f, is_event in self._integrands]

    def terms(self, negligible: float, most_states: float) -> list[ex.Exact]:
        """Each term's enclosure. An event counts as unknown from a state of `negligible` mass."""
        masses = [p for each in self._ways for ways in each.values() for _, (_, p) in ways]
        short = all(type(p) is fmpq and p.height_bits() < 64 for p in masses)
        rational = short and self.horizon <= RATIONAL_STEPS
        unknown = [ex.MAYBE if is_event else ex.UNDEFINED for _, is_event in self._integrands]

        def mass_of(probability: ex.Exact) -> Any:
            return probability if rational else spans.ball(ex.span(probability))

        totals = [ex.NO] * len(self._integrands)
        layer: dict[tuple[int, str], tuple[State, Any]] = {(0, ""): (self._start, mass_of(ex.YES))}
        for t in range(self.horizon + 1):
            if (most_states := most_states - len(layer)) < 0:
                raise UndecidedError
            following: dict[tuple[int, str], tuple[State, Any]] = {}
            for (node, _), (state, mass) in layer.items():
                ends = self._ends(t, node, state)
                if ends or float(mass) < negligible:
                    weight = mass if rational else spans.hull(mass)
                    parts = zip(totals, self.integrands(state) if ends else unknown, strict=True)
                    totals = [ex.add(total, ex.multiply(weight, x)) for total, x in parts]
                    continue
                for child, values, probability in self._branches(t, node, state):
                    after, flow = self.transitions.state(values), mass * mass_of(probability)
                    if (place := (child, self._label(after))) in following:
                        other, more = following[place]
                        after, flow = merged(after, other), flow + more
                    following[place] = after, flow
            layer = following
        return totals

    def paths(self, t: int = 0, node: int = 0, state: State | None = None) -> Iterator[Path]:
        """Every path of the policy, unmerged."""
        state = self._start if state is None else state
        if self._ends(t, node, state):
            yield Path((), ex.YES)
            return
        for child, values, probability in self._branches(t, node, state):
            for rest in self.paths(t + 1, child, self.transitions.state(values)):
                yield Path((values, *rest.steps), ex.multiply(probability, rest.probability))

    def _label(self, state: State) -> str:
        """A user's function says nothing of an interval, so rational states are then not merged."""
        if not self._keep_apart:
            return ""
        return " ".join(str(value) for value in state.values() if type(value) is fmpq)

    def _ends(self, t: int, node: int, state: State) -> bool:
        if t == self.horizon:
            return True
        stops = bool(self.table.moves[t][node] == STOP)
        if t and self.transitions.process.stop == ANY_TIME:
            return stops
        if stops != bool(t and self.transitions.stops(state)):
            raise UndecidedError
        return stops

    def _branches(self, t: int, node: int, state: State) -> Iterator[tuple[int, State, ex.Exact]]:
        """Each next node, with the values after the step and their probability."""
        option, law = divmod(int(self.table.moves[t][node]), len(self._ways))
        self.used.add(law)

        def resolve(line: Draw | Choose, values: State) -> Ways:
            if isinstance(line, Draw):
                return self._ways[law][line.name]
            value, is_inside = self._options[option][line.name]
            if not ex.surely(is_inside(values)):
                raise UndecidedError
            return chosen(line, value(values))

        children, outcomes = self.table.children[t][node], self.table.outcomes[law]
        for values, labels in self.transitions.step.branches(state, resolve):
            drawn = [label for label in labels if label[0] >= 0]
            outcome = outcomes[tuple(index for index, _ in drawn)]
            yield int(children[outcome]), values, reduce(ex.multiply, (p for _, p in drawn))


def _held_to_its_set(
    choice: Choose, option: Node, point: ExactPoint, table: PolicyTable
) -> tuple[Node, Node]:
    """A formula for the choice, and a condition under which its value is allowed.

    The option is clipped to the interval's closed ends, since balls cannot show that an irrational
    value is exactly at an end.
    """
    sees_the_past = len(table.options) > 1 or not names(option) <= {STEPS, *point}
    if (sees_the_past and not choice.predictable) or (
        choice.within is None and option not in choice.options
    ):
        raise UndecidedError
    condition: Node = number(1)
    if (within := choice.within) is None:
        return option, condition
    if not within.low_open and within.low != MINUS_OO:
        option = Apply("max", (option, within.low))
    if not within.high_open and within.high != OO:
        option = Apply("min", (option, within.high))
    above, below = within.conditions(option)
    needed = [above] if within.low_open and within.low != MINUS_OO else []
    needed += [below] if within.high_open and within.high != OO else []
    for part in needed or [Apply("not", (within.is_empty,))]:
        condition = Apply("and", (condition, part))
    return option, condition
