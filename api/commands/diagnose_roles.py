"""Which of a user's variables are the noise, the scale and the covariate, and their shapes."""

from collections.abc import Collection, Mapping
from typing import Literal

from martingauge.checks.papers.delattre_gaiffas.diagnosis.paths import Role
from martingauge.theory.errors import InputError, nearest

#: For each role, a variable's name, None for the default one, or False for none.
Asked = Mapping[Role, str | Literal[False] | None]
DEFAULTS: Mapping[Role, str] = {"noise": "zeta", "scale": "s", "covariate": "X"}
MOST_LISTED = 40
MOST_STEPS = 50_000


def roles(asked: Asked, known: Collection[str]) -> dict[Role, str]:
    shown = [*known][:MOST_LISTED] + ["…"] * (len(known) > MOST_LISTED)
    listed = f"Its variables are: {', '.join(shown) or 'none'}."
    found: dict[Role, str] = {}
    for role, name in asked.items():
        if isinstance(name, str) and name not in known:
            raise InputError(f"{role}: the process has no {name!r}.{nearest(name, known)} {listed}")
        if name or (name is None and DEFAULTS[role] in known):
            found[role] = name or DEFAULTS[role]
    if "noise" not in found and asked["scale"]:
        raise InputError(f"scale: it needs a noise to multiply. Name that too. {listed}")
    if "noise" not in found and "covariate" not in found:
        mend = "Name its noise, its covariate or both; by default they are zeta and X."
        raise InputError(f"nothing to diagnose. {mend} {listed}")
    return found if "noise" in found else {"covariate": found["covariate"]}


def no_time_axis(role: Role, name: str, fault: str) -> InputError:
    mend = f"Name a variable with one number for each step, or set the {role} to False."
    return InputError(f"{role}: {name} {fault}. {mend}")


def steps_of(
    names: Mapping[Role, str], shapes: Mapping[Role, tuple[int, ...]], n: int | None
) -> int:
    """How many steps to use, given the shape of one draw of each variable.

    The covariate may have one value more than the noise: its first is then the start.
    """
    lengths: dict[Role, int] = {}
    for role, shape in shapes.items():
        axes = [size for size in shape if size != 1]
        if len(axes) != 1 or not axes[0]:
            fault = f"has the shape {shape} in each draw, and so no single time axis"
            raise no_time_axis(role, names[role], fault if axes else "has no time axis")
        lengths[role] = axes[0]
    steps = next(iter(lengths.values()))
    if any(
        x - steps not in ((0, 1) if role == "covariate" else (0,)) for role, x in lengths.items()
    ):
        found = ", ".join(f"{names[role]} has {x:,} steps" for role, x in lengths.items())
        raise InputError(f"the lengths differ: {found}. Cut them to the same steps.")
    if n is not None and n > steps:
        raise InputError(f"n is {n:,}, but the variables have only {steps:,} steps.")
    return horizon(n or steps)


def horizon(n: int) -> int:
    if n > MOST_STEPS:
        raise InputError(
            f"it has {n:,} steps, and at most {MOST_STEPS:,} are taken. Give a smaller n."
        )
    return n
