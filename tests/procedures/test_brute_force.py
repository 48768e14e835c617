"""Arbitrary functions on small samples, against a sum over every sequence."""

import itertools
import math
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import martingauge as mg


def noise(seed, *args):
    """A number in [0, 1) that is an arbitrary function of its arguments."""
    plain = repr((seed, [np.asarray(x, dtype=float).tolist() for x in args]))
    return np.random.default_rng(zlib.crc32(plain.encode())).random()


@settings(max_examples=30)
@given(
    seed=st.integers(0, 1000),
    weights=st.lists(st.integers(0, 4), min_size=2, max_size=3).filter(any),
    arms=st.integers(1, 2),
    looks=st.sets(st.integers(1, 3), min_size=1),
    symmetric=st.booleans(),
)
def test_the_rate_of_any_test(seed, weights, arms, looks, symmetric):
    values = [-1, 0.5, 2][: len(weights)]
    masses = dict(zip(values, np.divide(weights, sum(weights)), strict=True))
    known = {}

    def test(*samples):
        key = tuple(tuple(sorted(x) if symmetric else x) for x in samples)
        return known.get(key) or known.setdefault(key, noise(seed, *key))

    paths = itertools.product(itertools.product(values, repeat=max(looks)), repeat=arms)
    rate = sum(
        math.prod(masses[x] for arm in path for x in arm)
        for path in paths
        if any(test(*(arm[:size] for arm in path)) <= 0.3001 for size in looks)
    )
    law = f"Discrete({values}, [{', '.join(f'{x}/{sum(weights)}' for x in weights)}])"
    verdict = mg.check(
        mg.Significance(test, data=[law] * arms, alpha=0.3001, looks=looks, symmetric=symmetric)
    )
    assert verdict.method == "exact" and verdict.left == pytest.approx(rate, abs=1e-12)
    assert verdict.status == ("refuted" if rate > 0.3001 else "supported")


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    n=st.integers(1, 5),
    looks=st.sampled_from(["end", "every"]),
    takes=st.sampled_from(["sample", "counts"]),
)
def test_the_least_coverage_of_any_interval(seed, n, looks, takes):
    known = {}

    def interval(*args):
        key = tuple(np.hstack(args).tolist())
        if key not in known:
            known[key] = noise(seed, key) ** 3 - 0.2, 1.2 - noise(seed + 1, key) ** 3
        return known[key]

    paths = np.array([*itertools.product((0, 1), repeat=n)])
    sizes = range(1 if looks == "every" else n, n + 1)
    calls = [[(x[:k],) if takes == "sample" else (x[:k].sum(), k) for k in sizes] for x in paths]
    ends = np.array([[interval(*args) for args in own] for own in calls])
    low, high = ends[..., 0].max(axis=1), ends[..., 1].min(axis=1)
    p = np.clip([*np.linspace(0, 1, 4001), *(low - 1e-10), *(high + 1e-10)], 0, 1)[:, None]
    chances = stats.binom.pmf(paths.sum(axis=1), n, p) / stats.binom.pmf(paths.sum(axis=1), n, 0.5)
    least = (chances * ((low <= p) & (p <= high))).sum(axis=1).min() / 2**n
    options = {"looks": looks, "takes": takes, "params": {"n": n, "p": "[0, 1]"}}
    verdict = mg.check(mg.Coverage(interval, data="Bernoulli(p)", target="p", **options))
    assert verdict.method == "exact" and verdict.left == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize(
    ("p", "status"), [("[0.25, 0.5]", "supported"), ("[0.25, 0.5000001)", "refuted")]
)
def test_an_interval_holds_its_ends(p, status):
    claim = mg.Coverage(
        lambda x: (0.25, 0.5), data="Bernoulli(p)", target="p", params={"n": 1, "p": p}
    )
    assert mg.check(claim).status == status


@pytest.mark.parametrize(("p", "status"), [("(0, 1)", "supported"), ("[0, 1)", "refuted")])
def test_a_range_holds_only_its_closed_ends(p, status):
    claim = mg.Coverage(
        lambda x: (0.0, 1.0), data="Bernoulli(p)", target="p - (p == 0)", params={"n": 1, "p": p}
    )
    assert mg.check(claim).status == status


@pytest.mark.parametrize(("alpha", "status"), [(0.125, "supported"), (0.124999, "refuted")])
def test_a_rate_that_equals_the_level_holds(alpha, status):
    claim = mg.Significance(lambda x: x.all(), data="Bernoulli(0.5)", alpha=alpha, looks=[3])
    assert mg.check(claim).status == status
