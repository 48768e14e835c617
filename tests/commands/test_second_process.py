"""Jobs that are shared with a second process give what one process gives."""

import os
import shutil
import subprocess
import sys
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


FORKS = """
import os, sys, threading
from martingauge.checks.forked import Forked

def result(job):
    forked = Forked(job, lambda: None)
    found = forked.result()
    forked.cancel()
    return found

assert result(os.getppid) == os.getpid()
assert result(lambda: print("chatter") or 1 / 0) is None
Forked(threading.Event().wait, print).cancel()
threading.Thread(target=threading.Event().wait, daemon=True).start()
assert result(os.getpid) is None
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_forked_copy_answers_or_fails_in_silence_and_never_beside_a_thread():
    ran = subprocess.run([sys.executable, "-c", FORKS], capture_output=True, timeout=60)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, b"", b"")


def test_a_proved_claim_gets_the_same_verdict_with_its_search_beside_its_proof(tmp_path):
    path = Path(mg.catalogue.__file__).with_name("gaussian-tail.toml")
    command = [sys.executable, "-m", "martingauge", "check", path, "--json", "--workers=2"]
    ran = subprocess.run(command, capture_output=True, cwd=tmp_path, check=True)
    assert ran.stdout.decode() == mg.check_all(path, workers=1).to_json()


@pytest.mark.slow
def test_claims_get_the_same_verdicts_in_two_processes(tmp_path):
    for name in ("azuma", "cosh", "hoeffding", "ville", "wrong-quadratic-bound"):
        shutil.copy(Path(mg.catalogue.__file__).with_name(f"{name}.toml"), tmp_path)
    shared = mg.check_all(tmp_path, workers=2, second_process=True)
    assert shared.to_json() == mg.check_all(tmp_path, workers=1).to_json()
