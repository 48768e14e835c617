"""Keep generated loops on disk, and run them.

A loop's source is stored under a hash of the process's structure and of the code that wrote it,
and numba stores the machine code beside it. So a later run finds both without importing PyMC.
"""

import hashlib
import importlib.util
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import intrinsic

from martingauge.theory.compiled import cache_folder
from martingauge.theory.language.floats import TIE, Array

#: Held while PyTensor builds or runs anything, since it is not safe to share between threads.
PYTENSOR_LOCK = threading.RLock()
_loaded: dict[str, Callable[..., None]] = {}


class UntranslatableError(Exception):
    """The graph holds something that a scalar loop cannot do."""


def _select(context: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second` with no branch, which numba compiles far more quickly."""
    common = context.unify_types(first, second)
    return common(condition, common, common), lambda _, builder, __, args: builder.select(*args)


select = intrinsic(_select)


@cache
def _translator_hash() -> str:
    here = Path(__file__)
    sources = [here, *sorted(here.with_name("models").glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def load(structure: str, write: Callable[[], str]) -> Callable[..., None]:
    """The loop for this structure. `write` gives its source, and is called only if none is kept."""
    if structure not in _loaded:
        with PYTENSOR_LOCK:
            if structure not in _loaded:
                _loaded[structure] = _import(structure, write)
    return _loaded[structure]


def _import(structure: str, write: Callable[[], str]) -> Callable[..., None]:
    digest = hashlib.sha256(f"{_translator_hash()} {TIE} {structure}".encode()).hexdigest()
    path = cache_folder() / "loops" / f"martingauge_loop_{digest[:32]}.py"
    if not path.exists():
        source = write()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(source)
        os.utime(draft.name, (0, 0))  # numba dates its cache by this file, whoever wrote it last
        Path(draft.name).replace(path)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    loop: Callable[..., None] = module.loop
    return loop


def run(
    loop: Callable[..., None],
    data: Sequence[Array],
    rng: np.random.Generator,
    shape: tuple[int, int],
    names: Sequence[str],
    whole: bool,
) -> dict[str, Array]:
    """Draw `shape` = (paths, steps). `data` is the loop's constants, followed by its tables."""
    size, n = shape
    out = np.empty((len(names), size, n if whole else 1))
    views = [np.ascontiguousarray(array).view() for array in data]
    for view in views:  # to numba a writable array is another type, with a compile of its own
        view.flags.writeable = False
    loop(rng, int(n), whole, out, *views)
    return dict(zip(names, out if whole else out[:, :, 0], strict=True))
