import pytest

import martingauge as mg


@pytest.fixture
def verdict():
    """Check a claim given by keywords. Those that are not keys of a claim are its parameters."""

    def check(claim, noise=None, *, effort="quick", **given):
        keys = ("scale", "stop", "where", "let", "state", "functions", "process", "expect")
        fields = {key: given.pop(key) for key in keys if key in given}
        params = {name.rstrip("_"): value for name, value in given.items()}
        return mg.check(mg.Claim(claim, noise=noise, params=params, **fields), effort=effort)

    return check
