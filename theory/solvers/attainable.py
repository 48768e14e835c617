"""The vectors of terms that deterministic policies attain on a graph of states.

A function of several means need not be largest under a policy that maximises any weighted sum of
them, and the worst policy may treat two paths to the same state differently. So backward induction
keeps a set of vectors for each state: that of stopping, and each way to average one vector from
each child. The sets grow doubly exponentially. A large one is thinned to one vector in each cell of
a grid, and past the first steps a state has only the vectors of a few given policies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from martingauge.theory.language.floats import Array
from martingauge.theory.solvers.state_graph import STOP, Automaton, StateGraph, distinct

MOST_STATES = 150  # that get sets of their own
#: Sums that are formed at the first step. The t-th gets a share 1/t² of this.
MOST_SUMS = 500_000
FEWEST = 24  # vectors to which a set may be thinned


class Vectors(NamedTuple):
    """One state's `terms[vector, term]`, each with its move and its children's vectors."""

    terms: Array
    moves: Array
    picks: Array

    def taken(self, rows: Array) -> "Vectors":
        return Vectors(*(x[rows] for x in self))


@dataclass(eq=False)
class Attainable:
    """The sets for `payoffs[state, term]`. It is `complete` if they hold every policy's vector.

    Past the first steps, a path follows one of the policies that maximise the sums with these
    `weights[term, policy]`. Thinning keeps the vectors that are best by the first weights.
    """

    graph: StateGraph
    payoffs: Array
    weights: Array
    may_stop: bool

    def __post_init__(self) -> None:
        graph, horizon = self.graph, len(self.graph.children)
        self.depth = min(max(int(np.searchsorted(graph.bounds, MOST_STATES)) - 1, 1), horizon)
        self.complete, self.sums = self.depth == horizon, 0
        columns = self.payoffs[:, :, None] + np.zeros(self.weights.shape)
        last = graph.values(columns, self.weights, self.may_stop, self.depth)
        following = list(last.swapaxes(1, 2))
        self.layers: list[list[Vectors]] = []
        for t in range(self.depth - 1, -1, -1):
            before = len(graph.children[max(t - 1, 0)])
            most = max(int((MOST_SUMS / before) ** 0.5 / max(t, 1)), FEWEST)
            sets = [self._of_state(t, i, following, most) for i in range(len(graph.children[t]))]
            self.layers.insert(0, sets)
            following = [each.terms for each in sets]

    @property
    def terms(self) -> Array:
        """The vectors at the start, as `[term, vector]`."""
        return self.layers[0][0].terms.T

    def _of_state(self, t: int, place: int, following: Sequence[Array], most: int) -> Vectors:
        graph, state = self.graph, self.graph.bounds[t] + place
        children, masses = graph.children[t][place], graph.outcomes.probabilities
        nowhere = np.zeros((1, len(masses)), dtype=np.intp)
        stop = Vectors(self.payoffs[state, None], np.array([STOP]), nowhere)
        if graph.halted is not None and t and graph.halted[state]:
            return stop
        found = [stop] if self.may_stop and t else []
        for move, ends in enumerate(children):
            sums = Vectors(np.zeros(stop.terms.shape), np.array([move]), nowhere)
            for outcome in np.flatnonzero(masses):
                sums, child = self._thinned(sums, most), following[ends[outcome]]
                rows, picks = np.divmod(np.arange(len(sums.terms) * len(child)), len(child))
                sums = sums.taken(rows)
                sums.terms[:] += masses[outcome] * child[picks]
                sums.picks[:, outcome] = picks
                self.sums += len(rows)
            found.append(sums if t == 0 and len(children) == 1 else self._thinned(sums, most))
        joined = Vectors(*map(np.concatenate, zip(*found, strict=True)))
        return self._thinned(joined, most) if t else joined

    def _thinned(self, vectors: Vectors, most: int) -> Vectors:
        """The distinct vectors or, if there are over `most`, the best in each cell of two grids.

        One grid spans all terms. The other leaves out the one that weighs most, and so follows the
        frontier closely.
        """
        if 1 < len(vectors.terms) <= 8 * most:
            vectors = vectors.taken(distinct(list(vectors.terms.T))[0])
        if len(terms := vectors.terms) <= most:
            return vectors
        self.complete = False
        spans, gains = np.ptp(terms, axis=0), terms @ self.weights[:, 0]
        shares = np.nan_to_num((terms - terms.min(axis=0)) / spans)
        heaviest, kept = (spans * abs(self.weights[:, 0])).argmax(), []
        for axes in (shares, np.delete(shares, heaviest, axis=1)):
            side = int((most / 2) ** (1 / max(axes.shape[1], 1)))
            cells = np.minimum(axes * side, side - 1).astype(int) @ side ** np.arange(axes.shape[1])
            best = np.full(most, -np.inf)
            np.fmax.at(best, cells, gains)
            rows = np.flatnonzero(gains == best[cells])
            kept += list(rows[np.unique(cells[rows], return_index=True)[1]])
        return vectors.taken(np.unique([0, *kept]))

    def automaton(self, vector: int) -> Automaton:
        """The policy that attains one of the vectors at the start."""
        graph, count, later = self.graph, self.weights.shape[1], list[list[Array]]()
        for weights in self.weights.T:
            later.append([])
            graph.optimum(self.payoffs[:, :, None], weights[:, None], self.may_stop, later[-1])
        found = Automaton([], [], [])
        for t, children in enumerate(graph.children):
            if t < self.depth:
                sets = self.layers[t] if t else [self.layers[0][0].taken(np.array([vector]))]
                _, moves, picks = map(np.concatenate, zip(*sets, strict=True))
                states = np.repeat(np.arange(len(sets)), [len(each.moves) for each in sets])
            else:
                moves = np.stack([each[t] for each in later], axis=1).ravel()
                states, own = np.divmod(np.arange(len(moves)), count)
                picks = own[:, None]
            ends = children[states, np.maximum(moves, 0)]
            if t + 1 < self.depth:
                firsts = np.cumsum([0, *(len(each.moves) for each in self.layers[t + 1])])[ends]
            else:
                firsts = ends * count
            for part, layer in zip(found, (moves, firsts + picks, states), strict=True):
                part.append(layer)
        return found
