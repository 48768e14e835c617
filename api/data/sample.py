"""From a table to the response, covariates and times of a regression.

The steps come in a fixed order: sort by time, take logarithms, take differences, take lags, and
only then drop what is incomplete. Dropping last is what keeps values on the two sides of a gap
from being paired.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from martingauge.data.axis import Axis, read_axis
from martingauge.data.numbers import read_numbers
from martingauge.data.sources import Source, read_table
from martingauge.data.table import Table
from martingauge.data.timeline import read_timeline
from martingauge.estimators.columns import refuse_redundant
from martingauge.theory.errors import InputError

MOST_LAGS = 100


@dataclass(frozen=True)
class Sample:
    """Complete rows in time order. `n_dropped` counts the rows, or pairs, with a missing value."""

    source: str
    y_name: str
    y: NDArray[np.float64]
    x_axes: tuple[Axis, ...]
    X: NDArray[np.float64]
    time_axis: Axis
    time: NDArray[np.float64]
    n_dropped: int
    notes: tuple[str, ...]

    @property
    def x_names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.x_axes)

    @property
    def n_used(self) -> int:
        return len(self.y)


def load_sample(
    source: Source,
    *,
    y: str,
    x: Sequence[str] | str = (),
    lag: int = 0,
    time: str | None = None,
    log: bool = False,
    diff: bool = False,
) -> Sample:
    """Read a file or a frame. `log` and then `diff` act on y; its lags 1..`lag` follow `x`."""
    if not isinstance(lag, Integral) or not 0 <= lag <= MOST_LAGS:
        raise InputError(f"--lag must be a whole number from 0 to {MOST_LAGS}, not {lag!r}.")
    x = [x] if isinstance(x, str) else list(x)
    table = read_table(source, [y, *x] if time is None else [y, *x, time])
    y_column, x_columns = table.find(y), [table.find(name) for name in x]
    if time is not None and table.find(time) == y_column:
        raise InputError(
            f"{y!r} is both --y and --time. Without --time, the rows keep their order."
        )
    if y_column in x_columns:
        raise InputError(f"{y!r} is both --y and --x. To regress it on its past, use --lag 1.")
    if table.cells.empty:
        raise InputError(f"{table.source} has a header but no rows of data.")

    y_name, response = _response(table, y_column, log)
    timeline = read_timeline(table, time, paired=bool(lag or diff))
    response = np.where(np.isnan(timeline.time), np.nan, response[timeline.order])
    if diff:
        y_name, response = f"diff({y_name})", response - _lagged(response, 1)
    covariates = []
    for column in x_columns:
        axis, values = read_axis(table, column, is_time=table.names[column] == timeline.axis.name)
        _require_values(table, column, values)
        covariates.append((axis, values[timeline.order]))
    covariates += [(Axis(f"{y_name} lag {k}"), _lagged(response, k)) for k in range(1, lag + 1)]

    rows = np.column_stack([timeline.time, response, *(values for _, values in covariates)])
    rows = rows[lag + diff :]
    complete = rows[~np.isnan(rows).any(axis=1)]
    n_dropped = len(rows) - len(complete)
    unit = "pairs" if lag or diff else "rows"
    if len(complete) < 2:
        raise InputError(
            f"{table.source} has too few complete {unit} to fit: {len(complete)}, "
            f"after {n_dropped:,} with a missing value were dropped."
        )
    if n_dropped:
        table.notes.append(
            f"Dropped {n_dropped:,} of {len(rows):,} {unit} for a missing value."
            + (" Values across a gap were never paired." if lag or diff else "")
        )
    x_axes = tuple(axis for axis, _ in covariates)
    X = np.ascontiguousarray(complete[:, 2:])
    refuse_redundant(X, [axis.name for axis in x_axes])
    return Sample(
        source=table.source,
        y_name=y_name,
        y=complete[:, 1].copy(),
        x_axes=x_axes,
        X=X,
        time_axis=timeline.axis,
        time=complete[:, 0].copy(),
        n_dropped=n_dropped,
        notes=tuple(dict.fromkeys(table.notes)),
    )


def _response(table: Table, column: int, log: bool) -> tuple[str, NDArray[np.float64]]:
    name, values = table.names[column], read_numbers(table, column)
    _require_values(table, column, values)
    if not log:
        return name, values
    for row in table.cells.index[values <= 0]:
        raise table.bad_cell(column, row, "has no logarithm. --log needs values above 0.")
    return f"log({name})", np.log(values)


def _require_values(table: Table, column: int, values: NDArray[np.float64]) -> None:
    if np.isnan(values).all():
        raise InputError(
            f"{table.source}: the column {table.names[column]!r} has no values. "
            f"{table.others(column)}"
        )


def _lagged(values: NDArray[np.float64], lag: int) -> NDArray[np.float64]:
    return np.concatenate([np.full(lag, np.nan), values])[: len(values)]
