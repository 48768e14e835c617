"""The distribution of a chain, step by step, in floats with a proved error or in whole numbers.

**The rounding error.** Let u = 2^-53. Fix the cells that the run stops and drops, and let m be the
true probability of reaching a cell without meeting one of those before. The computed mass is a sum
over the same paths, of non-negative terms. In each step a path's term meets the rounding of a
chance (checked to be at most 4u), one product, and at most `fan_in` additions. A sum over N cells
adds N roundings more, in any order, and a product with a value one. So each term is multiplied by
K <= t (fan_in + 5) + N + 1 factors within 1 ± u, and while K u <= 1/4 the true sum is within
1 ± 2 K u times the computed one (Higham, Accuracy and Stability of Numerical Algorithms, lemma
3.1). Positive and negative values are summed apart.

**Underflow.** An operation whose result is under 2^-1022 may be off by that much instead. The
chances out of a cell add up to 1, so later steps at most double the total of such errors. With
under 2^60 operations it is under 2^-960, which counts as mass that may be gained or lost anywhere.

**Dropped mass.** Of a path that is dropped, nothing is known but that it ends in a state of the
chain. Its mass, doubled for its own rounding, counts with the integrand's whole range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from flint import arb, fmpq, fmpz

from martingauge.theory.kernel.recursion import loops
from martingauge.theory.kernel.recursion.chain import Chain, Values
from martingauge.theory.kernel.recursion.programs import float_ends, program
from martingauge.theory.kernel.transitions import UndecidedError, Work
from martingauge.theory.language import Node, spans
from martingauge.theory.language import exact as ex
from martingauge.theory.language.building import ZERO
from martingauge.theory.language.floats import Array

UNIT, UNDERFLOW = 2.0**-53, 2.0**-960
#: Microseconds: for a unit of the loops' work, in floats and in whole numbers; for one call of a
#: loop; and for a formula's exact value at one cell.
FLOAT_TIME, WHOLE_TIME, CALL_TIME, EXACT_TIME = 2e-4, 0.3, 20, 30
FIRST_RUN = 4e5  # of the loops' work. Each later run doubles the total, and foresees the rest
MOST_CELLS = 6_000_000  # in one step, or stopped in all: up to 350 MB
BLURRED = 1e-9  # an enclosure of a value that is relatively so wide is computed again exactly


@dataclass(frozen=True)
class Mean:
    """An enclosure of a mean. `blur` is the share of its size that negligible masses leave open."""

    value: ex.Exact
    blur: float


def float_chances(chain: Chain) -> Array:
    """The chain's probabilities, each within 4u of the truth."""
    found = [ex.to_float(chance) for chance in chain.chances]
    for x, chance in zip(found, chain.chances, strict=True):
        if not abs(arb(x) / spans.ball(ex.span(chance)) - 1) < 4 * UNIT or x < loops.NO_UNDERFLOW:
            raise UndecidedError
    return np.array(found)


def values_on(
    chain: Chain, node: Node, is_event: bool, values: Values, cells: Array, work: Work
) -> tuple[Array, bool]:
    """Enclosures `[cell, end]` of an integrand, and whether it may be undefined at some cell.

    An event is then between 0 and 1, and any other integrand NaN.
    """
    code, registers = program(chain.on_cells(node), chain.inputs, {**values, **chain.constants})
    found, effort = np.empty((len(cells), 2)), loops.INSTRUCTION_WORK * (len(code) + 2) * len(cells)
    work.take(CALL_TIME * (1 + len(code)) + FLOAT_TIME * effort)
    loops.quickest(loops.enclose, effort)(code, registers, chain.sizes, chain.table, cells, found)
    loops.quickest.work += effort
    low, high = found.T
    unclear = np.flatnonzero(~(high - low <= BLURRED * np.abs(low) + loops.NO_UNDERFLOW))
    if not len(unclear):
        return found, False
    work.take(EXACT_TIME * len(unclear))
    exact = list(map(chain.exact_function(node, values), cells[unclear]))
    found[unclear] = [(0, 1) if is_event and type(x) is not fmpq else float_ends(x) for x in exact]
    return found, not all(map(ex.is_defined, exact))


