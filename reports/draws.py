"""Keep the verdicts' draws as a netCDF file that ArviZ opens.

Each verdict is a group, and each of its samples a variable over ArviZ's `chain` and `draw`. Samples
of one verdict that differ in length are padded with NaN.
"""

import io
import re
from collections.abc import Iterable

import numpy as np

from martingauge.checks.verdict import Verdict

DRAWS = "draws.nc"


def draws_file(verdicts: Iterable[Verdict]) -> dict[str, bytes]:
    """The file by its name, or nothing if no verdict has draws."""
    sampled = [verdict for verdict in verdicts if verdict.draws]
    if not sampled:
        return {}
    import h5netcdf

    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        for verdict in sampled:
            length = max(map(len, verdict.draws.values()))
            group = file.create_group(_free_name(verdict.id, list(file.groups)))
            group.attrs.update(id=verdict.id, creation_library="martingauge")
            group.dimensions = {"chain": 1, "draw": length}
            group.create_variable("chain", ("chain",), data=np.arange(1))
            group.create_variable("draw", ("draw",), data=np.arange(length, dtype=np.int32))
            for label, sample in verdict.draws.items():
                padded = np.full((1, length), np.nan)
                padded[0, : len(sample)] = sample
                name = _free_name(label, list(group.variables))
                variable = group.create_variable(name, ("chain", "draw"), data=padded)
                variable.attrs["long_name"] = label
    return {DRAWS: content.getvalue()}


def _free_name(text: str, taken: list[str]) -> str:
    """netCDF forbids some characters in names, and ArviZ offers names as attributes."""
    name = re.sub(r"\W+", "_", text).strip("_") or "draws"
    while name in taken:
        name += "_"
    return name
