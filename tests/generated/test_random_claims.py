"""The engine on random claims near the truth. Set MARTINGAUGE_TEST_SEED for fresh ones."""

import os

import pytest
from run import outcomes

SEED = int(os.environ.get("MARTINGAUGE_TEST_SEED", "0"))
COUNT = 336  # About four problems of each kind, with four bounds each.


@pytest.mark.slow
def test_verdicts_on_random_claims():
    # The share of right verdicts is one figure, so this is one test, with its own two processes.
    found = list(outcomes(SEED, COUNT, jobs=2))
    faults = "\n".join(str(each) for each in found if not (each.right and each.bracketed))
    assert not any(each.unsound for each in found), faults
    assert all(each.bracketed for each in found), faults
    assert sum(each.right for each in found) >= 0.99 * COUNT, faults
