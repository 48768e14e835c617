"""Start a job in a forked copy of this process, in case its result is needed a moment later.

A copy has nothing to import, so it pays for a job of a tenth of a second. Forking is safe only on
Linux and with no other thread. Elsewhere there is no result, as there is none if the job fails, and
the caller does the job itself.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Forked(Generic[Result]):
    """`meanwhile` is other work, for this process to do before it waits for the result."""

    def __init__(self, job: Callable[[], Result], meanwhile: Callable[[], object]) -> None:
        self._pid, self._meanwhile = 0, meanwhile
        if sys.platform != "linux" or threading.active_count() > 1:
            return
        reading, writing = os.pipe()
        with suppress(OSError):  # as when there are too many processes
            if not (pid := os.fork()):
                os.close(reading)
                _answer(job, writing)
            self._pid, self._answers = pid, os.fdopen(os.dup(reading), "rb")
        os.close(reading)
        os.close(writing)

    def result(self) -> Result | None:
        if not self._pid:
            return None
        self._meanwhile()
        found: Result | None = None
        with suppress(EOFError, pickle.UnpicklingError):
            found = pickle.load(self._answers)
        return found

    def cancel(self) -> None:
        """End the copy. This must be called in the end, whether or not the result was taken."""
        if self._pid:
            with suppress(ProcessLookupError, ChildProcessError):  # if the system has reaped it
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
            self._answers.close()
            self._pid = 0


def _answer(job: Callable[[], object], pipe: int) -> None:
    """In the copy, which prints nothing, and ends without running any of the original's code."""
    try:
        silence = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(silence, stream)
        with os.fdopen(pipe, "wb") as answers:
            answers.write(pickle.dumps(job()))
    finally:
        os._exit(0)
