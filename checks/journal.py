"""Save each unit of a long run as it ends, so that the same command resumes after an interruption.

Units are kept as JSON, in a folder named by a digest of the run's settings and of the installed
code and libraries. Work done under other settings lies in another folder, and is never read. Every
unit has its own random streams, so a resumed run gives the results of an unbroken one.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from pydantic import ConfigDict

from martingauge.checks.exhibits import Record
from martingauge.checks.second_process import run_shared
from martingauge.checks.verdict import Verdict
from martingauge.sim.installation import identity
from martingauge.theory.errors import InputError

Unit = TypeVar("Unit", bound=Record)


class Finished(Record):
    """A unit's verdicts, with the draws that a verdict's own JSON leaves out."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    verdicts: tuple[Verdict, ...]
    draws: tuple[dict[str, list[float]], ...]

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> Self:
        draws = (
            {name: np.asarray(sample, dtype=float).tolist() for name, sample in each.draws.items()}
            for each in verdicts
        )
        return cls(verdicts=tuple(verdicts), draws=tuple(draws))

    def restored(self) -> Iterator[Verdict]:
        for verdict, draws in zip(self.verdicts, self.draws, strict=True):
            arrays = {name: np.array(sample) for name, sample in draws.items()}
            yield verdict.model_copy(update={"draws": arrays})


@dataclass(frozen=True)
class Progress:
    """`label` names the unit that starts now. Of those before it, `resumed` were read from disk."""

    label: str
    done: int
    total: int
    resumed: int


@dataclass(frozen=True)
class Journal:
    """With no folder, it saves nothing. If `shared`, a second process computes some units."""

    folder: Path | None = None
    watch: Callable[[Progress], None] = lambda progress: None
    shared: bool = False

    def kept_in(self, out: Path, settings: Mapping[str, object]) -> Self:
        """The journal, inside an output folder, of the run that has these settings."""
        digest = _digest(json.dumps([settings, identity()], sort_keys=True))
        return replace(self, folder=out / f".martingauge-unfinished-{digest}")

    def each(self, kind: type[Unit], work: Mapping[str, Callable[[], Unit]]) -> list[Unit]:
        """The units' results in order. Only those that are not yet saved are computed."""
        saved = {label: self._read(kind, label) for label in work}
        units = {label: unit for label, unit in saved.items() if unit is not None}
        jobs = {label: job for label, job in work.items() if label not in units}
        resumed, begun = len(units), set(units)

        def begin(label: str) -> None:
            begun.add(label)
            self.watch(Progress(label, len(begun) - 1, len(work), resumed))

        def finish(label: str, unit: Unit) -> None:
            self._write(label, unit)
            units[label] = unit

        if self.shared and len(jobs) > 1:
            run_shared(jobs, begin, finish)
        else:
            for label, job in jobs.items():
                begin(label)
                finish(label, job())
        self.watch(Progress("Drawing the report", len(work), len(work), resumed))
        return [units[label] for label in work]

    def discard(self) -> None:
        """Forget the saved work, once the report holds it."""
        if self.folder is not None:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, kind: type[Unit], label: str) -> Unit | None:
        if self.folder is None:
            return None
        try:
            return kind.model_validate_json((self.folder / f"{_digest(label)}.json").read_bytes())
        except (FileNotFoundError, ValueError):  # not done yet, or cut short by a power failure
            return None

    def _write(self, label: str, unit: Record) -> None:
        if self.folder is None:
            return
        with writing_to(self.folder.parent):
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = self.folder / f"{uuid.uuid4().hex}.part"
            partial.write_text(unit.model_dump_json(), encoding="utf-8")
            partial.replace(self.folder / f"{_digest(label)}.json")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """A full disk or a forbidden folder is the user's to mend, and needs no traceback."""
    try:
        yield
    except OSError as error:
        raise InputError(f"--out: cannot write to {folder}: {error.strerror}.") from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
