"""`diagnose` on a file, and on a `pm.AR` model beside PyMC's own sampling of as many draws.

Each figure is of a fresh process, so it includes the imports.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, command_cost, python_cost

STEPS = 2_000
FILE = f"""
[for]
n = {STEPS}
[process]
start = "X = 0"
step = "s = sqrt(0.5 + 0.4*X**2); zeta ~ Normal(0, 1); X = s*zeta"
"""
MODEL = f"""
import pymc as pm
with pm.Model() as model:
    X = pm.AR("X", rho=[0.5], sigma=1, init_dist=pm.Normal.dist(), shape={STEPS})
"""
#: The second has a slice, so PyMC draws it.
MODELS = {
    "pm.AR": MODEL,
    "pm.AR with its residuals": MODEL + '    pm.Deterministic("zeta", X[1:] - 0.5*X[:-1])\n',
}


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        cache, out, file = (Path(folder, name) for name in ("cache", "report", "arch.toml"))
        file.write_text(FILE, encoding="utf-8")
        command = ["diagnose", str(file), "--out", str(out)]
        cold, warm = (command_cost(command, str(cache)) for _ in range(2))
        yield Figure("a file, cold", cold.seconds, "s")
        yield Figure("a file, warm", warm.seconds, "s", at_most=10)
        yield Figure("a file, peak memory", max(cold.megabytes, warm.megabytes), "MB", at_most=1000)
        for name, model in MODELS.items():
            ours = ["-c", f"{model}import martingauge as mg; mg.diagnose(model, out={str(out)!r})"]
            _, cost = (python_cost(ours, {"MARTINGAUGE_CACHE": str(cache)}) for _ in range(2))
            paths = json.loads((out / "results.json").read_text(encoding="utf-8"))["paths"]
            peer = python_cost(["-c", f"{model}pm.sample_prior_predictive({paths}, model)"]).seconds
            words = f"PyMC draws as many paths, {paths:,}, in {peer:.1f} s"
            yield Figure(f"{name}, warm", cost.seconds, "s", at_most=2 * peer + 10, peer=words)
            yield Figure(f"{name}, peak memory", cost.megabytes, "MB", at_most=1000)
