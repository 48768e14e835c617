"""Compile numeric loops with numba, and keep the machine code on disk between runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call. The result releases the GIL, and divides by zero as NumPy does."""
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
