"""An interrupted run goes on where it stopped, and takes nothing from another run."""

import signal

import pytest

import martingauge as mg
from martingauge.checks import journal

ALL = ["toy-first", "toy-second", "other-last"]


@pytest.fixture
def failed(toys, tmp_path, monkeypatch):
    """A folder with a whole report, and the first two checks of a later run that failed."""
    out = tmp_path / "out"
    mg.verify(rng=1, out=out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setenv("TOY_STATUS", "crash")
        mg.verify(rng=2, out=out)
    assert {path: path.read_bytes() for path in before} == before
    toys.ran()
    return out


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_same_command_resumes(toys, cli, tmp_path, stop, status):
    command, _ = toys.start_held("--out", tmp_path / "out", "--workers", 1)
    command.send_signal(stop)
    assert "Traceback" not in command.communicate(timeout=60)[1]
    assert (command.returncode, toys.ran()) == (status, ALL)
    toys.release()

    assert "2 of 3" in cli("verify", "--out", "out", "--workers", 2).stderr
    assert toys.ran() == ALL[-1:]
    cli("verify", "--out", "unbroken")
    resumed, unbroken = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("out", "unbroken")
    )
    assert resumed == unbroken


@pytest.mark.parametrize("other", [{"rng": 3}, {"rng": 2, "effort": "quick"}])
def test_other_settings_are_not_mixed_in_and_lose_nothing(toys, failed, other):
    mg.verify(out=failed, **other)
    assert toys.ran() == ALL
    mg.verify(rng=2, out=failed)
    assert toys.ran() == ALL[-1:]


@pytest.mark.parametrize("part", ["martingauge", "martingauge code", "numpy"])
def test_another_version_is_not_mixed_in(toys, failed, monkeypatch, part):
    ours = journal.identity()
    assert part in ours
    monkeypatch.setattr(journal, "identity", lambda: ours | {part: "another"})
    mg.verify(rng=2, out=failed)
    assert toys.ran() == ALL


def test_damaged_work_is_done_again(toys, failed):
    for unit in failed.glob(".martingauge-unfinished-*/*"):
        unit.write_bytes(unit.read_bytes()[:100])
    report = mg.verify(rng=2, out=failed)
    assert toys.ran() == ALL
    assert report.to_json() == mg.verify(rng=2).to_json()


def test_a_finished_run_is_computed_anew(toys, tmp_path):
    mg.verify(out=tmp_path / "out")
    mg.verify(out=tmp_path / "out")
    assert toys.ran() == ALL + ALL
