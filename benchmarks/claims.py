"""`check` on each catalogue entry and sample file: a fresh process and an empty kernel cache."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Figure, command_cost

ROOT = Path(__file__).parent.parent


def measure() -> Iterator[Figure]:
    paths = [*ROOT.glob("checks/catalogue/*.toml"), *ROOT.glob("tests/claims/files/*.toml")]
    with tempfile.TemporaryDirectory() as out:
        costs = {path.stem: command_cost(["check", str(path), "--out", out]) for path in paths}
    seconds = {name: cost.seconds for name, cost in costs.items()}
    true = [time for name, time in seconds.items() if not name.startswith("wrong-")]
    slowest = max(seconds, key=seconds.__getitem__)
    yield Figure(
        f"check, cold: median of {len(costs)} claims", statistics.median(seconds.values()), "s", 5
    )
    yield Figure("check, cold: median of the true ones", statistics.median(true), "s", 5)
    yield Figure(f"check, cold: slowest ({slowest})", seconds[slowest], "s", 30)
    yield Figure("check: most memory", max(cost.megabytes for cost in costs.values()), "MB", 1024)
