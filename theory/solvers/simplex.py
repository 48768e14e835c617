"""Many moment problems at once: for each payoff, the best centred law on one grid of atoms.

The problems share their constraints and differ only in the payoff. So the revised simplex method
takes its pivots for all of them together, on arrays. With no constraint but the mean, the value is
the payoff's concave envelope at 0. All of this is in floats: it proposes laws, and proves nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from martingauge.theory.language.floats import Array

#: A reduced cost under this share of its parts is rounding error, and so is a smaller pivot.
TOLERANCE = 1e-10
#: An atom that makes up less than this share of every constraint is left out of a law.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class MomentProblem:
    """The centred laws on `atoms` under which the mean of each of `rows[row, atom]` is at most 1.

    The atoms are sorted, and hold 0 and values on both sides of it. Each row is 0 at 0. If the
    laws are to be `symmetric`, so must the atoms be.
    """

    atoms: Array
    rows: Array
    symmetric: bool = False

    @cached_property
    def zero(self) -> int:
        return int(np.searchsorted(self.atoms, 0.0))

    def _folded(self, values: Array) -> Array:
        """A symmetric law is a law of |ζ|, under which a function has the mean of its even part."""
        if not self.symmetric:
            return values
        return np.asarray((values[..., self.zero :] + values[..., self.zero :: -1]) / 2)

    @cached_property
    def _standard_form(self) -> tuple[Array, Array, Array, Array]:
        """The matrix with its slack columns, the right side, the unknowns' units, a first basis.

        A far atom can bear only a tiny mass, so each mass is measured against the most that it
        can bear. The first basis is the law at 0.
        """
        rows, unit = self._folded(self.rows), np.sqrt(-self.atoms[self.zero - 1 :: 2][:2].prod())
        means = [] if self.symmetric else [self.atoms / unit]
        matrix = np.array([np.ones(rows.shape[1]), *means, *rows])
        units = 1 / np.abs(matrix).max(axis=0)
        slacks = np.eye(len(matrix))[:, 1 + len(means) :]
        first = [0] if self.symmetric else [self.zero, self.zero + 1]
        return (
            np.hstack([matrix * units, slacks]),
            np.array([1.0, *[0.0] * len(means), *[1.0] * len(rows)]),
            np.concatenate([units, np.zeros(len(rows))]),
            np.array([*first, *range(len(units), len(units) + len(rows))]),
        )

    def _solved(self, payoffs: Array) -> tuple[Array, Array, Array]:
        """The gains over the law at 0, with the optimal bases and their unknowns."""
        matrix, limits, units, first = self._standard_form
        gains = self._folded(payoffs - payoffs[:, self.zero, None])
        costs = np.zeros((len(gains), len(units)))
        costs[:, : gains.shape[1]] = gains * units[: gains.shape[1]]
        start = np.linalg.inv(matrix[:, first])
        bases, solutions = np.tile(first, (len(costs), 1)), np.tile(start @ limits, (len(costs), 1))
        active = np.flatnonzero((gains > 0).any(axis=1))
        inverse, c = np.tile(start, (len(active), 1, 1)), costs[active]
        for _ in range(40 + 4 * len(matrix)):  # a bound on cycling; every basis met is feasible
            each = np.arange(len(active))
            prices = (c[each[:, None], bases[active]][:, None] @ inverse)[:, 0]
            reduced = c - prices @ matrix
            entering = reduced.argmax(axis=1)
            column = matrix.T[entering]
            parts = np.abs(c[each, entering]) + np.abs(prices * column).sum(axis=1)
            parts += np.abs(prices).max(axis=1, initial=0.0) * (units[entering] == 0)
            direction = (inverse @ column[:, :, None])[:, :, 0]
            blocking = direction > TOLERANCE * np.abs(direction).max(axis=1, keepdims=True)
            going = (reduced[each, entering] > TOLERANCE * parts) & blocking.any(axis=1)
            if not going.any():
                break
            active, inverse, c, entering, direction, blocking = (
                x[going] for x in (active, inverse, c, entering, direction, blocking)
            )
            each, x = np.arange(len(active)), solutions[active]
            ratios = np.where(blocking, x / np.where(blocking, direction, 1.0), np.inf)
            leaving = ratios.argmin(axis=1)
            pivot_row = inverse[each, leaving] / direction[each, leaving, None]
            inverse -= direction[:, :, None] * pivot_row[:, None]
            inverse[each, leaving] = pivot_row
            x = np.maximum(x - direction * ratios[each, leaving, None], 0.0)
            x[each, leaving] = ratios[each, leaving]
            solutions[active], bases[active, leaving] = x, entering
        return (np.take_along_axis(costs, bases, axis=1) * solutions).sum(axis=1), bases, solutions

    def values(self, payoffs: Array) -> Array:
        """The largest mean of each of `payoffs[problem, atom]`."""
        return np.asarray(payoffs[:, self.zero] + self._solved(payoffs)[0])

    def laws(self, payoffs: Array) -> Array:
        """Laws that reach those means, as `probabilities[problem, atom]`."""
        matrix, _, units, _ = self._standard_form
        _, bases, solutions = self._solved(payoffs)
        shares = np.abs(matrix.T[bases] * (solutions * (units[bases] > 0))[:, :, None])
        counts = (shares > NEGLIGIBLE * shares.sum(axis=1, keepdims=True)).any(axis=2)
        masses = np.zeros((len(payoffs), len(units)))
        np.put_along_axis(masses, bases, solutions * units[bases] * counts, axis=1)
        masses = masses[:, units > 0]
        if self.symmetric:
            masses = np.hstack([masses[:, :0:-1] / 2, masses[:, :1], masses[:, 1:] / 2])
        # A lone atom is rounding error, unless it is so far out that its counterweight was lost.
        below, above = masses[:, : self.zero].any(axis=1), masses[:, self.zero + 1 :].any(axis=1)
        is_far = (masses @ self.rows.T > NEGLIGIBLE).any(axis=1)
        masses[(below != above) & ~is_far] = self.atoms == 0
        for side, missing in ((self.zero - 1, above & ~below), (self.zero + 1, below & ~above)):
            masses[:, side] -= missing * (masses @ self.atoms) / self.atoms[side]
        return np.asarray(masses / masses.sum(axis=1, keepdims=True))
