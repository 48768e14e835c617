"""A process as a PyMC model of one step, written as ordinary PyMC code.

The step's graph is translated into a scalar loop. One that holds an operation which the translator
does not know runs in batches through PyMC's own compiler, with the same law and less speed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from martingauge.sim.kernels import PYTENSOR_LOCK
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array

Values = Mapping[str, Any]
Runner = Callable[[np.random.Generator, int, bool], dict[str, Array]]

_runners: WeakKeyDictionary[Any, dict[tuple[int, tuple[str, ...]], Runner]] = WeakKeyDictionary()


class Drawable(ABC):
    """What every process offers. `names` says which of its values to compute."""

    def draw(
        self, rng: np.random.Generator, size: int, n: int, names: Iterable[str]
    ) -> dict[str, Array]:
        """The values at the stopping time, which lies in 1..n, on `size` independent paths."""
        return self._runner(n, tuple(sorted(set(names))))(rng, size, False)

    def paths(
        self, rng: np.random.Generator, size: int, n: int, names: Iterable[str]
    ) -> dict[str, Array]:
        """The values after steps 1..n, as arrays of shape (size, n), frozen after the stop."""
        return self._runner(n, tuple(sorted(set(names))))(rng, size, True)

    @property
    @abstractmethod
    def outputs(self) -> tuple[str, ...]:
        """The names that can be drawn."""

    @abstractmethod
    def model(self, n: int) -> Any:
        """The PyMC model of n steps."""

    @abstractmethod
    def prepare(self, n: int, names: tuple[str, ...]) -> Runner:
        """A function of (rng, size, whole paths or not) that draws these names."""

    def _runner(self, n: int, names: tuple[str, ...]) -> Runner:
        if n < 1:
            raise InputError(f"a process needs at least one step, but n is {n}.")
        known = _runners.setdefault(self, {})
        if (n, names) not in known:
            known[n, names] = self.prepare(n, names)
        return known[n, names]


@dataclass(frozen=True, eq=False)
class StepModel(Drawable):
    """Each function is called inside a PyMC model, with the parameters and the state by name.

    `start` gives the state at time 0, and may be a plain mapping. `step` gives the new state, and
    any other values to record. `stop` sees what `step` gave. `T` counts the steps, unless
    `step` gives a `T` of its own.
    """

    start: Values | Callable[[Values], Values]
    step: Callable[[Values], Values]
    stop: Callable[[Values], Any] | None = None
    params: Values = field(default_factory=dict)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        from martingauge.sim.models.running import traced

        with PYTENSOR_LOCK:
            return tuple(traced(self).after)

    def model(self, n: int) -> Any:
        from martingauge.sim.models.full import full_model

        with PYTENSOR_LOCK:
            return full_model(self, n)

    def prepare(self, n: int, names: tuple[str, ...]) -> Runner:
        from martingauge.sim.models.running import runner

        with PYTENSOR_LOCK:
            return runner(self, n, names)
