"""`fit` and `quantile` on data in awkward units, and with options at their ends."""

import numpy as np
import pandas as pd
import pytest

import martingauge as mg

NOISE = np.random.default_rng(0).normal(size=60)
FRAME = pd.DataFrame({"t": 1.7e9 + 60 * np.arange(60), "y": NOISE, "big": 1e9 + NOISE})


def test_a_table_tells_apart_large_values_that_are_close():
    fit = mg.fit(FRAME, y="big", x="t", at=1.7e9 + 600)
    assert {"1700000600", f"{fit.lower[0]:.1f}"[:10]} <= {w[:10] for w in str(fit).split()}
    quantile = mg.quantile(FRAME, y="big", time="t", at=1.7e9)
    shown = [float(word) for word in str(quantile).splitlines()[-1].split()[-2:]]
    (level,) = quantile.fits
    limits = [level.lower["intercept"][0], level.upper["intercept"][0]]
    assert shown == pytest.approx(limits, abs=0.01, rel=0)


@pytest.mark.parametrize("tau", [1e-320, 1e-30, 1 - 1e-16])
def test_a_level_within_rounding_of_an_end_is_refused(tau):
    with pytest.raises(mg.InputError, match="away from 0 and 1"):
        mg.quantile(FRAME, y="y", tau=tau)


@pytest.mark.parametrize("tau", [1e-9, 1 - 1e-8])
def test_an_extreme_level_gets_a_warning(tau):
    assert "too few to trust" in mg.quantile(FRAME, y="y", tau=tau).notes[-1]


@pytest.mark.parametrize("command", [mg.fit, mg.quantile])
def test_a_confidence_in_per_cent_gets_a_hint(command):
    with pytest.raises(mg.InputError, match=r"Did you mean 0\.95"):
        command(FRAME, y="y", time="t", confidence=95)


def test_too_many_covariates_for_a_local_fit_are_refused():
    with pytest.raises(mg.InputError, match="at most 24"):
        mg.fit(FRAME, y="y", lag=25)


def test_time_as_a_covariate_of_a_changing_quantile_gets_a_warning():
    notes = mg.quantile(FRAME, y="y", x="t", time="t").notes
    assert any("both the time and a covariate" in note for note in notes)
