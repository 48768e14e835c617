"""A process as a PyMC model of one step, written as ordinary PyMC code.

The step's graph is translated into a scalar loop. One that holds an operation which the translator
does not know runs in batches through PyMC's own compiler, with the same law and less speed.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, Self
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np

from martingauge.sim.definition import Sampler, StepDefinition, Values, parameter_array
from martingauge.sim.kernels import PYTENSOR_LOCK, Runner
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language.floats import Array

__all__ = ["Drawable", "Sampler", "StepModel", "Values"]

_runners: WeakKeyDictionary[Any, dict[tuple[int, tuple[str, ...]], Runner]] = WeakKeyDictionary()


class Drawable(ABC):
    """A process that can be sampled. `names` says which of its values to compute."""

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

    def at(self, /, **values: float) -> Self:
        """A copy with these values of its `parameters`. It shares what has been compiled."""
        known = self.parameters
        for name, value in values.items():
            if name not in known:
                raise InputError(f"the process has no parameter {name!r}.{nearest(name, known)}")
            if not isinstance(np.asarray(value).tolist(), Real):
                raise InputError(f"the parameter {name!r} must be a number, but is {value!r}.")
        return self._with(values)

    @property
    @abstractmethod
    def parameters(self) -> tuple[str, ...]:
        """The names of the scalar parameters, which `at` can set."""

    @abstractmethod
    def _with(self, values: Values) -> Self:
        """`at`, for values that have been checked."""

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
class StepModel(StepDefinition, Drawable):
    """A process given by PyMC code for one step.

    Each function is called inside a PyMC model, with the parameters and the state by name. `start`
    gives the state at time 0, and may be a plain mapping. `step` gives the new state, and any other
    values to record. `stop` sees what `step` gave. `T` counts the steps, unless `step` gives a `T`
    of its own.
    """

    #: Shared with the copies that `at` makes, and with those that are sent to a worker.
    identity: str = field(default_factory=lambda: uuid4().hex, init=False, repr=False)

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.arrays.items() if not value.ndim)

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        with PYTENSOR_LOCK:
            return tuple(self.traced()[0].after)

    def model(self, n: int) -> Any:
        from martingauge.sim.models.full import full_model

        with PYTENSOR_LOCK:
            return full_model(self, n)

    def prepare(self, n: int, names: tuple[str, ...]) -> Runner:
        return self.sampler(names)(self.arrays, n)

    def sampler(self, names: tuple[str, ...]) -> Sampler:
        """The compiled step, which serves any values of the same types as this model's."""
        from martingauge.sim.models.running import sampler

        with PYTENSOR_LOCK:
            graph, symbols = self.traced()
            if len(symbols) < len(self.params):
                return sampler(graph, symbols, names)
            known, key = _shared(self.identity).samplers, (self._types(), names)
            if key not in known:
                known[key] = sampler(graph, symbols, names)
            return known[key]

    def traced(self) -> tuple[Any, Values]:
        from martingauge.sim.models.running import traced

        known, key = _shared(self.identity).graphs, self._types()
        graph, symbols = known.get(key) or traced(self)
        if len(symbols) == len(self.params):
            known[key] = graph, symbols
        return graph, symbols

    def _types(self) -> tuple[Any, ...]:
        return tuple((value.dtype.name, value.ndim) for value in self.arrays.values())

    def _with(self, values: Values) -> Self:
        changed = {name: self._typed(name, value) for name, value in values.items()}
        twin = copy.copy(self)
        object.__setattr__(twin, "params", {**self.params, **changed})
        return twin

    def _typed(self, name: str, value: Any) -> int | float:
        """A value is real, unless the model needs a whole number or a float would round it."""
        value = np.asarray(value).tolist()
        was_whole = parameter_array(name, self.params[name]).dtype.kind == "i"
        if isinstance(value, int) and (was_whole or abs(value) > 2**53):
            return value
        if not (was_whole and self._needs_whole(name)):
            return float(value)
        if not float(value).is_integer():
            raise InputError(f"the process needs a whole number as {name!r}, but it is {value}.")
        return int(value)

    def _needs_whole(self, name: str) -> bool:
        """Whether the step cannot be traced with this parameter real: it is an index, or a size."""
        with PYTENSOR_LOCK:
            known = _shared(self.identity).needs_whole
            if name not in known:
                self.traced()  # a fault of the model's own is raised as it is
                known[name] = True
                with suppress(Exception):
                    replace(self, params={**self.params, name: float(self.params[name])}).traced()
                    known[name] = False
            return known[name]


@dataclass(frozen=True)
class _Shared:
    """The caches that the copies of a step model share. Graphs go by the parameters' types."""

    graphs: dict[Any, tuple[Any, Values]] = field(default_factory=dict)
    samplers: dict[Any, Sampler] = field(default_factory=dict)
    needs_whole: dict[str, bool] = field(default_factory=dict)


@lru_cache(maxsize=128)  # far more models than a run draws from in turns
def _shared(identity: str) -> _Shared:
    return _Shared()