class Distribution:
    """The masses of a chain's cells at the `time`, and of those in which it has stopped.

    Masses up to `negligible` are dropped from the ends of rows. If that is 0, they are whole
    numbers over `denominator**time`, and exact.

    The process's own stop does not hold where it is undefined. But if `is_passage`, the stop is an
    event, and mass in a cell where it is undefined is in `doubt`. Such mass `goes_on` or not.
    """

    def __init__(
        self, chain: Chain, negligible: float, is_passage: bool = False, goes_on: bool = False
    ) -> None:
        self.chain, self.negligible, self.is_exact = chain, negligible, not negligible
        self.is_passage, self.goes_on = is_passage, goes_on and is_passage
        self.doubt: Any = ex.NO if self.is_exact else 0.0
        self.is_undefined, self._effort, stop = False, 0.0, chain.formulas[-1]
        if not self.is_exact:
            chances, self.denominator = float_chances(chain), fmpz(1)
        elif chain.is_whole and all(type(chance) is fmpq for chance in chain.chances):
            self.denominator = reduce(fmpz.lcm, (chance.q for chance in chain.chances))
            chances = np.array([int((p * self.denominator).p) for p in chain.chances], dtype=object)
        else:
            raise UndecidedError
        self._rarest, self._chances = min(chances), chances[chain.edge_atoms]
        on_cells = None if stop == ZERO else chain.on_cells(stop)
        self._program = program(on_cells, chain.inputs, chain.constants)
        self._slots = np.zeros(chain.rows, dtype=np.int32)
        self._rows, self._stops = np.zeros((2, 64, 4), np.int64), np.zeros((1024, 4), np.int64)
        self._masses, self._stopped, self._dropped = (
            np.zeros(shape, chances.dtype) for shape in ((2, 1024), 1024, 2)
        )
        self._rows[0, 0, loops.END] = self._masses[0, 0] = 1
        self._counts = np.array([0, 1, 0, 0, 0], dtype=np.int64)

    @property
    def time(self) -> int:
        return int(self._counts[0])

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (self._rows, self._masses, self._stops, self._stopped))

    def advance(self, horizon: int, work: Work) -> None:
        """Go on to the horizon. It gives up early if the work plainly will not last."""
        chain, foreseen, has_stop = self.chain, 0.0, len(self._program[0]) > 0
        while (before := self.time) < horizon:
            rate = WHOLE_TIME if self.is_exact else FLOAT_TIME
            allowed, written = min(max(FIRST_RUN, self._effort), work.left / rate), self._counts[2]
            loop = loops.advance if self.is_exact else loops.quickest(loops.advance, foreseen)
            status, effort = loop(
                *(*self._program, chain.sizes, chain.table, chain.first, chain.edges),
                *(self._chances, chain.margin, self._slots, self._rows, self._masses),
                *(self._stops, self._stopped, self._dropped, self._counts),
                *(self.negligible, horizon, float(allowed) + 1),
            )
            loops.quickest.work += 0 if self.is_exact else effort
            self._effort += effort
            foreseen = effort / max(self.time - before, 1) * (horizon - self.time)
            # Steps seldom get cheaper, unless a stop thins the cells.
            may_shrink = has_stop and rate * self._effort < 0.05 * work.left
            work.take(CALL_TIME + rate * effort, 0 if may_shrink else rate * foreseen)
            if status == loops.UNDECIDED:
                self._decide(written, work)
            elif status == loops.FULL:
                self._grow()

    def _decide(self, written: int, work: Work) -> None:
        """Decide the stop exactly, in the cells where floats could not."""
        holds_at = self.chain.exact_function(self.chain.formulas[-1], {})
        masses = self._masses[self._stops[self._counts[2] - 1, 0] % 2]
        for i in written + np.flatnonzero(self._stops[written : self._counts[2], 3] >= 0):
            work.take(EXACT_TIME)
            holds, place = holds_at(self._stops[i]), self._stops[i, 3]
            if ex.surely(holds):
                masses[place] = 0
                continue
            mass, self._stopped[i] = self._stopped[i], 0
            fails = holds is ex.UNDEFINED or ex.span(holds).high <= 0
            if not ex.surely_not(holds) and (self.is_passage or not fails):
                self.is_undefined |= not ex.is_defined(holds)
                self.doubt += self._probability(mass, self._stops[i, 0]) if self.is_exact else mass
                masses[place] = masses[place] if self.goes_on else 0

    def _grow(self) -> None:
        """Make room for the rows and the cells of the next step."""
        rows, size, (reached, needed) = self._rows.shape[1], self._masses.shape[1], self._counts[3:]
        if max(needed, rows, self._counts[2]) > MOST_CELLS:
            raise UndecidedError
        if reached < 0:
            self._rows = _longer(self._rows, 4 * rows, axis=1)
        if needed > size:
            self._masses = _longer(self._masses, 2 * needed, axis=1)
        if len(self._program[0]) and (total := self._counts[2] + needed) > len(self._stops):
            self._stops, self._stopped = (
                _longer(x, 2 * total) for x in (self._stops, self._stopped)
            )

    def running(self) -> tuple[Array, Array]:
        """The cells that have mass and have not stopped, and their masses."""
        rows = self._rows[self.time % 2, : self._counts[1]]
        widths = rows[:, loops.END] - rows[:, loops.START]
        each = np.arange(len(rows)).repeat(widths)
        cells = np.full((len(each), 3), self.time)
        cells[:, 1] = rows[each, loops.ROW]
        cells[:, 2] = np.arange(len(each)) + (rows[:, loops.END] - widths.cumsum())[each]
        masses = self._masses[self.time % 2, rows[each, loops.BASE] + cells[:, 2]]
        kept = masses.nonzero()[0]
        return cells.take(kept, axis=0), masses[kept]

    def stopped(self) -> tuple[Array, Array]:
        """The cells in which mass has stopped, and those masses."""
        kept = np.flatnonzero(self._stopped[: self._counts[2]] > 0)
        return self._stops[kept, :3], self._stopped[kept]

    def passage(self) -> Mean:
        """The probability of having stopped."""
        return self._event(self.stopped(), self.running(), ex.NO)

    def mean(self, node: Node, is_event: bool, values: Values, work: Work) -> Mean:
        """The mean of an integrand at the stop, or at the present time if that is earlier."""
        cells, masses = map(np.concatenate, zip(self.stopped(), self.running(), strict=True))
        if self.is_exact and not is_event:
            work.take(EXACT_TIME * len(cells))
            function = self.chain.exact_function(node, values)
            parts = (
                ex.multiply(self._probability(mass, cell[0]), function(cell))
                for cell, mass in zip(cells, masses, strict=True)
            )
            total, blur = reduce(ex.add, parts, ex.NO), 0.0
        else:
            ends, is_undefined = values_on(self.chain, node, is_event, values, cells, work)
            self.is_undefined |= is_undefined
            if is_event:
                yes, no = ends[:, 0] == 1, ends[:, 1] == 0
                unclear = self._total(cells[~yes & ~no], masses[~yes & ~no])
                return self._event((cells[yes], masses[yes]), (cells[no], masses[no]), unclear)
            size = float(masses @ np.abs(ends).max(axis=1, initial=0))
            if not size < loops.MOST:
                raise UndecidedError
            error = arb(size) * self._rounding(len(cells)) + UNDERFLOW
            low, high = (arb(float(masses @ end)) for end in ends.T)
            total, blur = spans.hull(low - error, high + error), 1 / max(size, UNDERFLOW)
        if ex.surely_not(unknown := self._unknown()):
            return Mean(total, 0.0)
        if not ex.is_defined(reach := self.chain.range_of(node, values)):
            return Mean(ex.Partial(*spans.EVERYTHING), math.inf if self._dropped[0] else 0.0)
        most = spans.magnitude(ex.span(reach)).high
        total = ex.add(total, ex.multiply(unknown, spans.hull(-most, most)))
        return Mean(total, blur * float(most * arb(float(self._dropped[0]))) if blur else 0.0)

    def _event(self, yes: Sequence[Array], no: Sequence[Array], unclear: ex.Exact) -> Mean:
        """From the cells in which it holds and fails. The rarer has the smaller error."""
        held, failed = self._total(*yes), self._total(*no)
        unknown = ex.add(unclear, self._unknown())
        blur = 0.0
        if not self.is_exact:
            blur = float(self._dropped[0] / max(min(yes[1].sum(), no[1].sum()), UNDERFLOW))
        if ex.surely_not(unknown) and self.is_exact:
            return Mean(held, blur)
        if ex.to_float(held) <= ex.to_float(failed) or (self.goes_on and self.doubt):
            low, high = ex.span(held).low, ex.span(ex.add(held, unknown)).high
        else:
            low = ex.span(ex.subtract(ex.YES, ex.add(failed, unknown))).low
            high = ex.span(ex.subtract(ex.YES, failed)).high
        return Mean(spans.Span(max(low, spans.ZERO), min(high, spans.ONE)), blur)

    def _probability(self, mass: int, time: int) -> ex.Exact:
        return fmpq(mass) / self.denominator ** int(time)

    def _rounding(self, cells: int) -> float:
        """Twice the bound 2 K u, which leaves room for the rounding of a size."""
        roundings = self.time * (self.chain.fan_in + 5) + cells + 1
        if roundings * UNIT > 0.01:
            raise UndecidedError
        return 4 * roundings * UNIT

    @property
    def _underflow(self) -> float:
        """There is none while even the least likely path has a mass well within floats."""
        return 0.0 if self.time * math.log2(self._rarest) > -900 else UNDERFLOW

    def _total(self, cells: Array, masses: Array) -> ex.Exact:
        """An enclosure of the probability of some cells."""
        if self.is_exact or not len(masses):
            return sum(map(self._probability, masses, cells[:, 0]), ex.NO)
        total = arb(float(masses.sum()))
        error = total * self._rounding(len(masses)) + self._underflow
        return spans.hull(total - error, total + error)

    def _unknown(self) -> ex.Exact:
        """At least the probability of the paths that were dropped, lost or left in doubt."""
        if self.is_exact:
            return self.doubt
        if not (self.doubt or self._dropped.any() or self._underflow):
            return ex.NO
        doubt = arb(float(self.doubt)) * (1 + arb(self._rounding(int(self._counts[2]))))
        return spans.hull(doubt + arb(float(self._dropped.sum())) * 2 + self._underflow)


def _longer(array: Array, length: int, axis: int = 0) -> Array:
    shape = (*array.shape[:axis], length, *array.shape[axis + 1 :])
    longer = np.zeros(shape, array.dtype)
    longer[tuple(map(slice, array.shape))] = array
    return longer
