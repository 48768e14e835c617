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
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from pydantic import ConfigDict

from martingauge.checks.exhibits import Record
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
    """`label` names the unit that starts now. Of those `done`, `resumed` were read from disk."""

    label: str
    done: int
    total: int
    resumed: int


@dataclass(frozen=True)
class Journal:
    """With no folder, it saves nothing."""

    folder: Path | None = None
    watch: Callable[[Progress], None] = lambda progress: None

    def kept_in(self, out: Path, settings: Mapping[str, object]) -> Self:
        """The journal, inside an output folder, of the run that has these settings."""
        digest = _digest(json.dumps([settings, identity()], sort_keys=True))
        return type(self)(out / f".martingauge-unfinished-{digest}", self.watch)

    def each(self, kind: type[Unit], work: Mapping[str, Callable[[], Unit]]) -> Iterator[Unit]:
        """The units' results in order. Only those that are not yet saved are computed."""
        resumed = 0
        for done, (label, compute) in enumerate(work.items()):
            self.watch(Progress(label, done, len(work), resumed))
            unit = self._read(kind, label)
            if unit is None:
                unit = compute()
                self._write(label, unit)
            else:
                resumed += 1
            yield unit
        self.watch(Progress("Drawing the report", len(work), len(work), resumed))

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
