"""Compile numeric loops with numba, and keep the machine code on disk between runs.

The cache lives in the user's cache folder, so that a read-only install works. Set
MARTINGAUGE_CACHE to move it.
"""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def cache_folder() -> Path:
    """A writable folder for this version's kernels; a temporary one if the user has none."""
    root = os.environ.get("MARTINGAUGE_CACHE") or user_cache_path("martingauge")
    folder = Path(root, version("martingauge"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="martingauge-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def kernel(function: Function) -> Function:
    """Compile on first call. The result releases the GIL, and divides by zero as NumPy does."""
    users_choice, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        compiled = numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    finally:
        numba.config.CACHE_DIR = users_choice
    if hasattr(compiled, "_cache"):  # absent under NUMBA_DISABLE_JIT
        # numba numbers a function's data files as it saves them, so two runs that save different
        # signatures at once could take the same number.
        lock = FileLock(cache_folder() / "numba.lock")
        compiled._cache.save_overload = lock(compiled._cache.save_overload)
        compiled._cache.load_overload = lock(compiled._cache.load_overload)
    return cast(Function, compiled)
