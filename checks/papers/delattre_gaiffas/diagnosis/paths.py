"""The paths of a user's process, and what is known of the way in which they were drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from martingauge.sim.covariates import Design
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array

from .step import Step

Role = Literal["noise", "scale", "covariate"]
#: With fewer independent paths, none of the probabilities that we test can be resolved.
FEWEST_PATHS = 100


@dataclass(frozen=True, eq=False)
class Lines:
    """A process's step, with the statistic that plays each role.

    `states` draws these statistics, and T, as they stand before many of the process's steps.
    """

    step: Step
    roles: Mapping[Role, str]
    states: Callable[[Iterable[str]], Mapping[str, Array]]


@dataclass(frozen=True, eq=False)
class Paths:
    """For each role, the user's name for it and its values, of shape (paths, steps).

    The scale in column k multiplies the noise in column k. Where paths may stop, `running` says
    which steps were taken. `origin` tells the reader where the paths came from. Without `lines`,
    there may be those of the `noise_alone`, or the names of `heavy_laws` from which it draws.
    """

    names: Mapping[Role, str]
    series: Mapping[Role, Array]
    origin: str
    running: Array | None = None
    lines: Lines | None = None
    design: Design | None = None
    noise_alone: Lines | None = None
    heavy_laws: Sequence[str] = ()

    def __post_init__(self) -> None:
        for role, values in self.series.items():
            require_numbers(self.names[role], values, may_be_infinite=role == "covariate")
        if self.count < FEWEST_PATHS:
            raise InputError(
                f"too few draws for a verdict: there are {self.count} paths, and at least "
                f"{FEWEST_PATHS} are needed. Draw more; 1,000 serve well."
            )

    @property
    def count(self) -> int:
        return len(next(iter(self.series.values())))

    @property
    def n(self) -> int:
        return int(next(iter(self.series.values())).shape[1])


def require_numbers(name: str, values: Array, may_be_infinite: bool) -> None:
    faulty = np.isnan(values) if may_be_infinite else ~np.isfinite(values)
    if faulty.any():
        path, step = np.unravel_index(faulty.argmax(), faulty.shape)
        kind = "NaN" if np.isnan(values[path, step]) else "infinite"
        raise InputError(
            f"{name} is {kind} at step {step + 1:,} of draw {path + 1:,}, and {faulty.sum():,} of "
            f"its {faulty.size:,} values are NaN or infinite. Mend the model where it is undefined "
            "or overflows, or leave those draws out."
        )
