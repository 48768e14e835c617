"""The lines of a process that draw ζ from a noise law, or from a mixture of its tilts.

A path picks one tilt at the start and keeps it, or else takes them in turn, one for each step. A
finite law is drawn by Walker's alias method: one uniform number picks a column, and its fraction
picks one of the column's two atoms. The columns are data, so one compiled loop serves every finite
law.
"""

from collections.abc import Sequence

import numpy as np

from martingauge.sim.process import Simulator
from martingauge.theory.errors import InputError
from martingauge.theory.language import Apply, Name, Node
from martingauge.theory.language.building import ONE, ZERO
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.tree import balanced
from martingauge.theory.laws import Law
from martingauge.theory.process import Distribution


def noise_lines(
    law: Law,
    tilts: Sequence[float],
    in_turn: bool = False,
    factor: Node | None = None,
    count: Node | None = None,
) -> Simulator:
    """A process whose step draws `zeta`. The law has no parameter left in it.

    With the tilts `in_turn`, it also sums the log of the path's `weight`, and needs a clock T. A
    `factor` multiplies the tilt of each step. With a `count`, `zeta` is the sum of so many draws.
    """
    law.validate()
    low, high = tilt_range(law)
    if not all(theta == 0 or low < theta < high for theta in tilts):
        raise InputError(f"{law} can only be tilted strictly between {low:g} and {high:g}.")
    process, tables = Simulator(), {"tilts": np.array(tilts)}
    if in_turn:
        tables["log_mgfs"] = law.log_mgf(tables["tilts"])
        turn = {"rung": "T", "theta": "tilts(rung)"}
        process = process.then(start={"weight": "0"}, step=turn, tables=tables)
    elif any(tilts):
        choice = Distribution.of("Uniform", lower="0", upper="rungs")
        process = process.then(
            start={"choice": choice, "rung": "floor(choice)", "theta": "tilts(rung)"},
            params={"rungs": len(tilts)},
            tables=tables,
        )
    tilted = in_turn or any(tilts)
    if law.atoms:
        process = _finite(process, law, tilts, tilted)
    else:
        theta = Apply("*", (Name("theta"), factor)) if factor else Name("theta")
        process = _named(process, law, theta if tilted else None, count)
    weight = {"weight": "weight + log_mgfs(rung) - theta*zeta"}
    return process.then(step=weight) if in_turn else process


def tilt_range(law: Law) -> tuple[float, float]:
    low, high = (float(evaluate(law.formula(end), {})) for end in law.family.tilts)
    return low, high


def _named(process: Simulator, law: Law, theta: Node | None, count: Node | None) -> Simulator:
    sampler = law.family.tilted if theta else law.family.sampler
    if sampler is None:
        raise InputError(f"{law} cannot be tilted.")
    given, parts = {"theta": theta or ZERO, "n": count or ONE}, []
    for place, part in enumerate(law.family.block if count else [sampler]):
        name = "zeta" if part.value == "u" and not count else "u" + "'" * place
        arguments = {key: law.formula(x, **given) for key, x in part.arguments.items()}
        process = process.then(step={name: Distribution.of(part.distribution, **arguments)})
        parts.append(law.formula(part.value, u=Name(name), **given))
    return process if name == "zeta" else process.then(step={"zeta": balanced("+", parts)})


def _finite(process: Simulator, law: Law, tilts: Sequence[float], tilted: bool) -> Simulator:
    values, probabilities = law.atom_arrays()
    cuts, aliases = [], []
    with np.errstate(divide="ignore"):
        for theta in tilts if tilted else (0.0,):
            cut, alias = alias_columns(
                np.exp(np.log(probabilities) + theta * values - law.log_mgf(theta))
            )
            cuts.append(cut + np.arange(len(values)))
            aliases.append(values[alias])
    column = "rung*atoms + floor(u)" if tilted else "u"
    return process.then(
        step={
            "u": Distribution.of("Uniform", lower="0", upper="atoms"),
            "zeta": f"where(u < cuts({column}), values(u), aliases({column}))",
        },
        params={"atoms": len(values)},
        tables={"values": values, "cuts": np.array(cuts), "aliases": np.array(aliases)},
    )


def alias_columns(probabilities: Array) -> tuple[Array, Array]:
    """Column i holds atom i up to `cut[i]`, and above that the atom `alias[i]`."""
    cut = probabilities * len(probabilities) / probabilities.sum()
    alias = np.arange(len(probabilities))
    short, tall = list(np.flatnonzero(cut < 1)), list(np.flatnonzero(cut >= 1))
    while short and tall:
        filled = short.pop()
        alias[filled] = donor = tall.pop()
        cut[donor] -= 1 - cut[filled]
        (short if cut[donor] < 1 else tall).append(donor)
    return cut, alias
