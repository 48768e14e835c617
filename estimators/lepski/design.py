"""Where the observations lie: their order, their spacing, and how far they reach.

The grid of bandwidths runs from a window that is flat over all the data down to one that holds
about a single row. Spacings and noise levels are measured at up to 2,000 anchors, spread evenly
through the sorted rows, so that a fit costs little more than the sort.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from martingauge.estimators.lepski.rings import Floats, Indices, spatial_order
from martingauge.estimators.rows import thinned

MOST_ANCHORS = 2000
MOST_BANDWIDTHS = 200


@dataclass(frozen=True)
class Design:
    """`X` holds the rows in `order`, each column divided by its entry of `units`.

    `spacing` is the usual distance from a row to its nearest distinct neighbour. A point further
    than `reach` from every row has no data.
    """

    X: Floats
    order: Indices
    units: Floats
    anchors: Indices
    diameter: float
    spacing: float
    reach: float

    @classmethod
    def of(cls, X: Floats, *, standardise: bool) -> "Design":
        n, d = X.shape
        units = X.std(axis=0) if standardise and d > 1 else np.ones(d)
        X = X / units
        order = spatial_order(X)
        X = np.ascontiguousarray(X[order])
        anchors = thinned(n, MOST_ANCHORS)
        diameter = float(np.linalg.norm(np.ptp(X, axis=0)))
        sites = np.unique(X[anchors], axis=0)
        gaps = np.minimum(KDTree(sites).query(sites, k=[2])[0], diameter)
        bulk = np.linalg.norm(np.ptp(np.quantile(sites, [0.005, 0.995], axis=0), axis=0))
        reach = min(max(0.15 * bulk, 2 * np.quantile(gaps, 0.95)), diameter / 2) or math.inf
        spacing = np.median(gaps) * (len(anchors) / n) ** (1 / d)
        return cls(X, order, units, anchors, diameter, float(spacing), float(reach))

    def grid(self, h0: float, q: float) -> Floats:
        """The bandwidths h0 q^j, down to the spacing of the rows."""
        steps = math.ceil(math.log(self.spacing / h0, q)) if self.spacing else 0
        return h0 * q ** np.arange(min(max(steps, 0) + 1, MOST_BANDWIDTHS), dtype=float)

    def interpolate(self, values: Floats, points: Floats) -> Floats:
        """Carry values at the anchors over to other points."""
        sites = self.X[self.anchors]
        if np.ptp(values) == 0:
            return np.full(len(points), values[0])
        if sites.shape[1] == 1:
            return np.asarray(np.interp(points[:, 0], sites[:, 0], values))
        return np.asarray(values[KDTree(sites).query(points)[1]])
