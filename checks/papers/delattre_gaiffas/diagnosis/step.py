"""One step of a process as formulas in the state before it and in that step's draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb

from martingauge.sim.named import is_named
from martingauge.theory.centring.named import STANDARD, listed
from martingauge.theory.language import Apply, Name, Node, names, spans, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.arrays import Tensor
from martingauge.theory.language.building import ZERO
from martingauge.theory.language.elements import ARRAY_EXACT, ARRAY_FLOATS
from martingauge.theory.language.floats import Array
from martingauge.theory.language.spans import EVERYTHING, Span
from martingauge.theory.language.tokens import FormulaError
from martingauge.theory.language.tree import number, operations, rewrite
from martingauge.theory.laws import Law
from martingauge.theory.process import (
    HORIZON,
    STEPS,
    Choose,
    Distribution,
    Draw,
    Interpreter,
    Line,
    Process,
)
from martingauge.theory.process.model import LawSet, dependants

MAX_SIZE = 2_000  # operations in a formula, past which it is left to the draws
#: Each pass over a step bounds the statistics that read only what the passes before it bounded.
PASSES = 3
UNSEEN = 1e-5  # an atom with a lower probability is drawn too seldom to estimate its effect


@dataclass(frozen=True, eq=False)
class Step:
    """`after` has each statistic after a step, and `laws` the law of each draw that it reads.

    Parameters, and statistics that never change, are written out. `start` has the formulas of the
    first state, in the draws with the `first_laws`.
    """

    process: Process
    n: int
    start: Mapping[str, Node]
    first_laws: Mapping[str, LawSet]
    after: Mapping[str, Node]
    laws: Mapping[str, LawSet]

    @classmethod
    def of(cls, process: Process, params: Mapping[str, float], n: int) -> Step | None:
        """None if a parameter is infinite, or the formulas grow too large."""
        if not all(map(math.isfinite, params.values())):
            return None
        known = {name: number(x) for name, x in {HORIZON: n, **params}.items()}
        start, first_laws = _run(process.start, {**known, STEPS: ZERO}, "first draw")
        changing = {STEPS, *(line.name for line in process.step)}
        fixed = {k: x for k, x in start.items() if k not in changing and not names(x)}
        after, laws = _run(process.step, fixed, "draw")
        formulas = [*start.values(), *after.values(), *(x for y in laws.values() for x in y.args)]
        if any(x.size > MAX_SIZE for x in formulas):
            return None
        return cls(process, n, start, first_laws, after, laws)

    def new(self, name: str) -> Node:
        return self.after.get(name, Name(name))

    def reads(self, node: Node) -> set[str]:
        """The draws and the state that it depends on, also through the arguments of its draws."""
        links = [(x, frozenset([k])) for k, law in self.laws.items() for x in names(*law.args)]
        return dependants(names(node), links)

    def ancestors(self, name: str) -> set[str]:
        """The draws and the state that reach this statistic, in its own step or in later ones."""
        links = [(x, frozenset([k])) for k in self.after for x in self.reads(self.new(k))]
        return dependants([name], links)

    def sources(self, name: str) -> list[LawSet]:
        """The laws of the draws among those."""
        read = self.ancestors(name)
        return [law for key, law in self.laws.items() if key in read]

    def draws(self, node: Node) -> list[str]:
        """The draws that it depends on, in the order in which they are made."""
        read = self.reads(node)
        return [name for name in self.laws if name in read]

    def span(self, node: Node) -> Span:
        """An interval that holds it at each of the n steps."""
        return span_of(node, self._ranges)

    def after_step(self, first: int) -> Step:
        """Without the branches that are taken only before step `first`."""
        clock = {STEPS: spans.hull(arb(first), arb(self.n - 1))}

        def settled(part: Node) -> Node | None:
            if isinstance(part, Apply) and part.op == "where" and names(part.args[0]) == {STEPS}:
                low, high = span_of(part.args[0], clock)
                return rewrite(part.args[1 if low == 1 else 2], settled) if low == high else None
            return None

        laws = {
            name: replace(law, args=tuple(rewrite(x, settled) for x in law.args))
            for name, law in self.laws.items()
        }
        return replace(
            self, after={k: rewrite(x, settled) for k, x in self.after.items()}, laws=laws
        )

    @cached_property
    def _ranges(self) -> dict[str, Span]:
        drawn = _supports(self.first_laws, {})
        first = {name: span_of(x, drawn) for name, x in self.start.items()}
        clock = {STEPS: spans.hull(arb(0), arb(self.n - 1))}
        state = {name: x for name, x in first.items() if name not in self.after}
        for _ in range(PASSES):
            known = _supports(self.laws, state | clock)
            later = {name: span_of(self.new(name), known) for name in first}
            state = {name: spans.hull(*first[name], *later[name]) for name in first}
        return _supports(self.laws, state | clock)


def _run(
    lines: Sequence[Line], known: Mapping[str, Node], kind: str
) -> tuple[dict[str, Node], dict[str, LawSet]]:
    laws: dict[str, LawSet] = {}

    def resolve(line: Draw | Choose, values: Mapping[str, Node]) -> dict[str, Node]:
        if isinstance(line, Choose):
            return {line.name: substitute(line.options[0], values)}
        law = line.mapped(lambda node: substitute(node, values)).laws
        laws[name := f"{kind} {len(laws) + 1}"] = law
        variance = {line.variance: law.variance} if isinstance(law, Law) else {}
        return {line.name: Name(name), **variance}

    return Interpreter.symbolic(lines).run(known, resolve), laws


def _supports(laws: Mapping[str, LawSet], known: Mapping[str, Span]) -> dict[str, Span]:
    found = dict(known)
    for name, law in laws.items():
        ends = [span_of(end, found) for end in support(law)] or [EVERYTHING]
        found[name] = spans.hull(*(side for end in ends for side in end))
    return found


def span_of(node: Node, known: Mapping[str, Span]) -> Span:
    """An interval that holds it where its names lie in these. Others may be anything."""
    if not operations(node) <= ARRAY_EXACT.operations.keys():
        return EVERYTHING
    try:
        value = ARRAY_EXACT.evaluate(node, {x: known.get(x, EVERYTHING) for x in names(node)})
    except FormulaError:  # a statistic that is an array was taken for a number
        return EVERYTHING
    return EVERYTHING if value is ex.UNDEFINED or isinstance(value, Tensor) else ex.span(value)


def floats(node: Node, values: Mapping[str, Array | float]) -> Array:
    """Its values on a batch of states. They are NaN if it needs more than numbers."""
    try:
        with np.errstate(all="ignore"):
            value = ARRAY_FLOATS.evaluate(node, values)
    except (FormulaError, KeyError):
        return np.array(np.nan)
    return np.array(np.nan) if isinstance(value, Tensor) else np.asarray(value, dtype=float)


def is_known(law: LawSet) -> bool:
    """Whether it is one law, whose formulas we have."""
    return isinstance(law, Law) or is_named(Draw("", law))


def is_discrete(law: LawSet) -> bool:
    """Whether it is known to have no density."""
    if isinstance(law, Law):
        return bool(law.atoms or law.family.lattice)
    return is_known(law) and isinstance(law, Distribution) and bool(law.kind.atoms or law.kind.mass)


def support(law: LawSet) -> list[Node]:
    """Points whose range holds every draw. There are none for a law that is not known."""
    if not is_known(law):
        return []
    if isinstance(law, Law):
        return [z for z, _ in law.atoms] or [*law.support]
    assert isinstance(law, Distribution)
    return [law.formula(end) for end in law.kind.support]


def atoms(law: LawSet) -> list[tuple[Node, Node]]:
    """The values and the probabilities of a finite law, if they can be written out."""
    if isinstance(law, Law) or not is_known(law):
        return [*law.atoms] if isinstance(law, Law) else []
    assert isinstance(law, Distribution)
    if law.name == "Categorical" and not listed(law):
        chances = law.args[0]
        size = floats(Apply("len", (chances,)), dict.fromkeys(names(chances), np.zeros(1)))
        count = int(np.nan_to_num(size).max())
        return [(number(k), Apply("index", (chances, number(k)))) for k in range(count)]
    return listed(law)


def rarest_atom(laws: Iterable[LawSet]) -> float | None:
    """The least fixed probability of an atom of these laws, if paths would hardly hold that one."""
    chances = (floats(p, {}) for law in laws for _, p in atoms(law))
    return min((float(p) for p in chances if 0 < p < UNSEEN), default=None)


def standard(law: LawSet) -> tuple[Node, Node, Law] | None:
    """The draw as its mean plus a scale times a draw from a centred law, if it has that form."""
    if isinstance(law, Law):
        return ZERO, *law.standardised
    if not (is_known(law) and isinstance(law, Distribution) and law.name in STANDARD):
        return None
    location, scale, family, *args = STANDARD[law.name]
    return law.formula(location), law.formula(scale), Law(family, tuple(map(law.formula, args)))
