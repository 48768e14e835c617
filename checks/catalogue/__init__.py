"""Classical bounds as claim files, beside tempting variants of them that are false.

An entry is one file in this folder. The names of the false ones begin with `wrong-`.
"""

from importlib.resources import files

from martingauge.checks.claims.claim import Claim
from martingauge.theory.errors import InputError, nearest


def names() -> list[str]:
    found = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in found if name.endswith(".toml"))


def source(name: str) -> str:
    """The text of an entry's file."""
    wanted = name.lower().removesuffix(".toml")
    if wanted not in names():
        mend = nearest(wanted, names()) or " Run `martingauge catalogue` for a list."
        raise InputError(f"The catalogue has no entry {name!r}.{mend}")
    return files(__name__).joinpath(f"{wanted}.toml").read_text(encoding="utf-8")


def load(name: str) -> Claim:
    return Claim.loads(source(name))
