"""What the commands that simulate share: a seed, workers or a cluster, a journal, and saving."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from martingauge.checks.context import Context, Effort
from martingauge.checks.journal import Journal
from martingauge.reports import folder
from martingauge.reports.draws import DRAWS
from martingauge.reports.report import Report
from martingauge.sim import cluster
from martingauge.sim.executor import Executor
from martingauge.theory.errors import InputError

Rng = int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator
Location = str | PathLike[str]
Built = TypeVar("Built", bound=Report)
MAX_WORKERS = 1024


def seed_of(rng: Rng | None) -> int:
    """SPEC 7: whatever `default_rng` takes. An integer is itself the seed, as with --seed.

    From anything else a seed is drawn, small enough to survive any JSON reader.
    """
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"The seed must be a whole number from 0 up, or a NumPy generator, not {rng!r}."
        ) from None
    return int(rng) if isinstance(rng, Integral) else int(generator.integers(2**53))


def command_line(command: str, *arguments: object, **options: object) -> str:
    """The shell command with these options. A list repeats its option, and True is a flag."""
    words = ["martingauge", command, *map(str, arguments)]
    for name, given in options.items():
        flag = f"--{name}"
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                words.append(flag)
            elif value is not None and value is not False:
                words += [flag, *map(str, value if isinstance(value, tuple) else [value])]
    return as_unicode(shlex.join(words))


def as_unicode(name: str) -> str:
    """A file's name may hold bytes of another encoding, which JSON cannot."""
    return name.encode(errors="replace").decode()


@dataclass(frozen=True)
class RunOptions:
    """The options of a run. Only the effort and the seed change a result."""

    effort: Effort
    seed: int
    workers: int | None
    client: Any  # a Dask client, or a scheduler's address
    out: Location | None = None
    progress: bool = False
    second_process: bool = False

    def __post_init__(self) -> None:
        if self.effort not in get_args(Effort):
            raise InputError(f"--effort must be quick, standard or thorough, not {self.effort!r}.")
        if self.workers is not None and self.workers not in range(1, MAX_WORKERS + 1):
            raise InputError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers!r}.")

    @property
    def shares_work(self) -> bool:
        """Whether a second process may be used, and there is a local worker for it."""
        workers = self.workers or Executor().workers
        return self.second_process and self.client is None and workers > 1

    @contextmanager
    def context(self) -> Iterator[Context]:
        with ExitStack() as stack:
            client = self.client
            if isinstance(client, str):
                client = stack.enter_context(cluster.connect(client))
            if client is not None:
                cluster.check_workers(client)
            executor = Executor(self.seed, client=client)
            yield Context(replace(executor, workers=self.workers or executor.workers), self.effort)

    def report(
        self, build: Callable[[Context, Journal], Built], settings: Mapping[str, object] | None
    ) -> Built:
        """Build a report and, given `out`, save it there.

        `settings` must hold all that decides the work, beyond the seed and the effort. With None,
        for work that cannot be described, nothing is resumed.
        """
        stamp = {"seed": self.seed, "effort": self.effort}
        with ExitStack() as stack:
            if self.out is not None:
                folder.require_usable(Path(self.out), (folder.PAGE, folder.RESULTS, DRAWS))
            context = stack.enter_context(self.context())
            journal = Journal(shared=self.shares_work)
            if self.progress:
                from martingauge.reports import terminal

                journal = replace(journal, watch=stack.enter_context(terminal.progress_bar()))
            if self.out is not None and settings is not None:
                journal = journal.kept_in(Path(self.out), {**settings, **stamp})
            report = build(context, journal).model_copy(update=stamp)
            if self.out is not None:
                report.save(self.out)
            journal.discard()
        return report

    def invocation(self, command: str, *arguments: object, **options: object) -> str:
        return command_line(command, *arguments, **options, effort=self.effort, seed=self.seed)
