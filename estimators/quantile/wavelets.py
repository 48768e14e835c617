"""The wavelet estimator of Zhou, Yang and Xiang (2022), as we reconstruct it.

With a scaling function phi and M = 2^m, the kernel is E(t, s) = M sum_k phi(Mt - k) phi(Ms - k).
Row i gets the weight w_i(t), the integral of E(t, s) over the stretch of time nearest to it, and
the estimate at t minimises sum_i w_i(t) rho(y_i - x_i'b). Time is reflected at both ends, so the
weights sum to 1. Only Haar's are never negative. For other filters the objective is not convex and
may have no minimum, so we descend from the fit with the negative weights dropped, and fall back to
that fit if the descent does not end.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pywt
from scipy.sparse import csr_array

from martingauge.estimators.arrays import Flags, Floats, Indices
from martingauge.estimators.quantile.sample import Sample, TimeCurve
from martingauge.estimators.quantile.solver import Workspace, descend, workspace
from martingauge.estimators.quantile.validation import cross_validated
from martingauge.theory.compiled import kernel
from martingauge.theory.errors import InputError, nearest

REFINEMENTS = 12  # phi is tabulated at the multiples of 2^-12
KNOTS_IN_CELL, KNOTS_TO_TUNE = 32, 8  # fits in a cell, for the estimate and in cross-validation
WEIGHTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Scaling:
    """A scaling function and its antiderivative, on a dyadic grid over the support."""

    grid: Floats
    values: Floats
    integrals: Floats

    @property
    def support(self) -> int:
        return int(self.grid[-1])

    @property
    def is_haar(self) -> bool:
        return self.support == 1

    @property
    def omega_squared(self) -> float:
        """The factor that the filter puts on the variance at a dyadic time."""
        return float((self(np.arange(self.support, dtype=float)) ** 2).sum())

    def __call__(self, u: Floats) -> Floats:
        if self.is_haar:
            return ((u >= 0) & (u < 1)).astype(float)
        return np.asarray(np.interp(u, self.grid, self.values))

    def integral(self, u: Floats) -> Floats:
        return np.asarray(np.interp(u, self.grid, self.integrals))


def _refine(table: Floats, taps: Floats, beyond: float) -> Floats:
    """Tabulate f(u) = sum_k taps_k f(2u - k) from its values at the integers."""
    for level in range(REFINEMENTS):
        grid = np.arange(len(table)) / 2**level
        doubled = np.arange(2 * len(table) - 1) / 2**level
        shifted = (np.interp(doubled - k, grid, table, 0, beyond) for k in range(len(taps)))
        table = sum((tap * f for tap, f in zip(taps, shifted, strict=True)), 0 * doubled)
    return table


@cache
def scaling(name: str) -> Scaling:
    """The scaling function of an orthogonal PyWavelets filter."""
    known = [other for other in pywt.wavelist(kind="discrete") if pywt.Wavelet(other).orthogonal]
    if name.lower() not in known:
        raise InputError(
            f"{name!r} is not an orthogonal wavelet of PyWavelets, such as haar, db4, sym4 or "
            f"coif1.{nearest(name, known)}"
        )
    taps = np.array(pywt.Wavelet(name.lower()).rec_lo)
    taps *= 2 / taps.sum()
    size = len(taps)
    if size == 2:
        return Scaling(np.array([0.0, 1.0]), np.ones(2), np.array([0.0, 1.0]))
    # At the integers, phi is a fixed point of the two-scale matrix, and F solves a linear system.
    index = 2 * np.arange(size)[:, None] - np.arange(size)
    two_scale = np.where((index >= 0) & (index < size), taps[index % size], 0)
    system = np.vstack([two_scale - np.eye(size), np.ones(size)])
    values = np.linalg.lstsq(system, np.append(np.zeros(size), 1))[0]
    values[[0, -1]] = 0
    past_support = np.array([taps[: max(2 * j - size + 1, 0)].sum() for j in range(size)])
    integrals = np.linalg.solve(2 * np.eye(size) - two_scale, past_support)
    values, integrals = _refine(values, taps, 0), _refine(integrals, taps / 2, 1)
    return Scaling(np.linspace(0, size - 1, len(values)), values, integrals)


class WaveletKernel:
    """The kernel weights w_i(t) of a sample: sums over k of phi(Mt - k) times row i's share."""

    def __init__(self, sample: Sample, phi: Scaling, level: int, reflect: bool = True) -> None:
        self.phi, self.cells = phi, 2**level
        periods, support = sample.periods, phi.support
        edges = np.concatenate([[0], (periods[1:] + periods[:-1]) / 2, [1]])
        low, high = edges[sample.period_of_row], edges[sample.period_of_row + 1]
        share = 1 / np.diff(sample.starts)[sample.period_of_row]  # tied rows divide their stretch
        shape = (self.cells + support - 1, len(low))
        self.masses = csr_array(shape)
        mirrors = -(-(support - 1) // self.cells) if reflect else 0
        for image in range(-mirrors, mirrors + 1):
            ends = (image + 1 - high, image + 1 - low) if image % 2 else (image + low, image + high)
            left, right = self.cells * ends[0], self.cells * ends[1]
            first = np.maximum(np.floor(left).astype(int), 0) - support + 1
            counts = np.maximum(np.minimum(np.ceil(right).astype(int), self.cells) - first, 0)
            row = np.repeat(np.arange(len(low)), counts)
            k = first[row] + np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
            mass = phi.integral(right[row] - k) - phi.integral(left[row] - k)
            self.masses += csr_array((mass * share[row], (k + support - 1, row)), shape)

    def weights(self, at: Floats) -> csr_array:
        """A sparse matrix with a row of weights for each time. t = 1 belongs to the last cell."""
        u, support = self.cells * np.clip(at, 0, 1 - 1e-16), self.phi.support
        k = np.floor(u).astype(int)[:, None] + np.arange(1 - support, 1)
        pointers = support * np.arange(len(at) + 1)
        entries = (self.phi(u[:, None] - k).ravel(), k.ravel() + support - 1, pointers)
        return (csr_array(entries, (len(at), self.masses.shape[0])) @ self.masses).sorted_indices()


@kernel
def _fit_rows(
    x: Floats,
    y: Floats,
    tau: float,
    pointers: Indices,
    rows: Indices,
    weights: Floats,
    out: Floats,
    fell_back: Flags,
    work: Workspace,
) -> None:
    """One fit for each row of a sparse matrix of signed weights."""
    p = x.shape[1]
    near_x, near_y, clipped = np.empty((len(y), p)), np.empty(len(y)), np.empty(len(y))
    convex = np.zeros(p)
    for k in range(len(out)):
        start, count, signed = pointers[k], pointers[k + 1] - pointers[k], False
        for i in range(count):
            near_y[i], clipped[i] = y[rows[start + i]], max(weights[start + i], 0.0)
            signed |= weights[start + i] < 0.0
            for j in range(p):
                near_x[i, j] = x[rows[start + i], j]
        descend(near_x[:count], near_y[:count], clipped, tau, convex, 0.0, work)
        for j in range(p):
            out[k, j] = convex[j]
        if signed:
            w = weights[start : start + count]
            fell_back[k] = not descend(near_x[:count], near_y[:count], w, tau, out[k], 0.0, work)
        if fell_back[k]:
            for j in range(p):
                out[k, j] = convex[j]


def weighted_fits(sample: Sample, tau: float, weights: csr_array) -> tuple[Floats, Flags]:
    """The estimate for each row of weights, and whether it is the fallback."""
    count = weights.shape[0]
    out, fell_back = np.empty((count, sample.x.shape[1])), np.zeros(count, bool)
    pointers, rows = weights.indptr.astype(np.int64), weights.indices.astype(np.int64)
    work = workspace(*sample.x.shape)
    _fit_rows(sample.x, sample.y, tau, pointers, rows, weights.data, out, fell_back, work)
    return out, fell_back


def wavelet_curve(
    sample: Sample, tau: float, phi: Scaling, level: int, knots_in_cell: int = KNOTS_IN_CELL
) -> tuple[TimeCurve, Floats]:
    """The estimate over all time, and the times at which it is the fallback."""
    return kernel_curve(sample, tau, WaveletKernel(sample, phi, level), knots_in_cell)


def kernel_curve(
    sample: Sample, tau: float, wavelet_kernel: WaveletKernel, knots_in_cell: int = KNOTS_IN_CELL
) -> tuple[TimeCurve, Floats]:
    """`wavelet_curve` from a kernel, which serves every sample that has the same times."""
    phi, cells = wavelet_kernel.phi, wavelet_kernel.cells
    if phi.is_haar:
        knots = np.arange(cells) / cells
    else:
        knots = np.linspace(0, 1, cells * knots_in_cell + 1)
    entries = len(knots) * len(sample.y) * min(2 * phi.support / cells, 1)
    batches = np.array_split(knots, min(int(entries / WEIGHTS_AT_ONCE) + 1, len(knots)))
    fits = [weighted_fits(sample, tau, wavelet_kernel.weights(batch)) for batch in batches]
    values, fell_back = map(np.concatenate, zip(*fits, strict=True))
    return TimeCurve(knots, values, steps=phi.is_haar), knots[fell_back]


def cross_validated_level(sample: Sample, tau: float, phi: Scaling, run: int) -> int:
    """The level m with the least held-out check loss. Cells hold at least 2p rows on average."""
    n, p = sample.x.shape
    levels = range(max(int(np.log2(min(n / p, 4 * len(sample.periods)))), 1))
    return cross_validated(
        sample,
        tau,
        run,
        levels,
        lambda train, m: wavelet_curve(train, tau, phi, m, KNOTS_TO_TUNE)[0],
    )
