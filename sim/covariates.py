"""Covariate processes, in a state named X, for regression at the point x = 0.

A `Design` starts in its stationary law, and knows its marginal and its β-mixing coefficients. The
other processes here promise neither, which is what Theorem 1 allows and Proposition 1 does not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from martingauge.sim.noise import alias_columns
from martingauge.sim.process import Simulator
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array
from martingauge.theory.process import Distribution

UNIT = Distribution.of("Uniform", lower="0", upper="1")
SIGNED = Distribution.of("Uniform", lower="-1", upper="1")
NORMAL = Distribution.of("Normal", mu="0", sigma="1")


@dataclass(frozen=True)
class Design:
    """`mass(h)` is P(|X| ≤ h), which varies like h^(tau+1) near 0. `beta(q)` is β at the lags q.

    Only the renewal design has a `kappa`, for which β is of the order q^(-1/kappa). Its `beta` is
    an upper bound, and at most twice too large.
    """

    name: str
    process: Simulator
    mass: Callable[[Any], Array]
    beta: Callable[[Any], Array]
    tau: float = 0.0
    kappa: float | None = None


def independent(tau: float = 0.0) -> Design:
    """Independent points of [-1, 1], with P(|X| ≤ h) = h^(tau+1)."""
    lines = {"U": SIGNED, "X": _shaped(tau)}
    process = Simulator.of(start=lines, step=lines, params={"tau": tau})
    mass, beta = partial(_power_mass, tau), partial(np.zeros_like, dtype=float)
    return Design(f"independent, τ = {tau:g}", process, mass, beta, tau)


def gaussian_ar1(a: float) -> Design:
    """X becomes a·X plus a standard normal."""
    if not -1 < a < 1:
        raise InputError(f"a stationary autoregression needs -1 < a < 1, but a is {a:g}.")
    process = Simulator.of(
        start={"X": Distribution.of("Normal", mu="0", sigma="1/sqrt(1 - a**2)")},
        step={"innovation": NORMAL, "X": "a*X + innovation"},
        params={"a": a},
    )
    name = f"Gaussian AR(1), a = {a:g}"
    return Design(name, process, partial(_gaussian_mass, a), partial(_gaussian_beta, a))


def markov_chain(values: ArrayLike, transition: ArrayLike, spread: float = 0.0) -> Design:
    """A finite chain on `values`. X is the value, plus a uniform on [-spread, spread]."""
    points, matrix = np.asarray(values, dtype=float), np.asarray(transition, dtype=float)
    size = len(points)
    if matrix.shape != (size, size) or matrix.min() < 0 or not np.allclose(matrix.sum(axis=1), 1):
        raise InputError("the transition matrix needs a row of probabilities for each value.")
    if size > 1 and not np.diff(np.sort(points)).min() > 2 * spread * (1 - 1e-12) >= 0:
        raise InputError("the chain's values must differ, by at least twice the spread.")
    balance = np.vstack([matrix.T - np.eye(size), np.ones(size)])
    law, _, rank, _ = np.linalg.lstsq(balance, np.eye(size + 1)[-1])
    if rank < size:
        raise InputError("this chain has more than one stationary law.")
    law = np.maximum(law, 0)
    cuts, aliases = zip(*map(alias_columns, [*matrix, law]), strict=True)

    def lines(row: str) -> dict[str, Any]:
        column = f"{row}*states + floor(pick)"
        return {
            "pick": Distribution.of("Uniform", lower="0", upper="states"),
            "U": SIGNED,
            "site": f"where(pick - floor(pick) < cuts({column}), floor(pick), aliases({column}))",
            "X": "points(site) + spread*U",
        }

    process = Simulator.of(
        start=lines("states"),
        step=lines("site"),
        params={"states": size, "spread": spread},
        tables={"points": points, "cuts": np.array(cuts), "aliases": np.array(aliases)},
    )
    mass, beta = partial(_chain_mass, points, law, spread), partial(chain_beta, matrix, law)
    return Design(f"Markov chain of {size} states", process, mass, beta, 0.0 if spread else -1.0)


def renewal(kappa: float, tau: float = 0.0) -> Design:
    """Runs of one value each, whose lengths have a heavy tail, so that mixing is only arithmetic.

    With θ = 1/kappa, a run of age k ends with chance (θ + 1)/(k + θ + 2). The first run's age is
    geometric, with a chance of success that is a uniform to the power kappa: the stationary law.
    """
    if not kappa > 0:
        raise InputError(f"kappa must be positive, but it is {kappa:g}.")
    process = Simulator.of(
        start={
            "U": SIGNED,
            "X": _shaped(tau),
            "pace": UNIT,
            "wait": Distribution.of("Exponential", scale="1"),
            "age": "floor(wait / max(-log(1 - pace**kappa), 1e-300))",
        },
        step={
            "coin": UNIT,
            "fresh": SIGNED,
            "ends": "coin*(age + (1/kappa + 2)) < 1/kappa + 1",
            "age": "where(ends, 0, age + 1)",
            "U": "where(ends, fresh, U)",
            "X": _shaped(tau),
        },
        params={"kappa": kappa, "tau": tau},
    )
    mass, beta = partial(_power_mass, tau), partial(_renewal_beta, kappa)
    return Design(f"renewal, κ = {kappa:g}, τ = {tau:g}", process, mass, beta, tau, kappa)


def staying_chance(kappa: float, lags: Any) -> Array:
    """The chance r_q that the renewal design keeps its value for q steps. r_q ≤ β_q ≤ 2 r_q."""
    return np.asarray(special.beta(np.add(lags, 1.0), 1 / kappa) / kappa)


def autoregression(mean: str, sd: str | float = 1.0) -> Simulator:
    """From 0, X becomes `mean` plus `sd` times a standard normal. Both are formulas in X."""
    step = {"before": "X", "innovation": NORMAL, "X": f"({mean}) + ({sd})*innovation"}
    return Simulator.of(start={"X": "0"}, step=step)


def walk(drift: float = 0.0) -> Simulator:
    """A Gaussian random walk from 0: null-recurrent with no drift, and transient with one."""
    return autoregression("X + drift").at(drift=drift)


def vector_ar(matrix: ArrayLike) -> Simulator:
    """From 0, the vector (X1, X2, ...) is multiplied by `matrix`, and gains standard normals."""
    rows = np.asarray(matrix, dtype=float)
    if rows.ndim != 2 or len(rows) != rows.shape[1]:
        raise InputError("a vector autoregression needs a square matrix.")
    axes = range(1, len(rows) + 1)
    means = {i: " + ".join(f"a{i}_{j}*before{j}" for j in axes) for i in axes}
    return Simulator.of(
        start={f"X{i}": "0" for i in axes},
        step={
            **{f"before{i}": f"X{i}" for i in axes},
            **{f"innovation{i}": NORMAL for i in axes},
            **{f"X{i}": f"{means[i]} + innovation{i}" for i in axes},
        },
        params={f"a{i}_{j}": rows[i - 1, j - 1] for i in axes for j in axes},
    )


def _shaped(tau: float) -> str:
    if not tau > -1:
        raise InputError(f"this design needs tau > -1, but tau is {tau:g}.")
    return "where(U < 0, -1, 1) * abs(U)**(1/(tau + 1))" if tau else "U"


def _power_mass(tau: float, h: Any) -> Array:
    return np.asarray(np.minimum(h, 1.0) ** (tau + 1))


def _gaussian_mass(a: float, h: Any) -> Array:
    return np.asarray(special.erf(np.multiply(h, np.sqrt((1 - a * a) / 2))))


def _gaussian_beta(a: float, lags: Any) -> Array:
    """The distance in total variation of (X_0, X_q) from independence, integrated over rays."""
    from scipy.integrate import tanhsinh

    def on_ray(angle: Array, rho: Array) -> Array:
        excess = np.maximum(rho * (rho - np.cos(angle)) / (1 - rho**2), 1e-300)
        return np.asarray(np.exp(np.log1p(-(rho**2)) / (2 * excess)) * excess / (1 + excess))

    rho = np.array(abs(a) ** np.asarray(lags, dtype=float))
    beta, strong = rho.copy(), rho > 1e-8  # below that, β is ρ/π to the last digit that matters
    beta[strong] = tanhsinh(
        on_ray, np.arccos(rho[strong]), np.pi, args=(rho[strong],), minlevel=6
    ).integral
    return np.asarray(beta / np.pi)


def _chain_mass(points: Array, law: Array, spread: float, h: Any) -> Array:
    reach = np.asarray(h, dtype=float)[..., None]
    if not spread:
        return np.asarray((abs(points) <= reach) @ law)
    overlap = np.minimum(reach, points + spread) - np.maximum(-reach, points - spread)
    return np.asarray(np.maximum(overlap, 0) / (2 * spread) @ law)


def chain_beta(matrix: Array, law: Array, lags: Any) -> Array:
    """Powers of P − 1π are those of P less their limit, and keep their accuracy as they vanish."""
    gaps = [np.linalg.matrix_power(matrix - law, int(lag)) for lag in np.ravel(lags)]
    return np.reshape([law @ abs(gap).sum(axis=1) / 2 for gap in gaps], np.shape(lags))


def _renewal_beta(kappa: float, lags: Any) -> Array:
    return np.asarray(np.minimum(1.0, 2 * staying_chance(kappa, lags)))
