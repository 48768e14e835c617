"""Jobs that are shared with a second process give what one process gives."""

import os
import shutil
import time
from functools import partial
from pathlib import Path

import pytest

import martingauge as mg
from martingauge.checks.second_process import run_shared


def run(last_jobs):
    """The jobs' results. A first job keeps this process busy until the other has taken the last."""
    begun, results, final = [], {}, list(last_jobs)[-1]

    def hold():
        deadline = time.monotonic() + 60
        while final not in begun and time.monotonic() < deadline:
            time.sleep(0.01)

    run_shared({"hold": hold, **last_jobs}, begun.append, results.__setitem__)
    return results


def test_the_last_job_is_done_in_another_process_which_then_ends():
    other = run({"last": os.getpid})["last"]
    assert other != os.getpid()
    with pytest.raises(OSError):
        os.kill(other, 0)


def test_a_job_that_cannot_be_sent_is_done_here():
    assert run({"last": lambda: os.getpid()})["last"] == os.getpid()


def test_the_error_of_a_job_is_raised_here():
    with pytest.raises(ValueError, match="invalid literal"):
        run({"last": partial(int, "x")})


@pytest.mark.slow
def test_claims_get_the_same_verdicts_in_two_processes(tmp_path):
    for name in ("azuma", "hoeffding", "kl-chernoff", "wrong-khintchine", "wrong-two-sided"):
        shutil.copy(Path(mg.catalogue.__file__).with_name(f"{name}.toml"), tmp_path)
    shared = mg.check_all(tmp_path, workers=2, second_process=True)
    assert shared.to_json() == mg.check_all(tmp_path, workers=1).to_json()
