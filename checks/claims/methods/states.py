"""Every state that a process with finite laws can reach, step by step, and its best rule.

Paths that lead to the same statistics are merged, so a walk of n steps has about n²/2 states and
not 2ⁿ. Where the claim leaves a choice (to stop, a scale, a law), the best one is found backwards
from the horizon. All of this is in floats; `exact_walk` repeats it rigorously.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from martingauge.checks.claims.methods.base import NO_SCALE
from martingauge.checks.claims.methods.bench import OutOfReachError
from martingauge.checks.claims.numbers import Batch, Numbers, Point, distinct
from martingauge.checks.claims.problem import Problem
from martingauge.theory.errors import InputError
from martingauge.theory.language import Name, Node, names, substitute
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number
from martingauge.theory.laws import formula

SCALE, NOISE, VARIANCE = (Name(f"step {part}") for part in ("scale", "noise", "variance"))
STEP = {"s": SCALE, "zeta": NOISE, "variance": VARIANCE}
UPDATES = {
    "M": "M + s*zeta",
    "V": "V + s**2",
    "Q": "Q + (s*zeta)**2",
    "W": "W + s**2*variance",
    "Mmax": "max(Mmax, M + s*zeta)",
    "Mabs": "max(Mabs, abs(M + s*zeta))",
    "T": "T + 1",
    "last": "zeta",
}
#: With a steady scale s and a law on two atoms a and b, after k draws of b in T steps.
BY_COUNT = {
    "M": "s*(k*b + (T - k)*a)",
    "V": "T*s**2",
    "Q": "s**2*(k*b**2 + (T - k)*a**2)",
    "W": "-T*s**2*a*b",
    "T": "T",
}
STOP = -1


def dynamics(problem: Problem, *readers: Node) -> dict[str, tuple[Node, Node]]:
    """The start and the step of each statistic on which these formulas depend."""
    known: dict[str, tuple[Node, Node]] = {
        name: (number(0), substitute(formula(step), STEP)) for name, step in UPDATES.items()
    }
    own = {"s": SCALE, "zeta": NOISE}
    known |= {name: (start, substitute(step, own)) for name, (start, step) in problem.state.items()}
    wanted = {"T"} | (names(*readers) & known.keys())
    while more := (names(*(known[name][1] for name in wanted)) & known.keys()) - wanted:
        wanted |= more
    return {name: pair for name, pair in known.items() if name in wanted}


@dataclass(frozen=True, eq=False)
class Graph:
    """The states after t steps are `bounds[t]` up to `bounds[t + 1]`.

    `children[t][state, scale, outcome]` counts within the next step's states. Outcome o is the atom
    `outcomes[o]`, and has the chance `chances[law, o]`. `halted` marks where the claim's own
    stopping rule holds.
    """

    statistics: Batch
    bounds: Array
    children: Sequence[Array]
    outcomes: Array
    chances: Array
    halted: Array | None = None

    @property
    def size(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def edges(self) -> int:
        return sum(children.size for children in self.children)

    @cached_property
    def final(self) -> tuple[Batch, Array]:
        """Where the paths end, and with what chance, when there is nothing to choose."""
        mass: Array = np.ones(1)
        ended = np.zeros(self.size)
        for t, children in enumerate(self.children, 1):
            here = slice(self.bounds[t], self.bounds[t + 1])
            flows = np.outer(mass, self.chances[0]).ravel()
            mass = np.bincount(children.ravel(), flows, here.stop - here.start)
            last = t == len(self.children)
            ended[here] = mass * (last or (self.halted is not None and self.halted[here]))
            mass = mass - ended[here]
        kept = ended > 0
        return {name: values[kept] for name, values in self.statistics.items()}, ended[kept]

    def best(
        self, payoffs: Array, weights: Array, may_stop: bool, moves: list[Array] | None = None
    ) -> Array:
        """Each term's mean under the rule that maximises their weighted sum, at each point.

        `payoffs[state, term, point]`, and `weights[term, point]`. `moves` gets, for each step and
        state, STOP or the chosen scale and law as scale * laws + law.
        """
        single = len(weights) == 1
        payoffs = payoffs * np.where(weights < 0, -1, 1) if single else payoffs
        values = payoffs[self.bounds[-2] :]
        for t in range(len(self.children) - 1, -1, -1):
            here, children = slice(self.bounds[t], self.bounds[t + 1]), self.children[t]
            ahead = values[children].reshape(-1, children.shape[2], values[0].size)
            options = (self.chances @ ahead).reshape(len(children), -1, *weights.shape)
            move = np.zeros((len(children), 1, weights.shape[1]), dtype=int)
            if options.shape[1] == 1:
                values = options[:, 0]
            elif single and moves is None:
                values = options.max(axis=1)
            else:
                gains = options if single else (options * weights).sum(axis=2, keepdims=True)
                move = gains.argmax(axis=1)
                values = np.take_along_axis(options, move[:, None], axis=1)[:, 0]
            if t and (may_stop or self.halted is not None):
                now = payoffs[here]
                if self.halted is not None:
                    stop = self.halted[here, None, None]
                elif single:
                    stop = ~(now < values) & (values == values)
                else:
                    stop = ~(((now - values) * weights).sum(axis=1, keepdims=True) < 0)
                    stop &= ~np.isnan(values).any(axis=1, keepdims=True)
                values = np.where(stop, now, values)
                move = np.where(stop, STOP, move) if moves is not None else move
            if moves is not None:
                moves.insert(0, move[:, 0, 0])
        return np.asarray(values[0] * np.where(weights < 0, -1, 1) if single else values[0])


@lru_cache(maxsize=8)
def _triangle(n: int) -> tuple[Array, Array, Array, list[Array]]:
    bounds = np.cumsum(np.arange(n + 2))
    steps = np.repeat(np.arange(n + 1), np.arange(1, n + 2))
    pairs = (np.arange(n)[:, None] + [0, 1])[:, None]
    counts = np.arange(bounds[-1]) - bounds[steps]
    return bounds, steps.astype(float), counts.astype(float), [pairs[: t + 1] for t in range(n)]


def counted(
    numbers: Numbers,
    wanted: Sequence[str],
    point: Point,
    scale: Node,
    atoms: tuple[Array, Array],
    stop: Node | None,
) -> Graph:
    """The graph of a walk on two atoms, whose state is just how often each was drawn."""
    bounds, steps, counts, children = _triangle(int(point["n"]))
    values = {
        "a": atoms[0][0],
        "b": atoms[0][1],
        "s": numbers(scale, point),
        "k": counts,
        "T": steps,
    }
    statistics = {name: numbers(formula(BY_COUNT[name]), values) for name in wanted}
    halted = None if stop is None else _halts(numbers, stop, point, statistics, len(steps))
    return Graph(statistics, bounds, children, atoms[0], atoms[1][None], halted)


def _halts(numbers: Numbers, stop: Node, point: Point, statistics: Batch, count: int) -> Array:
    return np.broadcast_to(numbers(stop, {**point, **statistics}) == 1, count)


def explored(
    numbers: Numbers,
    rules: Mapping[str, tuple[Node, Node]],
    point: Point,
    scales: Sequence[Node],
    laws: Sequence[tuple[Array, Array]],
    stop: Node | None,
    no_scale: Node | None,
    limit: float,
) -> Graph:
    """The graph of any process with finite laws. It may have `limit` edges."""
    outcomes, variances, chances = _outcomes(laws, "W" in rules)
    layers = [{name: numbers(start, point).reshape(1) for name, (start, _) in rules.items()}]
    children, halts, n = [], [np.zeros(1, dtype=bool)], int(point["n"])
    for t in range(n):
        going = ~halts[-1]
        shape = (int(going.sum()), len(scales), len(outcomes))
        limit -= np.prod(shape) + 30
        if limit < np.prod(shape) * (n - t - 1) * (stop is None):
            raise OutOfReachError
        children.append(np.zeros((len(going), *shape[1:]), dtype=np.intp))
        before = {**point, **{name: x[going, None, None] for name, x in layers[-1].items()}}
        if no_scale is not None and (numbers(no_scale, before) == 1).any():
            raise InputError(NO_SCALE)
        stakes = np.empty((*shape[:2], 1))
        for place, scale in enumerate(scales):
            stakes[:, place : place + 1] = numbers(scale, before)
        before |= {SCALE.name: stakes, NOISE.name: outcomes, VARIANCE.name: variances}
        after = {
            name: (numbers(step, before) + np.zeros(shape)).ravel()
            for name, (_, step) in rules.items()
        }
        if np.isnan(stakes).any():
            raise InputError(f"scale: it is undefined on some path, after {t} step(s).")
        if not going.any():  # every path has ended: one idle state fills each later step
            layers.append({name: x[:1] for name, x in layers[-1].items()})
            halts.append(np.ones(1, dtype=bool))
            continue
        first, group = distinct(list(after.values()))
        children[-1][going] = group.reshape(shape)
        layers.append({name: values[first] for name, values in after.items()})
        nowhere = np.zeros(len(first), dtype=bool)
        halts.append(
            nowhere if stop is None else _halts(numbers, stop, point, layers[-1], len(first))
        )
    statistics = {name: np.concatenate([layer[name] for layer in layers]) for name in rules}
    bounds = np.cumsum([0, *map(len, halts)])
    halted = None if stop is None else np.concatenate(halts)
    return Graph(statistics, bounds, children, outcomes, chances, halted)


def _outcomes(laws: Sequence[tuple[Array, Array]], by_variance: bool) -> tuple[Array, Array, Array]:
    """The distinct atoms of all the laws, their laws' variances, and each law's chance of each."""
    laws = [(z[p > 0], p[p > 0]) for z, p in laws]
    owner = np.concatenate([np.full(len(z), place) for place, (z, _) in enumerate(laws)])
    z, chance = (np.concatenate(part) for part in zip(*laws, strict=True))
    variance = np.bincount(owner, chance * z**2)[owner]
    first, group = distinct([z, variance] if by_variance else [z])
    table = np.zeros((len(laws), len(first)))
    np.add.at(table, (owner, group), chance)
    return z[first], variance[first], table
