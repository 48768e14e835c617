"""The mixing checks: their parts, and the faults that they must catch."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from martingauge.checks.context import Context
from martingauge.checks.papers.delattre_gaiffas.mixing import designs, lemma1, proposition1, walks
from martingauge.checks.papers.delattre_gaiffas.mixing.bandwidth import (
    bandwidths,
    failures,
    sort_nearest,
)
from martingauge.sim import covariates
from martingauge.sim.executor import Executor
from martingauge.theory.paper.rates import Rates


def quick():
    """A fresh context, since a check spends its error budget."""
    return Context(Executor(workers=1), "quick")


@given(st.lists(st.integers(0, 40), min_size=1, max_size=60), st.sampled_from([0.5, 1.0]))
def test_the_bandwidth_is_the_least_that_has_enough_points(cells, s):
    distances, rates = np.sort(cells) / 50, Rates(s, h0=0.5)
    grid = np.arange(1, 50_001) / 100_000
    enough = grid[np.searchsorted(distances, grid, side="right") >= rates.needed(grid)]
    assert bandwidths(distances[None], rates)[0] == pytest.approx(
        enough.min(initial=np.inf), abs=2e-5
    )


@pytest.mark.parametrize("n", [1, 7, 300, 5_000])
def test_sorting_only_the_nearest_points_gives_the_same_bandwidths(n):
    moduli = [Rates(1.0, h0=0.5), Rates(0.5, h0=0.5)]
    spreads = np.geomspace(1e-3, 30, 40)[:, None]
    distances = spreads * np.random.default_rng(0).random((40, n))
    ordered = np.sort(distances)
    sort_nearest(distances, moduli)
    for rates in moduli:
        assert np.array_equal(bandwidths(distances, rates), bandwidths(ordered, rates))


def test_the_renewal_count_matches_an_enumeration_over_ages():
    """With κ = 1/2, a run of age k ends with chance 3/(k + 4)."""
    n, mass, law = 4, 0.3, np.zeros(5)
    ages = np.arange(20_000)
    stationary = 4 / ((ages + 1) * (ages + 2) * (ages + 3))
    for ends, inside in product(product([0, 1], repeat=n - 1), product([0, 1], repeat=n)):
        chance, age = stationary * (mass if inside[0] else 1 - mass), ages
        for end, old, new in zip(ends, inside, inside[1:], strict=False):
            hazard = 3 / (age + 4)
            chance = chance * (
                hazard * (mass if new else 1 - mass) if end else (1 - hazard) * (old == new)
            )
            age = 0 * age if end else age + 1
        law[sum(inside)] += chance.sum()
    np.testing.assert_allclose(designs.renewal_counts(0.5, mass, n), law, atol=1e-7)


def started(design, **lines):
    return replace(design, process=design.process.then(start=lines))


@pytest.mark.parametrize(
    "design",
    [started(covariates.gaussian_ar1(0.5), X="0"), started(covariates.renewal(0.5), age="0")],
    ids=["an autoregression from 0", "a renewal from a fresh run"],
)
def test_a_start_that_is_not_stationary_is_caught(design):
    mixing = proposition1.Mixing("geometric", [(design, [1.0])], covariates.renewal(0.5))
    check, _ = proposition1.decide_designs(quick(), mixing)
    assert check.status == "inconclusive"
    assert "cannot be trusted" in check.headline


def test_mixing_slower_than_was_declared_refutes_the_bound():
    design = replace(covariates.renewal(0.5), process=covariates.renewal(50.0).process, kappa=None)
    mixing = proposition1.Mixing("geometric", [(design, [0.5])], covariates.renewal(0.5))
    assert proposition1.decide_designs(quick(), mixing)[0].status == "refuted"


@pytest.mark.parametrize(
    ("changes", "wrong"), [({"tau": 0.5}, "slope"), ({"mass": lambda h: 0.8 * h}, "level")]
)
def test_a_wrong_exponent_or_constant_refutes_lemma1(changes, wrong):
    check, _ = lemma1.decide_designs(quick(), [replace(covariates.independent(), **changes)])
    assert check.witness.parameters["error of"] == wrong


def test_proposition1_has_low_power_where_the_resolution_stands_in():
    design = covariates.renewal(0.5)
    mixing = proposition1.Mixing("arithmetic", [(design, [1.0])], design)
    check, _ = proposition1.decide_designs(quick(), mixing)
    assert check.low_power and any("resolution" in case.note for case in check.cases)


def test_on_a_walk_the_ratio_does_not_settle():
    assert failures(walks.ratios(quick(), 0.1, 3_000, 400)) > 40
    assert stats.iqr(walks.ratios(quick(), 0.0, 3_000, 400)) > 0.25
