"""The regression models that the checks draw from, reduced to sums over the windows round x = 0.

Most designs are one PyMC model at different parameters: an autoregression whose innovation is also
the noise of Y, so that the covariates depend on past errors. For independent covariates there is
a shortcut to any sample size. Let their number be Poisson with mean n, which is n to within √n.
Then the rings between windows are independent, and a model whose steps are the rings is exact.
"""

from dataclasses import dataclass

import numpy as np

from martingauge.estimators.arrays import Floats
from martingauge.sim.covariates import NORMAL, SIGNED, autoregression
from martingauge.sim.process import Simulator
from martingauge.theory.compiled import kernel
from martingauge.theory.process import Distribution

Q = 0.5  # the grid is Q^j, so h0 is 1
DEPTH = 20
DEEPEST = 64  # enough for 10^15 independent points


@dataclass(frozen=True)
class Windows:
    """A row for each path and a column for each bandwidth.

    These are the paper's L(h) and M(h), and L(h) times the bias of its smoothed function (5).
    """

    L: Floats
    M: Floats
    bias_sum: Floats

    @classmethod
    def from_rings(cls, *rings: Floats) -> "Windows":
        return cls(*(np.cumsum(ring[:, ::-1], axis=1)[:, ::-1] for ring in rings))

    @classmethod
    def from_rows(cls, X: Floats, weight: Floats, noise: Floats, bias: Floats) -> "Windows":
        """From paths of X, 1/σ², ε and f(X) − f(0)."""
        if not X.shape == weight.shape == noise.shape == bias.shape:
            raise ValueError("each point needs its own weight, noise and bias")
        rings = np.zeros((3, len(X), DEPTH + 1))
        _add_to_rings(X, weight, noise, bias, rings)
        return cls.from_rings(*rings[:, :, 1:])

    @property
    def grid(self) -> Floats:
        return np.asarray(Q ** np.arange(self.L.shape[1]))

    def per_point(self, total: Floats) -> Floats:
        """`total` over L(h), and 0 for an empty window."""
        return np.asarray(total / np.where(self.L > 0, self.L, np.inf))


@kernel
def _add_to_rings(X: Floats, weight: Floats, noise: Floats, bias: Floats, rings: Floats) -> None:
    """Sum the terms of L, M and the bias on each path, by how many windows hold the point."""
    for path in range(X.shape[0]):
        for i in range(X.shape[1]):
            holding, width = 0, 1.0
            for _ in range(DEPTH):
                holding += abs(X[path, i]) <= width
                width *= Q
            rings[0, path, holding] += weight[path, i]
            rings[1, path, holding] += weight[path, i] * noise[path, i]
            rings[2, path, holding] += weight[path, i] * bias[path, i]


CUSP = "height*min(abs({}), 1)"
BASE = (
    Simulator.of(step={"sigma": "sd + swing*abs(sin(3*X))"})
    .joined(autoregression(f"keep*X + pull*({CUSP.format('X')} - 1/2) + drift", "sigma"))
    .then(
        start={"X": "first", "visits": "0", "tally": "0"},
        step={
            "fresh": SIGNED,
            "X": "where(apart > 0, fresh, X)",
            "bias": CUSP.format("before"),
            "visits": "visits + where(abs(before) <= 1/4, 1, 0)",
            "tally": "tally + where(abs(before) <= 1/4, innovation, 0)",
        },
        stop="visits >= 5 and tally > patience*sqrt(visits)",
    )
    .at(sd=0.5, swing=0, height=1, keep=0, pull=0, drift=0, first=0.9, apart=0, patience=1e9)
)
#: f is a cusp, and the noise is normal. The stopped sample ends when its noise near 0 looks biased.
DESIGNS = {
    "independent": BASE.at(apart=1),
    "autoregressive": BASE.at(pull=1),
    "heteroscedastic": BASE.at(pull=1, sd=0.2, swing=0.8),
    "stopped": BASE.at(pull=1, patience=1.5),
    "null-recurrent": BASE.at(keep=1),
    "transient": BASE.at(keep=1, drift=0.1, first=-2),
}
STEPS_AT_ONCE = 100_000  # of paths that are drawn and summed together, within the cache


def draw_windows(process: Simulator, n: int, rng: np.random.Generator, size: int) -> Windows:
    """Paths of `BASE`, at any parameters, of at most n steps."""
    block, parts = max(STEPS_AT_ONCE // n, 1), []
    for done in range(0, size, block):
        count = min(block, size - done)
        path = process.paths(rng, count, n, ["T", "before", "sigma", "innovation", "bias"])
        weight = (path["T"] == np.arange(1, n + 1)) / path["sigma"] ** 2
        noise = path["sigma"] * path["innovation"]
        found = Windows.from_rows(path["before"], weight, noise, path["bias"])
        parts.append((found.L, found.M, found.bias_sum))
    return Windows(*map(np.concatenate, zip(*parts, strict=True)))


RINGS = Simulator.of(
    start={"expected": "points"},
    step={
        "heads": Distribution.of("Poisson", mu="expected*(1 - share)/2"),
        "tails": Distribution.of("Poisson", mu="expected*(1 - share)/2"),
        "normal": NORMAL,
        "count": "heads + tails",
        "noise": "where(signs > 0, heads - tails, sqrt(count)*normal)",
        "expected": "expected*share",
    },
)


@dataclass(frozen=True)
class Independent:
    """Independent points with P(|X| ≤ h) = h^(τ+1), and standard normal noise or random `signs`.

    f is `height`·|y|^s rounded down to the grid, so that it is constant on each ring.
    """

    s: float = 1.0
    tau: float = 0.0
    height: float = 1.0
    signs: bool = False

    def __call__(self, n: int, rng: np.random.Generator, size: int) -> Windows:
        process = RINGS.at(points=n, share=Q ** (self.tau + 1), signs=float(self.signs))
        rings = process.paths(rng, size, DEEPEST, ["count", "noise"])
        f = self.height * Q ** (self.s * np.arange(1, DEEPEST + 1))
        return Windows.from_rings(rings["count"], rings["noise"], rings["count"] * f)
