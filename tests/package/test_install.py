"""A stranger's install: a new environment, outside the checkout, with no C compiler to be found."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UV = os.environ.get("UV") or shutil.which("uv")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(UV is None and "CI" not in os.environ, reason="uv is not installed"),
]


def succeed(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


class Stranger:
    """Has a new home folder, and nothing on the PATH but git and a new environment."""

    def __init__(self, home, requirement):
        self.home, self.environment = home, home / "environment"
        programs = self.environment / "bin"
        succeed(UV, "venv", "--python", sys.executable, self.environment)
        for tool in ("git", "basename", "sed", "uname"):  # git's own scripts call the others
            (programs / tool).symlink_to(shutil.which(tool))
        install = [UV, "pip", "install", "--python", programs / "python", requirement]
        succeed(*install, cwd=home, env=os.environ | {"PATH": str(programs)})
        self._variables = {"PATH": str(programs), "HOME": str(home)}
        (home / "sim.py").write_text("raise SystemExit('a file of the user shadows ours')")

    def run(self, *command):
        done = succeed(*command, cwd=self.home, env=self._variables)
        expected = ("[", "Report: ", "Beside it: ")
        assert [line for line in done.stderr.splitlines() if not line.startswith(expected)] == []
        return done.stdout

    def installed(self):
        files = self.environment.rglob("*")
        return {path for path in files if path.is_file() and path.suffix != ".pyc"}


def test_a_wheel_built_from_the_sdist_in_a_read_only_install(checkout, tmp_path):
    succeed(
        UV, "build", "--out-dir", tmp_path / "dist", checkout
    )  # builds the wheel from the sdist
    data = shutil.copy(next(checkout.glob("examples/**/sunspots.csv")), tmp_path)
    shutil.rmtree(checkout)
    stranger = Stranger(tmp_path, next(tmp_path.glob("dist/*.whl")))

    # Root may write anywhere, so the files are also counted.
    before = stranger.installed()
    for folder, _, _ in os.walk(next(stranger.environment.glob("lib/*/site-packages/martingauge"))):
        Path(folder).chmod(0o555)
    results = json.loads(stranger.run("martingauge", "verify", "--effort", "quick", "--json"))
    assert "monte-carlo" in {result["method"] for result in results["results"]}
    assert "<svg" in (tmp_path / "martingauge-report/index.html").read_text("utf-8")

    first = json.loads(stranger.run("martingauge", "catalogue", "--json"))["entries"][0]
    (tmp_path / "mine.toml").write_text(stranger.run("martingauge", "catalogue", first["name"]))
    stranger.run("python", "-m", "martingauge", "check", "mine.toml")
    stranger.run("martingauge", "constants", "--lam", "0.01", "--noise", "normal")
    column = Path(data).read_text().splitlines()[0].split(",")[-1].strip('"')
    stranger.run("martingauge", "fit", data, "--y", column, "--lag", "1")
    stranger.run("martingauge", "quantile", data, "--y", column)
    assert stranger.installed() == before


def test_a_git_url(checkout, tmp_path):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Copy"]):
        succeed("git", *arguments, cwd=checkout)
    stranger = Stranger(tmp_path, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    table = stranger.run("martingauge", "verify", "--only", "theorem2-alpha2", "--effort", "quick")
    assert "Every result is as expected" in table
