"""What every benchmark shares: a measured figure, and ways to take one."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread


@dataclass(frozen=True)
class Figure:
    """One measurement, with its target. `peer` says what a ratio is a ratio to."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    peer: str = ""

    @property
    def met(self) -> bool:
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_in_turns(ways: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each way's shortest time. They take turns, so that a slow spell falls on them all."""
    times = [[best_seconds(way, 1) for way in ways] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def python_cost(arguments: Sequence[str], env: Mapping[str, str] | None = None) -> Cost:
    """Wall time and peak memory of a fresh Python process, which must succeed, and its children."""
    start, ended, sizes = time.perf_counter(), Event(), [0.0]

    def watch(pid: int) -> None:
        while not ended.wait(0.2):
            sizes.append(_resident_megabytes(pid))

    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            [sys.executable, *arguments],
            env={**os.environ, **(env or {})},
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        Thread(target=watch, args=(child.pid,), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        ended.set()
        if status:
            errors.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{errors.read().decode()[-2000:]}")
    return Cost(time.perf_counter() - start, max(usage.ru_maxrss / 1024, *sizes))


def _resident_megabytes(pid: int) -> float:
    """Of a process and its children, on Linux. A library that they share counts for each."""
    pages = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it may just have ended
            fields = path.read_text().rpartition(")")[2].split()
            parent, resident = int(fields[1]), int(fields[21])
            pages += resident if pid in (int(path.parent.name), parent) else 0
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


def command_cost(arguments: Sequence[str], cache: str | None = None) -> Cost:
    """The cost of a `martingauge` command. It is cold unless `cache` names a used folder."""
    with tempfile.TemporaryDirectory() as empty:
        return python_cost(["-m", "martingauge", *arguments], {"MARTINGAUGE_CACHE": cache or empty})
