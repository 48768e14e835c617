"""Verdicts on an inequality that must hold on every path.

One path on the wrong side refutes it, so no confidence limit is needed and no budget is spent.
The sides are sums of a few hundred floats, and a violation must exceed their rounding by far.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from martingauge.checks.exhibits import Cell, Exhibit
from martingauge.checks.verdict import Case, Verdict, Witness
from martingauge.estimators.lepski.rings import Flags, Floats

ROUNDING = 1e-9
Sides = tuple[Floats, Floats, Flags]  # left, right, and the paths that the inequality speaks of


@dataclass(frozen=True)
class Closest:
    """The path nearest to violation among `paths`. `+` pools two samples."""

    paths: int = 0
    left: float = 0.0
    right: float = 1.0

    @classmethod
    def of(cls, sides: Sides) -> "Closest":
        left, right = sides[0][sides[2]], sides[1][sides[2]]
        if not len(left):
            return cls()
        nearest = np.argmax(left / np.maximum(right, ROUNDING))
        low, high = float(left[nearest]), float(right[nearest])
        return cls(len(left), high if math.isclose(low, high, rel_tol=ROUNDING) else low, high)

    @property
    def tightness(self) -> float:
        return self.left / max(self.right, ROUNDING)

    def __add__(self, other: "Closest") -> "Closest":
        nearer = max(self, other, key=lambda found: found.tightness)
        return Closest(self.paths + other.paths, nearer.left, nearer.right)


@dataclass(frozen=True)
class Pathwise:
    id: str
    title: str
    statement: str
    source: str
    n: int

    def verdict(
        self, found: Iterable[tuple[dict[str, Cell], Closest]], exhibits: Sequence[Exhibit] = ()
    ) -> Verdict:
        """`found` pairs each case's parameters with its closest path."""
        tried = [(parameters, closest) for parameters, closest in found if closest.paths]
        cases = [
            Case(
                parameters={**parameters, "paths": closest.paths},
                left=closest.left,
                right=closest.right,
                tightness=closest.tightness if closest.right > ROUNDING else None,
            )
            for parameters, closest in tried
        ]
        total = sum((closest for _, closest in tried), Closest())
        worst = cases[int(np.argmax([one.tightness for _, one in tried]))] if cases else Case()
        violated = total.tightness > 1 + ROUNDING
        headline = (
            f"It fails on a path where the left side is {total.left:.3g} and the right "
            f"{total.right:.3g}."
            if violated
            else f"It held each of the {total.paths:,} times that it applied, with n up to "
            f"{self.n}. On the closest path the left side was {total.tightness:.1%} of the right."
        )
        return Verdict(
            id=self.id,
            title=self.title,
            statement=self.statement,
            source=self.source,
            expected="refuted" if self.id.endswith("-control") else "holds",
            status="refuted" if violated else "supported" if cases else "inconclusive",
            method="monte-carlo",
            headline=headline if cases else "No path met its conditions. Try more effort.",
            left=worst.left,
            right=worst.right,
            tightness=worst.tightness,
            witness=Witness(**dict(worst)) if violated else None,
            cases=tuple(cases),
            exhibits=tuple(exhibits),
        )
