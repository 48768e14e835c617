"""The paths that `diagnose` needs, from ArviZ's draws in memory or in a netCDF file."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from martingauge.checks.context import Context
from martingauge.checks.papers.delattre_gaiffas.diagnosis.paths import (
    FEWEST_PATHS,
    Paths,
    require_numbers,
)
from martingauge.commands.diagnose_drawing import aligned, path_count
from martingauge.commands.diagnose_roles import DEFAULTS, Asked, roles, steps_of
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language.floats import Array

#: Groups that share their draws, in the order of choice. A family is taken if one of its leading
#: groups has the noise or the covariate, and its last may then give the other variables.
FAMILIES = (
    (("posterior_predictive",), "posterior"),
    (("predictions",), "posterior"),
    (("prior_predictive", "prior"), "prior"),
    (("posterior",), "posterior"),
)
SAMPLE_AXES = ("chain", "draw", "sample")
STANDARD_ERRORS = 5  # of an autocorrelation between draws, past which they are thinned
MOST_VALUES = 200_000_000  # of one variable, which is read whole: 1.6 GB


@contextmanager
def opened(path: Path) -> Iterator[xr.DataTree]:
    try:
        tree = xr.open_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        cause = "it is not netCDF 4, as to_netcdf writes" if path.is_file() else "no such file"
        raise InputError(f"{path}: cannot be read: {cause}.") from error
    with tree:
        try:
            yield tree
        except OSError as error:
            raise InputError(f"{path}: cannot be read: its values are damaged.") from error


def from_draws(
    draws: Any, asked: Asked, n: int | None, group: str | None, context: Context
) -> Paths:
    """`draws` is an `InferenceData`, a `DataTree` or a `Dataset`."""
    chosen = _chosen(groups := _groups(draws), asked, group)
    known = {
        str(name): (key, data[name])
        for key, data in reversed(chosen.items())
        for name in data.data_vars
    }
    for name in (x for x in asked.values() if x and x not in known):
        if holders := [key for key, data in groups.items() if name in data.data_vars]:
            raise InputError(
                f"{name} is in the group {holders[0]!r}, whose draws do not go with the group "
                f"{next(iter(chosen), '')!r}."
            )
    names = roles(asked, known)
    source = known[names.get("noise") or names["covariate"]][0]
    if source == "posterior" and group is None and "observed_data" in groups:
        raise InputError(
            "these draws are of the posterior, which is tied to the one observed series, and are "
            "no paths of the model. Draw new ones with pm.sample_posterior_predictive."
        )
    variables = {role: _by_draw(known[name][1]) for role, name in names.items()}
    shapes = {role: x.shape[_sample_rank(x) :] for role, x in variables.items()}
    steps = steps_of(names, shapes, n)
    counts = {names[role]: x.size // math.prod(shapes[role]) for role, x in variables.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{name} has {x:,}" for name, x in counts.items())
        raise InputError(f"the numbers of draws differ: {found}. Take them from one run.")
    total, series = max(counts.values()), {}
    kept = np.linspace(0, total - 1, min(total, path_count(context, steps))).round().astype(int)
    for role, variable in variables.items():
        values = variable.to_numpy().reshape(total, math.prod(shapes[role]))
        require_numbers(names[role], values[:, : steps + 1], may_be_infinite=role == "covariate")
        series[role] = values[kept].astype(float)
    thinning = max(_thinning(names[role], x) for role, x in series.items())
    series, kept = {role: x[::thinning] for role, x in series.items()}, kept[::thinning]
    sources = " and ".join(dict.fromkeys(filter(None, (known[x][0] for x in names.values()))))
    origin = f"from the saved {sources + ' ' if sources else ''}draws"
    origin += f", of which there are {total:,}" if len(kept) < total else ""
    return Paths(names, aligned(series, steps) if total else series, origin)


def _thinning(name: str, values: Array) -> int:
    """The least power of two at which thinned draws show no autocorrelation at the lag 1.

    Those of a Markov chain sampler may have some, and the tests take the paths to be independent.
    """
    for thinning in (1 << k for k in count()):
        if len(some := values[::thinning]) < FEWEST_PATHS:
            break
        above = some > np.median(some, axis=0)
        centred = above - above.mean(axis=0)
        # The last term removes the negative bias that centring gives an autocovariance.
        products = (centred[1:] * centred[:-1]).mean(axis=1) + centred.var() / (len(some) - 1)
        if abs(products.mean()) <= STANDARD_ERRORS * products.std() / math.sqrt(len(products)):
            return thinning
    if thinning > 1:
        raise InputError(
            f"the draws of {name} are not independent, as each is like the one before it, and too "
            "few are left once they are thinned. Draw more, or give predictive draws."
        )
    return thinning


def _groups(draws: Any) -> dict[str, xr.Dataset]:
    """Draws that are in no group are put in one with an empty name."""
    if isinstance(draws, xr.DataArray):
        return {"": draws.to_dataset(name=draws.name or DEFAULTS["noise"])}
    if isinstance(draws, xr.DataTree):
        return {name: x.to_dataset() for name, x in (draws.children or {"": draws}).items()}
    return {"": draws} if isinstance(draws, xr.Dataset) else dict(draws)


def _chosen(
    groups: Mapping[str, xr.Dataset], asked: Asked, group: str | None
) -> dict[str, xr.Dataset]:
    """The groups in which to look for the variables, the first of them first."""
    if group is not None and group not in groups:
        mend = f"{nearest(group, groups)} They have: {', '.join(groups) or 'no groups'}."
        raise InputError(f"group: the draws have no {group!r}.{mend}")
    if group is not None or "" in groups:
        return {group or "": groups[group or ""]}
    wanted = [asked[role] for role in ("noise", "covariate") if asked[role]]
    wanted = wanted or [DEFAULTS[role] for role in ("noise", "covariate") if asked[role] is None]
    for leading, last in FAMILIES:
        if any(
            name in groups[key].data_vars for key in leading if key in groups for name in wanted
        ):
            return {key: groups[key] for key in (*leading, last) if key in groups}
    return {key: groups[key] for leading, _ in FAMILIES for key in leading if key in groups}


def _sample_rank(variable: xr.DataArray) -> int:
    return sum(axis in variable.dims for axis in SAMPLE_AXES)


def _by_draw(variable: xr.DataArray) -> xr.DataArray:
    """With the axes of the draws first."""
    if not _sample_rank(variable):
        axes = ", ".join(map(str, variable.dims)) or "none"
        raise InputError(f"{variable.name} has no axis named chain or draw. Its axes are: {axes}.")
    if variable.dtype.kind not in "biuf":
        raise InputError(f"{variable.name} must hold real numbers, but holds {variable.dtype}.")
    if variable.size > MOST_VALUES:
        raise InputError(f"{variable.name} has over {MOST_VALUES:,} values. Thin its draws.")
    return variable.transpose(*(x for x in SAMPLE_AXES if x in variable.dims), ...)
