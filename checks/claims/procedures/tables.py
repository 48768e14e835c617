"""The function's results on every sample from some atoms, and the probability of a failure.

Given how often each atom occurs, all orders of a sample are equally likely under every law. So the
share of those orders that have failed by some look depends on the target alone, and the probability
of a failure is its mean under the multinomial law. One table thus serves all laws on its atoms.

Counts that are very unlikely under all the laws concerned are left out. Their mass is known, as
what the rest lacks of 1, and counts against the claim.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy

from martingauge.checks.claims.procedures.calls import (
    REORDERED,
    Arguments,
    Function,
    agree,
    counts,
    require_zero_or_one,
)
from martingauge.theory.language.floats import Array

TAIL = 32.0  # a count is left out if it is beyond a tail of exp(−TAIL), which is 1e-14
HELD = 2_000_000  # numbers in one array of a computation, which is then 16 MB
MOST_COUNTS = 30_000_000  # in all layers; a table has at most a quarter as many samples
MOST_STEPS = 20_000  # from the first look to the last; each takes a pass through Python
CONFIRMED = 200  # failures of the closest case that are called again
BATCH = 8000  # samples between two tests of whether the table is still of use


@dataclass(frozen=True)
class Layer:
    """The ways to have `size` values of one arm: `counts[row, atom]`, in the order of `keys`."""

    size: int
    counts: Array
    keys: Array

    @classmethod
    def of(cls, size: int, least: Array, most: Array, room: float) -> Layer | None:
        """For laws whose masses lie between `least` and `most`, unless there are over `room` ways.

        Each count is confined by Bernstein's inequality, and that of a rare atom by P ≤ meanᵏ.
        """
        low, high = size * least, size * most
        reach = np.sqrt(2 * TAIL * np.minimum(high * (1 - least), size / 4)) + 2 * TAIL / 3
        rare = np.where(high < 1, TAIL / -np.log(high), np.inf)
        low = np.maximum(np.ceil(low - reach), 0).astype(np.int64)
        high = np.minimum(np.minimum(high + reach, rare), size).astype(np.int64)
        # What the later atoms take at least and at most.
        fewest, greatest = (x.sum() - x.cumsum() for x in (low, high))
        left, parts = np.array([size]), []
        for atom in range(len(low)):
            first = np.maximum(low[atom], left - greatest[atom])
            ways = np.maximum(np.minimum(high[atom], left - fewest[atom]) - first + 1, 0)
            if not 0 < ways.sum() <= min(room, MOST_COUNTS / len(low)):
                return None
            parent = np.repeat(np.arange(len(left)), ways)
            own = np.arange(len(parent)) + (first - ways.cumsum() + ways)[parent]
            left = left[parent] - own
            parts.append((parent.astype(np.int32), own.astype(np.min_scalar_type(size))))
        rows, found = np.arange(len(left)), np.empty((len(left), len(low)), parts[0][1].dtype)
        for atom, (parent, own) in reversed([*enumerate(parts)]):
            found[:, atom], rows = own[rows], parent[rows]
        keys = np.einsum("ij,j->i", found, _codes(len(low)), dtype=np.uint64)
        return cls(size, found[order := keys.argsort()], keys[order])

    def from_previous(self, previous: Layer) -> Any:
        """The probabilities of the counts one value earlier, given these, as a sparse matrix."""
        rows, atoms = np.nonzero(self.counts)
        keys = self.keys[rows] - _codes(self.counts.shape[1])[atoms]
        columns = np.minimum(previous.keys.searchsorted(keys), len(previous.keys) - 1)
        shares = self.counts[rows, atoms] / self.size * (previous.keys[columns] == keys)
        starts = rows.searchsorted(np.arange(len(self.keys) + 1))
        return scipy.sparse.csr_array(
            (shares, columns, starts), (len(self.keys), len(previous.keys))
        )

    @cached_property
    def _log_ways(self) -> tuple[Any, Array]:
        """The counts as floats, and the logarithms of their multinomial coefficients."""
        found = self.counts if self.counts.shape[1] < 10 else scipy.sparse.csr_array(self.counts)
        logs = (scipy.special.gammaln(column + 1.0) for column in self.counts.T)
        return found.astype(float), math.lgamma(self.size + 1) - reduce(np.add, logs)

    def probabilities(self, masses: Array) -> Array:
        """The multinomial probability of each row, for each column of `masses[atom, law]`."""
        found, ways = self._log_ways
        logs = found @ np.maximum(np.log(np.maximum(masses, 0)), -1e6)
        logs += ways[:, None]
        np.exp(logs, out=(found := np.zeros_like(logs)), where=logs > -100)  # it is slow far out
        return np.asarray(found)


def _codes(count: int) -> Array:
    """The weights of a linear hash of counts: the powers of a large odd number, modulo 2⁶⁴."""
    return np.cumprod(np.full(count, 0x9E3779B97F4A7C15, dtype=np.uint64))


def _mean(shares: Array, weights: Sequence[Array]) -> Array:
    """Over `shares[row of each arm, law or 1]`, with `weights[row, law]` for each arm."""
    if shares.shape[-1] == 1:
        shares, weights = shares[..., 0] @ weights[-1], weights[:-1]
    for each in reversed(weights):
        shares = np.einsum("...ij,ij->...j", shares, each)
    return shares


class Table(ABC):
    """`results[look]` has an axis over each arm's samples, and `layers[look][arm]` their counts.

    Filling it counts as `calls`. `work` is the number of operations that one more target takes.
    """

    work: float
    calls: float

    def __init__(
        self, function: Function, atoms: Sequence[Array], layers: Sequence[Sequence[Layer]]
    ) -> None:
        self.function, self.atoms, self.layers = function, atoms, layers
        self.results: list[Array] = []
        self._known: tuple[tuple[float, float], Array] | None = None
        self.states = math.prod(len(layer.keys) for layer in layers[-1])

    @abstractmethod
    def rows(self, look: int) -> Sequence[Array]:
        """For each arm, the row of each of its samples in the layer."""

    @abstractmethod
    def arguments(self, look: int, samples: Sequence[Array]) -> Arguments:
        """For the samples with these numbers in each arm."""

    @abstractmethod
    def failed(self, low: Array, high: Array) -> Iterator[Array]:
        """At each look, the share of orders that have failed for a target from `low` to `high`.

        Its axes are the rows of each arm's layer, and the targets. A range gives an upper bound.
        """

    @property
    def is_sorted(self) -> bool:
        """Whether a sorted sample stands for its other orders."""
        return False

    @property
    def is_guide(self) -> bool:
        """Whether it may only guide a search, as the function may read the order or be random."""
        return self.function.is_random or (self.is_sorted and not self.function.reads_counts)

    @cached_property
    def kept(self) -> Sequence[Array]:
        """For each arm and row of the last layer, the share of orders that were never left out."""
        return [np.ones(len(layer.keys)) for layer in self.layers[-1]]

    def fill(self, share: float, if_costly: float) -> bool:
        """Call the function on every sample, within a share of the calls that are left.

        It stops, and is false, if the table turns out to cost more than that, or to be of no use.
        """
        function, shapes = (
            self.function,
            [[*map(len, self.rows(k))] for k in range(len(self.layers))],
        )
        function.probe(self.arguments(-1, [np.array([count // 2]) for count in shapes[-1]]))
        each = zip(shapes, self.layers, strict=True)
        self.calls = sum(math.prod(x) * function.cost(layers[0].size) for x, layers in each)
        if self.calls > function.left * (if_costly if function.is_costly else share):
            return False
        function.tables += 1
        total = sum(map(math.prod, shapes))
        for look, shape in enumerate(shapes):
            parts, count = [], math.prod(shape)
            batch = int(min(BATCH, max(HELD / self.layers[look][0].size, 1)))
            batch = BATCH if function.claim.takes == "counts" else batch
            for start in range(0, count, batch):
                samples = np.unravel_index(np.arange(start, min(start + batch, count)), shape)
                parts.append(function.tested(self.arguments(look, samples), total, self.is_sorted))
                if function.reads_order if self.is_sorted else function.is_random and total > BATCH:
                    return False
            self.results.append(np.concatenate(parts).reshape(*shape, 2))
        return True

    def rates(self, masses: Sequence[Array], low: Array, high: Array) -> tuple[Array, Array]:
        """For each law and its targets, the probability of a failure, and the mass left out."""
        rates, dropped = np.empty(len(low)), np.empty(len(low))
        is_fixed = (low == low[:1]).all() and (high == high[:1]).all()
        width = max(len(layer.keys) for layer in self.layers[-1]) if is_fixed else self.states
        for start in range(0, len(low), step := max(HELD // 10 // width, 4)):
            part = slice(start, start + step)
            weights = [
                x.probabilities(y[:, part]) for x, y in zip(self.layers[-1], masses, strict=True)
            ]
            if not is_fixed:
                (shares,) = deque(self.failed(low[part], high[part]), maxlen=1)
            else:
                if self._known is None or self._known[0] != (low[0], high[0]):
                    self._known = (low[0], high[0]), deque(self.failed(low[:1], high[:1]), 1)[0]
                shares = self._known[1]
            rates[part] = _mean(shares, weights)
            dropped[part] = 1 - math.prod(x @ y for x, y in zip(self.kept, weights, strict=True))
        return np.minimum(rates, 1), np.maximum(dropped, 0)

    def by_look(self, masses: Sequence[Array], target: float) -> Array:
        """For one law, the probability of a failure up to each look."""
        each = zip(self.layers, self.failed(np.array([target]), np.array([target])), strict=True)
        return np.concatenate(
            [_mean(x, [*map(Layer.probabilities, own, masses)]) for own, x in each]
        )

    def example(
        self, masses: Sequence[Array], target: float, by_look: Array
    ) -> tuple[Sequence[Array], Array]:
        """A likely call that fails, at the look that adds most to the failures, and its result.

        The likeliest failures there are all called again, as a last test that they are not random.
        """
        look, function = int(np.diff(by_look, prepend=0).argmax()), self.function
        each = zip(self.layers[look], masses, self.rows(look), strict=True)
        chances = reduce(np.multiply.outer, (x.probabilities(y)[rows, 0] for x, y, rows in each))
        fails = np.flatnonzero(function.fails(self.results[look], target))
        likeliest = fails[np.argsort(-chances.ravel()[fails], kind="stable")[:CONFIRMED]]
        places = np.unravel_index(likeliest, chances.shape)
        again = function(args := self.arguments(look, places))
        function.is_random |= not agree(again, self.results[look][places], REORDERED)
        return [x[0] for x in args], again[0]


class CountTable(Table):
    """For a function of the counts alone. `steps[look][arm]` lead there from the look before."""

    @classmethod
    def of(
        cls,
        function: Function,
        atoms: Sequence[Array],
        masses: Sequence[Array],
        sizes: Sequence[int],
        calls: float,
    ) -> CountTable | None:
        """An empty table for laws like these, unless it would take too many calls or steps."""
        if sizes[-1] - sizes[0] > MOST_STEPS:
            return None
        boxes = [(x.min(axis=1), x.max(axis=1)) for x in masses]
        for own, (_, most) in zip(atoms, boxes, strict=True):
            if function.claim.takes == "counts":
                require_zero_or_one(own[most > 0])
        layers, steps, held, listed, work = [], [], 0, 0, 0.0
        now, since, looks = list[Layer](), [list[Any]() for _ in atoms], set(sizes)
        for size in range(sizes[0], sizes[-1] + 1):
            found = [Layer.of(size, *box, calls / function.cost(size)) for box in boxes]
            before, now = now, [layer for layer in found if layer]
            states = math.prod(len(layer.keys) for layer in now)
            held, work = held + sum(layer.counts.size for layer in now), work + states * len(now)
            listed += states if size in looks else 0
            calls -= states * function.cost(size) if size in looks else 0
            if len(now) < len(found) or calls < 0 or max(held, 4 * listed) > MOST_COUNTS:
                return None
            for own_steps, layer, previous in zip(since, now, before, strict=False):
                own_steps.append(layer.from_previous(previous))
            if size in looks:
                layers.append(now)
                steps.append(since)
                since = [[] for _ in atoms]
        table = cls(function, atoms, layers)
        terms = (
            len(x.keys) * min(x.size + 1, len(z)) + 20 * len(z)
            for x, z in zip(now, atoms, strict=True)
        )
        table.steps, table.work = steps, 2 * work + sum(terms)
        return table

    steps: Sequence[Sequence[Sequence[Any]]]

    @property
    def is_sorted(self) -> bool:
        return self.function.claim.takes == "sample" and self.layers[-1][0].size > 1

    def rows(self, look: int) -> Sequence[Array]:
        return [np.arange(len(layer.keys)) for layer in self.layers[look]]

    def arguments(self, look: int, samples: Sequence[Array]) -> Arguments:
        found = [x.counts[rows] for x, rows in zip(self.layers[look], samples, strict=True)]
        size, each = self.layers[look][0].size, zip(found, self.atoms, strict=True)
        if self.function.claim.takes == "counts":
            return counts([own @ atoms for own, atoms in each], size)
        ordered = ((own[:, atoms.argsort()], np.sort(atoms)) for own, atoms in each)
        return [
            np.repeat(np.tile(z, len(k)), k.ravel().astype(int)).reshape(-1, size)
            for k, z in ordered
        ]

    @cached_property
    def kept(self) -> Sequence[Array]:
        found = [np.ones(len(layer.keys)) for layer in self.layers[0]]
        for look in self.steps:
            for arm, steps in enumerate(look):
                found[arm] = reduce(lambda shares, step: step @ shares, steps, found[arm])
        return found

    @cached_property
    def _ends(self) -> list[tuple[Array, Array]]:
        return [self.function.ends(results[..., None, :]) for results in self.results]

    def failed(self, low: Array, high: Array) -> Iterator[Array]:
        shares = np.zeros(1)
        for (least, most), look in zip(self._ends, self.steps, strict=True):
            for arm, steps in enumerate(look):
                if steps:
                    first = shares.swapaxes(0, arm)
                    flat = reduce(lambda x, step: step @ x, steps, first.reshape(len(first), -1))
                    shares = flat.reshape(-1, *first.shape[1:]).swapaxes(0, arm)
            yield (shares := np.maximum(shares, (least > low) | (most < high)))


class SequenceTable(Table):
    """For any function. A sample's number in its arm has the atoms' numbers as its digits."""

    @classmethod
    def of(
        cls, function: Function, atoms: Sequence[Array], sizes: Sequence[int], calls: float
    ) -> SequenceTable | None:
        """An empty table, unless it would take too many calls or too much memory."""
        ways = math.prod(map(len, atoms))
        if sizes[-1] * math.log(max(ways, 2)) > math.log(MOST_COUNTS / 4):
            return None
        if sum(ways**size * function.cost(size) for size in sizes) > calls:
            return None
        boxes = [(np.zeros(len(own)), np.ones(len(own))) for own in atoms]
        layers = [[Layer.of(size, *box, math.inf) for box in boxes] for size in sizes]
        if not all(map(all, layers)):
            return None
        table = cls(function, atoms, [[*filter(None, own)] for own in layers])
        table.work = 10.0 * table.states * len(sizes)  # two binary searches for each
        return table

    def rows(self, look: int) -> Sequence[Array]:
        return [
            x.keys.searchsorted(reduce(np.add.outer, [_codes(len(z))] * x.size).ravel())
            for x, z in zip(self.layers[look], self.atoms, strict=True)
        ]

    def arguments(self, look: int, samples: Sequence[Array]) -> Arguments:
        size = self.layers[look][0].size
        return [
            atoms[np.stack(np.unravel_index(numbers, [len(atoms)] * size), axis=1)]
            for atoms, numbers in zip(self.atoms, samples, strict=True)
        ]

    @cached_property
    def _sorted(self) -> list[tuple[list[int], Array, list[tuple[Array, Array]]]]:
        """For each look, the ends of the running intersections, sorted by counts and by rank."""
        found, most = [], np.full([1] * len(self.atoms), np.inf)
        least = -most
        for look, results in enumerate(self.results):
            for arm, count in enumerate(results.shape[:-1]):
                least, most = (x.repeat(count // x.shape[arm], arm) for x in (least, most))
            low, high = self.function.ends(results)
            least, most = np.maximum(least, low), np.minimum(most, high)
            shape = [len(layer.keys) for layer in self.layers[look]]
            groups = np.ravel_multi_index(np.ix_(*self.rows(look)), shape).ravel()
            sides = []
            is_empty = least > most  # it fails on one side, and must not be counted on both
            for end in (np.where(is_empty, np.inf, least), np.where(is_empty, -np.inf, -most)):
                values, ranks = np.unique(end.ravel(), return_inverse=True)
                sides.append((values, np.sort(groups * len(values) + ranks)))
            found.append((shape, np.bincount(groups)[:, None], sides))
        return found

    def failed(self, low: Array, high: Array) -> Iterator[Array]:
        for shape, orders, sides in self._sorted:
            groups, beyond = np.arange(len(orders))[:, None], []
            for (values, keys), target in zip(sides, (low, -high), strict=True):
                first = groups * len(values) + values.searchsorted(target, side="right")
                beyond.append(orders.cumsum(axis=0) - keys.searchsorted(first))
            yield np.minimum(sum(beyond) / orders, 1).reshape(*shape, -1)
