"""What is installed here, as far as it can change a result.

Saved work is resumed, and a cluster's workers are trusted, only when these facts agree. A version
number alone would not do, since two checkouts of one version may differ in their code.
"""

import hashlib
import platform
from functools import cache
from importlib import metadata, resources
from importlib.resources.abc import Traversable

LIBRARIES = ("numpy", "scipy", "sympy", "python-flint", "numba", "pymc", "pytensor", "arviz-stats")
COMPUTING_LAYERS = ("theory", "sim", "estimators", "checks")


@cache
def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("martingauge", *LIBRARIES)}
    return {**libraries, "python": platform.python_version()}


@cache
def identity() -> dict[str, str]:
    """The versions, Python's without its patch level, and a digest of the code that computes."""
    code = b"".join(_digest(resources.files(f"martingauge.{name}")) for name in COMPUTING_LAYERS)
    return {
        **versions(),
        "python": ".".join(platform.python_version_tuple()[:2]),
        "martingauge code": hashlib.sha256(code).hexdigest()[:12],
    }


def _digest(item: Traversable) -> bytes:
    if item.is_dir():
        return b"".join(map(_digest, sorted(item.iterdir(), key=lambda child: child.name)))
    is_source = item.name.endswith((".py", ".toml"))
    return hashlib.sha256(item.read_bytes()).digest() if is_source else b""
