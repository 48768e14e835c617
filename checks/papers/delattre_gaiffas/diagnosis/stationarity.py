"""Whether a covariate's law is the same at every step, from independent paths.

A bounded function of a stationary process has a constant mean, so its Fourier transform over time
has the mean 0 at every frequency but the first. One test of that finds a trend, a break and a
season alike.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import fft

from martingauge.theory.language.floats import Array

#: The probability of doubting a stationary process. That withholds a verdict, and refutes nothing.
LEVEL = 1e-4
#: The share of the steps that a process may take to forget its start.
BURN_IN = 0.1
BLOCK = 1_000_000  # values transformed at once


def cross_correlation(later: Array, earlier: Array, most_lags: int) -> Array:
    """At each lag from 0 to `most_lags`, the sum over paths and t of later[t + lag]·earlier[t]."""
    length = fft.next_fast_len(later.shape[1] + most_lags, real=True)
    spectrum = (fft.rfft(later, length) * fft.rfft(earlier, length).conj()).sum(axis=0)
    return np.asarray(fft.irfft(spectrum, length))[: most_lags + 1]


def quantiles(values: Array, levels: Array | list[float]) -> Array:
    """Those of some 100,000 of the values. An even stride through them could meet a season."""
    some = np.random.default_rng(0).choice(values.ravel(), 100_000)
    return np.asarray(np.quantile(some, levels, method="lower"))


def change(values: Array, inside: Array) -> str:
    """What changes with time on these paths, in words, or nothing. `inside` marks the window."""
    events = dict(_events(values, inside))
    limit = 2 * math.log(len(events) * values.shape[1] / LEVEL)
    scores = {words: _score(event) for words, event in events.items()}
    if (worst := max(scores, key=scores.__getitem__)) and scores[worst] <= limit:
        return ""
    shares = events[worst].mean(axis=0)
    return f"the probability {worst} still varies, from {shares.min():.2f} to {shares.max():.2f}"


def _events(values: Array, inside: Array) -> Iterator[tuple[str, Array]]:
    yield "that it lies near the point", inside
    cuts = quantiles(values, [0.05, 0.25, 0.5, 0.75, 0.95])
    for cut in np.unique(cuts):
        yield f"that it is at most {cut:.3g}", values <= cut
    low = values <= cuts[2] if (values > cuts[2]).any() else values < cuts[2]
    yield "that it crosses its median", low[:, 1:] != low[:, :-1]


def _score(event: Array) -> float:
    """The largest squared mean of a transform, over its variance. Each is at most a χ²(1)."""
    total, power = 0, 0
    for block in np.array_split(event, math.ceil(event.size / BLOCK)):
        waves = fft.rfft(block - block.mean(axis=1, keepdims=True))[:, 1:]
        total, power = total + waves.sum(axis=0), power + np.square(np.abs(waves)).sum(axis=0)
    return float(np.max(np.abs(total) ** 2 / (power + 1e-9)))
