"""A policy that was found in floats, as exact laws and choices for the kernel to evaluate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from martingauge.checks.claims.backends.base import Backend
from martingauge.checks.claims.backends.outcomes import evaluated
from martingauge.checks.claims.policies.moves import Scales
from martingauge.checks.claims.results import CaseResult, PolicyRows
from martingauge.theory.classes import LawClass
from martingauge.theory.kernel.counterexample import STOP, PolicyTable
from martingauge.theory.language import Node
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import Law, discrete
from martingauge.theory.process import HORIZON, STEPS
from martingauge.theory.solvers.control import PICK, Dynamics, Layer, Strategy


def _centred(atoms: Sequence[Fraction], masses: Sequence[Fraction]) -> list[Fraction]:
    """Rescale the mass below 0 to balance that above, and then all of it to add up to 1."""
    pairs = list(zip(atoms, masses, strict=True))
    below, above = (sum(abs(z) * p for z, p in pairs if z * sign > 0) for sign in (-1, 1))
    balanced = [p * above / below if z < 0 else p for z, p in pairs]
    return [p / sum(balanced) for p in balanced]


def _member(laws: LawClass, atoms: list[Fraction], masses: Array) -> Law:
    """The centred law with about these masses. Its variance is round, if that is in the class."""
    if len(atoms) == 3 and laws.margin == 0:
        variance = Fraction(f"{masses @ np.array(atoms, dtype=float) ** 2:.6g}")
        turns = (atoms, atoms[1:] + atoms[:1], atoms[2:] + atoms[:2])
        plain = [(variance + b * c) / ((a - b) * (a - c)) for a, b, c in turns]
        is_close = np.allclose(np.array(plain, dtype=float), masses, rtol=1e-5, atol=0)
        if is_close and laws.contains(law := discrete(atoms, plain)):
            return law
    digits = 6 if laws.margin else 12
    return discrete(atoms, _centred(atoms, [Fraction(f"{p:.{digits}g}") for p in masses]))


def _table(
    backend: Backend,
    point: ExactPoint,
    strategy: Strategy,
    choice: Scales,
    fractions: Mapping[float, Fraction] | None,
) -> PolicyTable:
    """The strategy as an automaton. Its atoms are the `fractions`, or else those of a given law.

    Where a path may not stop, the dropped states go on together in one further node of each layer.
    """
    moves, draw, task = strategy.moves, backend.task.source.draws[0], backend.task
    members = draw.laws.substituted(point) if isinstance(draw.laws, LawClass) else None
    grid, laws_per_pick = np.broadcast_to(moves.atoms, moves.shape), len(moves.atoms)
    laws_per_pick //= len(choice.picks) if laws_per_pick > 1 else 1
    picks: dict[int, int] = {}
    numbers: dict[tuple[float, ...], int] = {}
    laws = list(backend.laws(point)) if fractions is None else []
    outcomes: list[dict[tuple[int, ...], int]] = []

    def move(layer: Layer, state: int) -> tuple[int, int]:
        drawn = layer.probabilities[state] > 0
        places, masses = layer.atoms[state, drawn], layer.probabilities[state, drawn]
        z, option = grid[layer.options[state], places].tolist(), layer.options[state]
        key = (*z, *(float(f"{p:.7g}") for p in masses))
        if key not in numbers:
            numbers[key] = len(numbers)
            given = places.tolist() if fractions is None else range(len(z))
            outcomes.append({(atom,): branch for branch, atom in enumerate(given)})
            if fractions is not None and members is not None:
                laws.append({draw.name: _member(members, [fractions[x] for x in z], masses)})
        return picks.setdefault(option // laws_per_pick, len(picks)), numbers[key]

    made = [
        {x: move(layer, x) for x in np.flatnonzero(layer.options != STOP).tolist()}
        for layer in strategy.layers
    ]
    table, children = [], []
    for t in range(int(backend.evaluators(point[HORIZON], {}))):
        layer = strategy.layers[min(t, len(made) - 1)]
        size = len(layer.masses) + 1 if t < len(made) else 1
        rest = len(strategy.layers[t + 1].masses) if t + 1 < len(made) else 0
        codes, ahead = np.full(size, STOP), np.full((size, max(map(len, outcomes))), rest)
        if not task.may_stop:
            codes[np.append(layer.dropped, True)[-size:]] = 0
        for state, (pick, law) in made[t].items() if t < len(made) else ():
            codes[state] = pick * len(laws) + law
            ahead[state, : layer.children.shape[1]] = layer.children[state]
        table.append(codes)
        children.append(ahead)
    options = [{x.name: choice.option(pick) for x in task.source.choices} for pick in picks]
    return PolicyTable(options, laws, outcomes, table, children)


def _rows(dynamics: Dynamics, strategy: Strategy) -> list[PolicyRows]:
    """What the policy does in each state in which it goes on."""
    moves, parts, width = strategy.moves, [], max(x.atoms.shape[1] for x in strategy.layers)
    grid, picks = (np.broadcast_to(x, moves.shape) for x in (moves.atoms, moves.picks[:, None]))
    formula: Node | None = next((x.options[0] for x in dynamics.process.choices), None)
    for t, layer in enumerate(strategy.layers):
        going = layer.options != STOP
        states, options = {k: x[going] for k, x in layer.states.items()}, layer.options[going]
        values = {**dynamics.parameters, **states, STEPS: t, PICK: picks[options, 0]}
        zeros, padding = np.zeros(len(options)), ((0, 0), (0, width - layer.atoms.shape[1]))
        parts.append(
            (
                t + zeros,
                layer.masses[going],
                (dynamics.evaluate(formula, values) if formula else 1) + zeros,
                np.pad(grid[options[:, None], layer.atoms[going]], padding),
                np.pad(layer.probabilities[going], padding),
                *states.values(),
            )
        )
    times, masses, scales, atoms, chances, *values_ = map(np.concatenate, zip(*parts, strict=True))
    statistics = dict(zip(dynamics.statistics, values_, strict=True))
    return [PolicyRows(times, statistics, masses, scales, atoms, chances)]


def confirmed(
    backend: Backend,
    point: ExactPoint,
    dynamics: Dynamics,
    strategy: Strategy,
    choice: Scales,
    fractions: Mapping[float, Fraction] | None,
) -> CaseResult:
    """What the kernel finds for this strategy."""
    table = _table(backend, point, strategy, choice, fractions)
    return evaluated(backend, point, table, partial(_rows, dynamics, strategy))
