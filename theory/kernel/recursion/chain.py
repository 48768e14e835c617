"""A process as a Markov additive chain: a finite *phase*, which drives integer *levels*.

The running sums that no update reads are the levels. What they gain in a step lies on a lattice,
so each is an affine function of the time and a few integer coordinates. All other statistics make
up the phase. Its values are listed, in exact arithmetic, in the order in which they are reached.

A state is then a *cell*: a time, a row and a column. The column is the last coordinate, and the
row numbers the phase and the other coordinates. With no coordinate, the column is the phase.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, reduce

import numpy as np
from flint import fmpq, fmpz_mat

from martingauge.theory.kernel.recursion import loops
from martingauge.theory.kernel.recursion.dynamics import Dynamics
from martingauge.theory.kernel.recursion.programs import float_ends
from martingauge.theory.kernel.transitions import UndecidedError, Work
from martingauge.theory.language import Apply, Name, Node, Number, names, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.building import ONE, ZERO, plus
from martingauge.theory.language.floats import Array
from martingauge.theory.language.precision import working_precision
from martingauge.theory.laws import Law

Values = Mapping[str, ex.Exact]
Vector = Sequence[ex.Exact]
TIME = "the time"
MOST_ROWS = 2**24  # each has four bytes in a table
LARGEST_COORDINATE = 2**52  # floats hold every whole number up to here
MOST_COUNTS = 8  # coordinates; the cells of more would be too many at any horizon worth a loop
PHASE_SHARE = 0.2  # of the work that is left, for listing phases; mass that gets further is dropped
FEW_PHASES = 500  # that are listed before their growth is looked at
SPREAD = 5  # a walk, or a count, has its mass within about so many times √n values
EDGE_TIME = 8  # microseconds to follow one atom from one phase
#: An unbounded lattice law is cut off at atoms this rare, of which it may have so many.
RAREST_ATOM, MOST_ATOMS = 1e-25, 1000
NOWHERE = -1  # the target of an edge that is not followed


def _on_rationals(op: str, quick: Callable[..., ex.Exact]) -> Callable[..., ex.Exact]:
    general = ex.EXACT.operations[op]
    return lambda a, b: quick(a, b) if type(a) is fmpq and type(b) is fmpq else general(a, b)


#: Exact arithmetic, with a short way for what the phases mostly need.
QUICK = ex.EXACT.extended(
    {
        "max": _on_rationals("max", max),
        "min": _on_rationals("min", min),
        ">=": _on_rationals(">=", lambda a, b: ex.YES if a >= b else ex.NO),
    }
)


class Chain:
    """The chain of some dynamics at given `values` of their parameters, up to a horizon.

    The last of the `formulas` is the stop, and they are kept in terms of the chain's statistics.
    `moves[phase, atom]` is what is added to the row and to the column, and whether the mass leaves
    the chain instead. `chances[atom]` are the probabilities. A row is a number with the digits
    `sizes`, least first: the phase, and then each coordinate but the last.
    """

    def __init__(
        self, dynamics: Dynamics, formulas: list[Node], values: Values, horizon: int, work: Work
    ) -> None:
        law, self.horizon = dynamics.draw.laws, horizon
        assert isinstance(law, Law)
        self.constants = dict(values)
        if dynamics.draw.variance in names(*dynamics.updates.values(), *dynamics.choices):
            self.constants[dynamics.draw.variance] = ex.EXACT.evaluate(law.variance, values)
        self.dynamics, self.formulas = dynamics.with_drawdowns(formulas, self.constants)
        self.atoms, self.chances = _atoms(law, values)
        self._split()
        targets, kinds, gains = self._explore(work)
        drift, basis, steps = _coordinates(gains, horizon)
        self.coordinates = [f"coordinate {i}" for i in range(max(len(basis), 1))]
        self.inputs = [TIME, self.coordinates[-1], *self.coordinates[:-1], *self.phase_names]
        self._gains = dict(zip(self._levels, zip(*gains, strict=True), strict=True))
        self.levels = {
            name: self._level(name, [vector[i] for vector in (drift, *basis)])
            for i, name in enumerate(self._levels)
        }
        self._lay_out(np.array(targets), np.array(kinds), steps)

    def _split(self) -> None:
        """Sort the statistics that are needed into the phase and the levels."""
        dynamics = self.dynamics
        live = dynamics.needed(*self.formulas, *dynamics.choices)
        sums = {name: gain for name in live if (gain := dynamics.gain(name))}
        others = (
            x for name in live if name not in sums for x in (Name(name), dynamics.updates[name])
        )
        read = set(names(*dynamics.choices, *others, *(step for _, step in sums.values())))
        if read & sums.keys():  # beside one statistic that is not random, others add no phase
            steady = {x for x in live if dynamics.draw.name not in self._sources(x)}
            read |= steady if steady & read else set()
        self.phase_names = [name for name in live if name in read]
        self._levels = {name: sums[name] for name in reversed(live) if name not in read}

    def _sources(self, name: str) -> frozenset[str]:
        return names(*(self.dynamics.updates[x] for x in self.dynamics.needed(Name(name))))

    def _explore(self, work: Work) -> tuple[list[list[int]], list[list[int]], list[Vector]]:
        """List the phases. For each and each atom: the next phase, and its gain's number."""
        dynamics, own, stop = self.dynamics, self.phase_names, self.formulas[-1]
        parts = [*(dynamics.updates[x] for x in own), *(step for _, step in self._levels.values())]
        nodes, draw = [*parts, *dynamics.choices], dynamics.draw.name
        steps = [
            [QUICK.function(x, {**self.constants, draw: z}) for x in nodes] for z in self.atoms
        ]
        # A phase may be left unexplored only if nothing can be undefined beyond it.
        total = all(map(dynamics.is_total, nodes))
        prunes = total and names(stop) <= {*own, *self.constants}
        stops = QUICK.function(stop if prunes else ZERO, self.constants)
        start = [ex.EXACT.evaluate(dynamics.starts[x], self.constants) for x in own]
        self.phases, depths, numbers = [dict(zip(own, start, strict=True))], [0], {_key(start): 0}
        targets: list[list[int]] = []
        kinds: list[list[int]] = []
        gains: dict[Hashable, tuple[int, Vector]] = {}
        most, self.is_whole = PHASE_SHARE * work.left / (EDGE_TIME * len(steps)), True
        if not _is_rational(start):
            raise UndecidedError
        for phase, depth in zip(self.phases, depths, strict=True):  # which grow meanwhile
            targets.append([NOWHERE] * len(self.chances))
            kinds.append([0] * len(self.chances))
            if depth and (depth == self.horizon or ex.surely(stops(phase))):
                continue
            if len(targets) > FEW_PHASES and depth > depths[len(targets) - 2]:
                _require_slow_growth(
                    depths, min(self.horizon, SPREAD * math.sqrt(self.horizon)), most
                )
            if depth and len(targets) > most:
                self.is_whole = False
                continue
            work.take(EDGE_TIME * len(steps))
            for atom, functions in enumerate(steps):
                found = [function(phase) for function in functions]
                after, gain = found[: len(own)], found[len(own) : len(parts)]
                if not _is_rational(after) or not all(map(ex.is_defined, found)):
                    raise UndecidedError
                targets[-1][atom] = target = numbers.setdefault(_key(after), len(depths))
                if target == len(depths):
                    self.phases.append(dict(zip(own, after, strict=True)))
                    depths.append(depth + 1)
                kinds[-1][atom] = gains.setdefault(_key(gain), (len(gains), gain))[0]
                if len(gains) > MOST_COUNTS + 1 and not _is_rational(gain):
                    raise UndecidedError
        self.is_whole &= len(self.atoms) == len(self.chances)
        if not self.is_whole and not total:
            raise UndecidedError
        return targets, kinds, [gain for _, gain in gains.values()]

    def _level(self, name: str, weights: Vector) -> Node:
        """A level as a formula in the time and the coordinates, which have these weights.

        Rational weights are written as whole numbers over one divisor, which floats keep exact.
        """
        unit, start, divisor = self._levels[name][0], self.dynamics.starts[name], 1
        if not ex.is_defined(size := ex.EXACT.evaluate(unit, self.constants)):
            raise UndecidedError
        if type(size) is fmpq:
            unit, weights = ONE, [ex.multiply(size, weight) for weight in weights]
        if _is_rational(weights):
            divisor = math.lcm(*(int(weight.q) for weight in weights))
        total = ZERO
        for variable, weight in zip((TIME, *self.coordinates), weights, strict=False):
            factor = Name(f"weight of {variable} in {name}")
            self.constants[factor.name] = whole = ex.multiply(weight, fmpq(divisor))
            term: Node = Apply("*", (factor, Name(variable)))
            if type(whole) is fmpq and abs(whole) == 1:
                term = Name(variable) if whole == 1 else Apply("neg", (Name(variable),))
            total = total if ex.surely_not(whole) else plus(total, term)
        total = total if divisor == 1 else Apply("/", (total, Number(Fraction(divisor))))
        return plus(start, total if unit == ONE else Apply("*", (unit, total)))

    def _lay_out(self, targets: Array, kinds: Array, steps: list[list[int]]) -> None:
        """The moves, and the same as each row's `edges`, whose atoms are `edge_atoms`."""
        (count, atoms), spans = targets.shape, [max(x) for x in zip(*steps, strict=True)]
        sizes = [count, *(self.horizon * span + 1 for span in spans[:-1])] if spans else []
        self.rows, self.margin = math.prod(sizes), spans[-1] if spans else 1
        if self.rows > MOST_ROWS or self.horizon * self.margin > LARGEST_COORDINATE:
            raise UndecidedError
        self.sizes, leaves = np.array(sizes, dtype=np.int64), targets == NOWHERE
        onward = np.where(leaves, 0, targets - np.arange(count)[:, None])
        self.moves = moves = np.zeros((count, atoms, 3), dtype=np.int64)
        moves[..., 2] = leaves
        if spans:
            shifts = np.array(steps, dtype=np.int64)[kinds]
            moves[..., 0] = onward + shifts[..., :-1] @ np.cumprod(self.sizes)[:-1]
            moves[..., 1] = shifts[..., -1]
            self.first, self.edge_atoms = (
                np.arange(count + 1) * atoms,
                np.arange(count * atoms) % atoms,
            )
            chosen = moves.reshape(-1, 3)
            starts, ends = np.array([[0], [LARGEST_COORDINATE + 1]])
        else:  # one edge serves each run of phases that an atom moves alike
            moves[..., 1], is_new = onward, np.ones((atoms, count), dtype=bool)
            is_new[:, 1:] = (moves[1:] != moves[:-1]).any(axis=2).T
            self.edge_atoms, starts = np.nonzero(is_new)
            following = np.concatenate([starts[1:], [0]])
            chosen, ends = moves[starts, self.edge_atoms], np.where(following, following, count)
            self.first = np.array([0, len(chosen)])
        self.edges = np.empty((len(chosen), 5), dtype=np.int64)
        self.edges[:, [loops.JUMP, loops.SHIFT, loops.LEAVES]] = chosen
        self.edges[:, loops.START], self.edges[:, loops.END] = starts, ends
        #: The most terms that are added up in one cell.
        self.fan_in = int(np.bincount(targets[~leaves]).max())

    @cached_property
    def table(self) -> Array:
        """Floats around the phases' values, as `table[statistic, phase, end]`."""
        ends = [[float_ends(phase[name]) for phase in self.phases] for name in self.phase_names]
        table = np.array(ends, dtype=float).reshape(len(ends), len(self.phases), 2)
        if np.isnan(table).any():
            raise UndecidedError
        return table

    def on_cells(self, node: Node) -> Node:
        """A formula in the statistics as one in the `inputs`."""
        return substitute(node, self.levels)

    def exact_function(self, node: Node, values: Values) -> Callable[[Sequence[int]], ex.Exact]:
        """A formula's exact value as a function of the cell."""
        function = ex.EXACT.function(self.on_cells(node), {**values, **self.constants})
        sizes = self.sizes.tolist()

        def at(cell: Sequence[int]) -> ex.Exact:
            time, row, column = map(int, cell[:3])
            digits = []
            for size in sizes:
                row, digit = divmod(row, size)
                digits.append(digit)
            given = zip(self.inputs, map(fmpq, (time, column, *digits[1:])), strict=False)
            return function({**dict(given), **self.phases[digits[0] if sizes else column]})

        return at

    def range_of(self, node: Node, values: Values) -> ex.Exact:
        """An enclosure of a formula over all states after a step or more, if one is known."""
        if not self.is_whole:
            return ex.UNDEFINED
        known = {x: reduce(ex.union, (phase[x] for phase in self.phases)) for x in self.phase_names}
        for name, (unit, _) in self._levels.items():
            total = ex.multiply(
                reduce(ex.union, self._gains[name]), ex.union(ex.YES, fmpq(self.horizon))
            )
            level = Apply("+", (self.dynamics.starts[name], Apply("*", (unit, Name(name)))))
            known[name] = ex.EXACT.evaluate(level, {**self.constants, name: total})
        return ex.EXACT.evaluate(node, {**values, **known})


