"""A table of one count at one look, for an interval whose ends both rise with that count.

Such an interval misses in the two tails of a binomial law. Their probabilities are incomplete beta
functions, so one more target costs little however large n is.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from martingauge.checks.claims.procedures.tables import CountTable, Table
from martingauge.theory.language.floats import Array

WORK = 1500.0  # what one target takes, as operations of another table


class BinomialTable(CountTable):
    """`least` and `most` are the ends, as the count of the `atom` goes up from `first`."""

    def __init__(self, table: CountTable, atom: int) -> None:
        super().__init__(table.function, table.atoms, table.layers)
        self.steps, self.results, self.calls = table.steps, table.results, table.calls
        layer = table.layers[0][0]
        counts, self.n, self.atom, self.work = layer.counts[:, atom], layer.size, atom, WORK
        self.first = int(counts.min())
        self.least, self.most = self.function.ends(table.results[0][counts.argsort()])

    def rates(self, masses: Sequence[Array], low: Array, high: Array) -> tuple[Array, Array]:
        p, q = masses[0][self.atom], masses[0][1 - self.atom]
        under = self.first + self.most.searchsorted(high)
        over = np.maximum(self.first + self.least.searchsorted(low, side="right"), under)
        dropped = self._at_least(self.n - self.first + 1, q)
        dropped += self._at_least(self.first + len(self.most), p)
        rates = self._at_least(self.n - under + 1, q) + self._at_least(over, p) - dropped
        return np.clip(rates, 0, 1), dropped

    def _at_least(self, k: Array | int, p: Array) -> Array:
        """P(Binomial(n, p) ≥ k)."""
        found = scipy.special.betainc(
            np.maximum(k, 0), np.maximum(self.n - k + 1, 0), np.clip(p, 0, 1)
        )
        return np.where(k <= 0, 1.0, np.where(k > self.n, 0.0, found))


def simplified(table: CountTable) -> Table:
    """The filled table as a `BinomialTable`, if it is one and that takes less work."""
    if table.work > WORK and len(table.layers) == 1 and [*map(len, table.atoms)] == [2]:
        for found in (BinomialTable(table, atom) for atom in (0, 1)):
            if all((x[1:] >= x[:-1]).all() for x in (found.least, found.most)):
                return found
    return table
