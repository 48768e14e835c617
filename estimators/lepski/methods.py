"""The two settings of the estimator: the paper's own, and the one tuned for practice.

Each says which bandwidths to try, how to fit and choose among them, and how to share out the
band's error probability.
"""

from dataclasses import dataclass

import numpy as np

from martingauge.estimators.lepski import rules
from martingauge.estimators.lepski.bands import plane_priors
from martingauge.estimators.lepski.local import LocalFits, box_means, local_planes
from martingauge.estimators.lepski.rings import Flags, Floats, Indices, SumTree
from martingauge.theory.errors import InputError

DEEPEST_GRID = 2048
NOISIEST_FIT = 1.2  # in standard deviations of one row


@dataclass(frozen=True)
class Selection:
    fits: LocalFits
    admissible: Flags
    choice: Indices


@dataclass(frozen=True)
class PaperMethod:
    """Section 1.3 of Delattre and Gaïffas: box means, and rule (4) on the endless grid h0 q^j."""

    h0: float
    q: float
    b: float
    nu: float
    u0: float

    def bandwidths(self, tree: SumTree, points: Floats) -> Floats:
        """As much of the grid as can affect the choice at these points.

        It may end once each ball is below H_u0, or holds only rows at the point itself: smaller
        balls then repeat the same estimate under a looser threshold.
        """
        depth = 8
        while depth <= DEEPEST_GRID:
            grid = self.h0 * self.q ** np.arange(depth, dtype=float)
            grid = grid[grid > self.h0 * 1e-300]
            ball = tree.rings(points, grid[-1:])[:, 0]
            levels = rules.noise_levels(ball[:, 0, :1], grid[[0, -1]], self.b)[:, 1]
            tied = np.trace(ball[:, 1:, 1:], axis1=1, axis2=2) == 0
            if np.all(tied | (levels > self.u0)):
                return grid
            depth *= 2
        raise InputError(f"q = {self.q} needs over {DEEPEST_GRID} bandwidths. Take a smaller q.")

    def select(self, rings: Floats, grid: Floats, sigma: Floats) -> Selection:
        fits = box_means(rings, grid)
        levels = rules.noise_levels(fits.occupation, grid, self.b)
        return Selection(fits, *rules.paper_rule(fits.estimates, levels, self.nu, self.u0))

    def priors(self, choice: Indices, d: int, sigma: Floats) -> tuple[Floats, Floats]:
        """A = 1/u0², the least L that the rule accepts. The shares add up to 1 over all j."""
        shares = 1 / ((choice[:, None] + 1.0) * (choice[:, None] + 2.0))
        return np.full((len(choice), 1, 1), self.u0**-2), shares


@dataclass(frozen=True)
class TunedMethod:
    """Local linear fits on a finite grid. No data lies within `reach` of a point with no fit."""

    grid: Floats
    b: float
    nu: float
    steps_back: float
    reach: float

    def bandwidths(self, tree: SumTree, points: Floats) -> Floats:
        return self.grid

    def select(self, rings: Floats, grid: Floats, sigma: Floats) -> Selection:
        fits = local_planes(rings, grid)
        usable = fits.determined & (fits.errors <= NOISIEST_FIT * sigma[:, None])
        levels = fits.errors * np.sqrt(rules.psi(grid, self.b))
        admissible, choice = rules.tuned_rule(
            fits.estimates, levels, usable, self.nu, self.steps_back
        )
        near = fits.occupation[:, max(np.count_nonzero(grid >= self.reach) - 1, 0)] > 0
        return Selection(fits, admissible, np.where(near, choice, -1))

    def priors(self, choice: Indices, d: int, sigma: Floats) -> tuple[Floats, Floats]:
        return plane_priors(self.grid, choice, d, sigma)
