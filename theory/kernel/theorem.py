"""A theorem: the kernel's word that a statement holds. It is an abstract type, as in LCF."""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from typing import Literal

ProofMethod = Literal["symbolic", "exact", "interval"]
#: Only the kernel's own modules may import this, which a test enforces.
SEAL = object()


@dataclass(frozen=True)
class Theorem:
    """`method` is the arithmetic that the proof needed, and `cases` how many it went through.

    `assumes` lists the steps that are only cited. It is empty for a whole proof. It is `in_floats`
    if some case rests on the recursion in floats, and so on the bound on its rounding error.
    """

    seal: InitVar[object]
    method: ProofMethod
    cases: int = 1
    assumes: tuple[str, ...] = ()
    in_floats: bool = False

    def __post_init__(self, seal: object) -> None:
        if seal is not SEAL:
            raise TypeError("only the kernel can make a theorem")


def conjunction(parts: Sequence[Theorem], cited: Sequence[str] = ()) -> Theorem:
    """All of these theorems together, as the steps of a proof that also has `cited` ones."""
    if not parts or not all(isinstance(part, Theorem) for part in parts):
        raise TypeError("a conjunction needs one theorem or more, and nothing else")
    methods = {part.method for part in parts}
    order: tuple[ProofMethod, ...] = ("interval", "exact", "symbolic")
    return Theorem(
        SEAL,
        next(method for method in order if method in methods),
        sum(part.cases for part in parts),
        (*(step for part in parts for step in part.assumes), *cited),
        any(part.in_floats for part in parts),
    )