def _require_slow_growth(depths: list[int], needed: float, most: float) -> None:
    """Give up early if the phases, growing as a power, will be too many at the depth `needed`."""
    growth = len(depths) / bisect_right(depths, depths[-1] // 2)
    if math.log2(needed / depths[-1]) * math.log(growth) > max(math.log(most / len(depths)), 0):
        raise UndecidedError


def _is_rational(values: Vector) -> bool:
    return {fmpq}.issuperset(map(type, values))


def _key(values: Vector) -> Hashable:
    """Rationals are known by their values. A ball is the same number only as itself."""
    return tuple([(x.p, x.q) if type(x) is fmpq else id(x) for x in values])


def _atoms(law: Law, values: Values) -> tuple[list[ex.Exact], list[ex.Exact]]:
    """The atoms that have mass, and their probabilities. One more probability is that of a tail."""
    if pairs := [[ex.EXACT.evaluate(part, values) for part in atom] for atom in law.atoms]:
        pairs = [pair for pair in pairs if not ex.surely_not(pair[1])]
        atoms, chances = [z for z, _ in pairs], [p for _, p in pairs]
    elif law.family.lattice:
        with working_precision(ex.PRECISIONS[1]):  # the tail is what is left of 1
            mass = ex.EXACT.function(law.formula(law.family.density, z=Name("the atom")), values)
            least, atoms, chances = ex.EXACT.evaluate(law.support[0], values), [], []
            while (
                not atoms or ex.to_float(atoms[-1]) <= 0 or ex.to_float(chances[-1]) > RAREST_ATOM
            ):
                atoms.append(ex.add(least, fmpq(len(atoms))))
                chances.append(mass({"the atom": atoms[-1]}))
                if len(atoms) > MOST_ATOMS:
                    raise UndecidedError
            chances.append(reduce(ex.subtract, chances, ex.YES))
    else:
        raise UndecidedError
    positive = all(ex.surely(ex.less(ex.NO, chance)) for chance in chances)
    is_law = positive and not ex.surely_not(
        ex.EXACT.operations["=="](reduce(ex.add, chances, ex.NO), ex.YES)
    )
    if not is_law or not all(map(ex.is_defined, atoms)):
        raise UndecidedError
    return atoms, chances


def _coordinates(gains: list[Vector], horizon: int) -> tuple[Vector, list[Vector], list[list[int]]]:
    """A drift, a basis and whole steps ≥ 0, such that `gains[i] = drift + steps[i] @ basis`.

    One way is to count how often each gain but the first occurs. Where the gains are rational, the
    lattice that they span may need fewer cells.
    """
    first, *others = gains
    differences = [list(map(ex.subtract, gain, first)) for gain in others]
    width = SPREAD * math.sqrt(horizon) + 1
    if len(others) > 1 and (lattice := _lattice(differences)):
        basis, steps = lattice
        least = [min(column) for column in zip(*steps, strict=True)]
        steps = [[x - low for x, low in zip(step, least, strict=True)] for step in steps]
        cells = sum(math.log(width) + math.log(max(x)) for x in zip(*steps, strict=True))
        if len(others) > MOST_COUNTS or cells < len(others) * math.log(width):
            moved = zip(
                first,
                *([low * x for x in b] for low, b in zip(least, basis, strict=True)),
                strict=True,
            )
            return [sum(parts) for parts in moved], basis, steps
    if len(others) > MOST_COUNTS:
        raise UndecidedError
    counts = [[int(i == j + 1) for j in range(len(others))] for i in range(len(gains))]
    return first, [*differences], counts


def _lattice(vectors: Sequence[Vector]) -> tuple[list[Vector], list[list[int]]] | None:
    """Hermite's basis for some rational vectors, and the coordinates of 0 and of each of them."""
    divisor = 1
    for value in (value for vector in vectors for value in vector):
        if type(value) is not fmpq or (divisor := math.lcm(divisor, int(value.q))) > 2**64:
            return None
    whole = [[int((value * divisor).p) for value in vector] for vector in vectors]
    basis = [list(map(int, row)) for row in fmpz_mat(whole).hnf().tolist() if any(row)]
    steps = [[0] * len(basis)]
    for rest in whole:
        steps.append([])
        for row in basis:
            times = next(x // pivot for x, pivot in zip(rest, row, strict=True) if pivot)
            rest = [x - times * y for x, y in zip(rest, row, strict=True)]
            steps[-1].append(times)
        assert not any(rest)
    return [[fmpq(x, divisor) for x in row] for row in basis], steps
