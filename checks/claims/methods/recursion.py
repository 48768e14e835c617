"""Finite laws: recursion over every state, forwards, or backwards where the rule is free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np

from martingauge.checks.claims.gauge import HUGE
from martingauge.checks.claims.methods import states
from martingauge.checks.claims.methods.base import WORST_STOP, Method
from martingauge.checks.claims.methods.bench import OutOfReachError
from martingauge.checks.claims.methods.exact_walk import Path, State, Walk
from martingauge.checks.claims.methods.results import Estimate, Finding, exact_estimate, mean_over
from martingauge.checks.claims.methods.rules import worst_weights
from martingauge.checks.claims.methods.scales import is_steady
from martingauge.checks.claims.methods.states import STOP, Graph
from martingauge.checks.claims.numbers import Batch, ExactPoint, Point
from martingauge.checks.claims.telling.pictures import ROWS, outcome_table, stopping_picture
from martingauge.checks.exhibits import Exhibit
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import Array
from martingauge.theory.language.tree import number

EDGES = 300_000  # of one graph, at standard effort
EDGES_IF_ASKED = 5_000_000  # at a horizon that the claim names, or for a walk on two atoms
HELD_AT_ONCE = 3_000_000
IN_CACHE = 15_000
EXACT_STATES = 400_000  # to confirm a violation
SECOND_LOOK_STATES = 6_000


class Recursion(Method):
    name = "exact"
    jumps = True

    def __post_init__(self) -> None:
        super().__post_init__()
        stop = self.problem.stop
        self.may_stop, self.stop = stop == "any", None if isinstance(stop, str) else stop
        readers = (
            *self.gauge.payoffs,
            *self.stakes.options,
            *filter(None, [self.stop, self.problem.no_scale]),
        )
        self.dynamics = states.dynamics(self.problem, *readers)
        self.free = self.may_stop or self.stakes.free or self.member.adaptive
        self.cached = lru_cache(maxsize=2)(self._build)

    @cached_property
    def named_horizons(self) -> tuple[int, ...]:
        least, _, listed = self.domain.horizons
        return listed or (least,)

    def graph(self, point: Point) -> Graph | None:
        return self.cached(tuple((name, point[name]) for name in sorted(self.process_names)))

    def _build(self, values: tuple[tuple[str, float], ...]) -> Graph | None:
        process = dict(values)
        laws, n, scales = self.finite_laws(process), int(process["n"]), self.stakes.options
        if not laws or not all(np.isfinite(z * p).all() for z, p in laws):
            return None
        is_walk = len(laws) == 1 and len(laws[0][0]) == 2 and bool(laws[0][1].all())
        if (
            is_walk
            and is_steady(self.problem, self.stakes)
            and self.dynamics.keys() <= states.BY_COUNT.keys()
        ):
            if n * n > EDGES_IF_ASKED:
                raise OutOfReachError
            self.setup_cost += 250 + 0.01 * n * n
            return states.counted(
                self.numbers, list(self.dynamics), process, scales[0], laws[0], self.stop
            )
        asked = n in self.named_horizons and self.member.principal and not self.stakes.knobs
        limit = (EDGES_IF_ASKED if asked else EDGES * self.bench.effort) / self.bulk
        graph = states.explored(
            self.numbers,
            self.dynamics,
            process,
            scales,
            laws,
            self.stop,
            self.problem.no_scale,
            limit,
        )
        self.setup_cost += (
            250 + n * (30 + 20 * len(self.dynamics) + 12 * len(scales)) + 0.06 * graph.edges
        )
        return graph

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate | None:
        if (graph := self.graph(process)) is None:
            return None
        size = graph.size * len(self.gauge.slots) if self.free else len(graph.final[1])
        self.bench.require(size * count * (0.01 + 0.001 * self.gauge.work))
        return Estimate.in_blocks(partial(self._block, graph), batch, count, HELD_AT_ONCE // size)

    def _block(self, graph: Graph, batch: Batch, count: int) -> Estimate:
        if not self.free:
            return mean_over(self.gauge, *graph.final, batch, count)
        payoffs = self._payoffs(graph, batch, count)
        solve = partial(graph.best, payoffs, may_stop=self.may_stop)
        terms, _, calls = worst_weights(self.gauge, batch, count, solve)
        # Rounding is relative to the payoffs' size, which their mean hides if they change sign.
        least, most = payoffs.min(axis=0), payoffs.max(axis=0)
        sizes = np.where(least * np.sign(most) < 0, np.minimum(-least, most), 0.0)
        edges = graph.edges * (1 + len(graph.chances) / 8)
        cost = calls * (14 * len(graph.children) + 0.004 * edges * terms.size)
        cost += 60 + self.gauge.work * (8 + 0.001 * graph.size * count)
        return exact_estimate(terms, sizes, np.maximum(-least, most) >= HUGE, cost)

    def _payoffs(self, graph: Graph, batch: Batch, count: int) -> Array:
        first = 1 if self.may_stop or self.stop else int(graph.bounds[-2])  # no path ends before it
        payoffs = np.zeros((graph.size, len(self.gauge.slots), count))
        weights, rows = self.gauge.first_weights(batch, count), IN_CACHE // count + 1
        for start in range(first, graph.size, rows):
            here = slice(start, start + rows)
            values = {**batch, **{name: x[here, None] for name, x in graph.statistics.items()}}
            for place, payoff in enumerate(self.gauge.pay(values, weights)):
                payoffs[here, place] = payoff
        return payoffs

    def moves(self, graph: Graph, point: Point) -> list[Array]:
        batch = {name: np.array([value]) for name, value in point.items()}
        payoffs = self._payoffs(graph, batch, 1)
        solve = partial(graph.best, payoffs, may_stop=self.may_stop)
        moves: list[Array] = []
        solve(worst_weights(self.gauge, batch, 1, solve, rounds=5)[1], moves=moves)
        return moves

    def walk(self, graph: Graph, exact: ExactPoint) -> Walk:
        values, scales = self.numbers.values(exact), self.stakes.options
        return Walk(self.gauge, graph, self.dynamics, scales, self.laws(exact), values, self.stop)

    def settle(self, point: Point, exact: ExactPoint, suspect: bool) -> Finding:
        graph = self.graph(point)
        assert graph is not None
        if not suspect and graph.size > SECOND_LOOK_STATES:
            raise OutOfReachError
        walk, moves, laws = self.walk(graph, exact), self.moves(graph, point), self.laws(exact)
        negligible = 0.0
        if all(self.gauge.events) and graph.size > 20_000:
            negligible = 1e-6 * self.estimate_at(point).terms.min() / graph.size
        terms = walk.follow(moves, negligible, EXACT_STATES / self.bulk)
        used = [laws[place] for place in sorted(walk.used)]
        paths = list(islice(walk.paths(moves), ROWS + 1)) if walk.n <= 40 else []
        paths = paths if len(paths) <= ROWS else []
        finding = self.finding(
            exact, terms, used, partial(self._exhibits, walk, moves, paths, point)
        )
        if paths and self.stakes.free:
            finding = replace(finding, scale=_scales_in_words([path for path, _ in paths]))
        if paths and finding.stop == WORST_STOP:
            ends = "; ".join(f"ζ = {_listed(path.draws)}" for path, _ in paths)
            finding = replace(finding, stop=f"after {ends}")
        return finding

    def proves(self, point: Point, exact: ExactPoint) -> bool:
        """Whether the claim holds at this point for every stopping time, in exact arithmetic."""
        graph, gauge = self.graph(point), self.gauge
        if graph is None or not self.may_stop:
            return graph is not None and super().proves(point, exact)
        values, count = self.numbers.values(exact), len(gauge.slots)

        def excess(place: int) -> ex.Exact:
            sides = gauge.exact_sides(values, [ex.rational(i == place) for i in range(count)])
            return ex.subtract(sides.small, sides.big)

        weights = [ex.subtract(excess(place), excess(-1)) for place in range(count)]
        worst = ex.add(self.walk(graph, exact).greatest(weights), excess(-1))
        return gauge.affine and ex.surely(
            ex.EXACT.operations["<" if gauge.strict else "<="](worst, ex.NO)
        )

    def exact_work(self, point: Point) -> float:
        graph = self.graph(point)
        return np.inf if graph is None else graph.edges * self.bulk

    def _exhibits(
        self, walk: Walk, moves: list[Array], paths: list[tuple[Path, State]], point: Point
    ) -> list[Exhibit]:
        graph = walk.graph
        if paths:
            rows = [
                ({"scales": path.scales, "ζ": path.draws}, path.chance, end, walk.pay(end))
                for path, end in paths
            ]
            return [outcome_table(self.gauge, rows, complete=True)]
        if "M" not in graph.statistics or not (self.may_stop or self.stop):
            return []
        # The rule also stops where the event is out of reach, which is not worth showing.
        event = self.gauge.lone_event if self.may_stop else None
        matters = (
            self.numbers(event or number(1), {**point, **graph.statistics}) + np.zeros(graph.size)
            == 1
        )
        reached, steps, sums = np.zeros(1, dtype=np.intp), [], []
        for t, move in enumerate(moves):
            stopped = reached[move[reached] == STOP]
            stopped = stopped[matters[graph.bounds[t] + stopped]]
            steps.append(np.full(len(stopped), t))
            sums.append(graph.statistics["M"][graph.bounds[t] + stopped])
            going = reached[move[reached] != STOP]
            option, law = np.divmod(move[going], len(graph.chances))
            reached = np.unique(graph.children[t][going, option][graph.chances[law] > 0])
        return stopping_picture("T", np.concatenate(steps), np.concatenate(sums))


def _listed(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _scales_in_words(paths: Sequence[Path]) -> str:
    choices = {tuple(p.draws[:t]): scale for p in paths for t, scale in enumerate(p.scales)}
    words = [
        f"{scale:.6g} {f'after ζ = {_listed(past)}' if past else 'at first'}"
        for past, scale in sorted(choices.items(), key=lambda choice: len(choice[0]))
        if scale or not past
    ]
    return "; ".join(words + ["else 0"] * (len(words) < len(choices)))
