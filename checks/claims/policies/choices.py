"""The rules to try for a choice within an interval, such as a free scale.

A rule is a formula in parameters of its own and, where the process is a martingale transform, in
the statistics with the roles M and V. A rule that needs a role which the process lacks is left out.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from martingauge.checks.claims.policies.policy import ChoicePolicy, PolicyParameter
from martingauge.theory.language import Apply, Name, Node, names, substitute
from martingauge.theory.language.domain import ALL_REALS, MINUS_OO, OO, Interval, Parameter
from martingauge.theory.language.tree import number
from martingauge.theory.laws import formula
from martingauge.theory.process import HORIZON, STEPS, Choose
from martingauge.theory.process.analysis import MartingaleTransform

ZERO = number(0)
RANGES = {
    "u": Interval(ZERO, OO, True, True),
    "r": Interval(ZERO, number(4), True),
    "w": ALL_REALS,
    "part": Interval(ZERO, number(1)),
    "k": Interval(number(1), Name(HORIZON)),
    **dict.fromkeys(("w1", "w2", "w3", "w4"), Interval(number(-1), number(1))),
}
ONE_CHANGE = "u*(1 + (w - 1)*(T < k))"
#: Non-random sequences, each with the longest horizon at which it is tried.
SEQUENCES = {
    ONE_CHANGE: 200,
    "u*r**T": 12,
    "u*((T == 0) + w1*(T == 1) + w2*(T == 2) + w3*(T == 3) + w4*(T == 4))": 5,
}
#: Rules that look at the past, for simulation: between two finite ends, and where an end is not.
SWITCHES = ("M < w*sqrt(n)", "M > w*sqrt(n)")
#: Within two finite ends, scales that grow geometrically up to the upper one.
RISING = "(1 + u)**(T + 1 - n)"
GROWING = ("u*(1 + (w - 1)*(M < 0))", "r*sqrt(u + V)/4")


def allows_every_size(choice: Choose) -> bool:
    within = None if choice.options else choice.within
    return within is not None and within.high == OO and within.low in (ZERO, MINUS_OO)


@dataclass(frozen=True)
class ChoiceRules:
    """The library for one choice. Its sign makes no difference to the claim unless `signed`."""

    choice: Choose
    transform: MartingaleTransform | None
    signed: bool

    def exact(self) -> list[ChoicePolicy]:
        """The policies for the exact backends, simplest first."""
        found = self._plain()
        if self.choice.options or self.choice.predictable:
            return found
        rules = (x for source, longest in SEQUENCES.items() for x in self._rule([source], longest))
        return found + list(map(self._clipped, rules))

    def simulated(self, event: Node | None) -> list[ChoicePolicy]:
        """The policies for draws. With an `event`, one stakes the least while that holds."""
        found = self._plain()
        if self.choice.options:
            return [ChoicePolicy((option,), plain=True) for option in self.choice.options]
        if not self.choice.predictable:
            return found + list(map(self._clipped, self._rule([ONE_CHANGE])))
        finite = self._has_finite_ends
        rules = [
            x
            for source in ((*SWITCHES, RISING) if finite else GROWING)
            for x in self._rule([source])
        ]
        for size in self._rule(["1" if finite else "u*sqrt(1 + V)"]) if event else ():
            waiting = Apply("not", (Apply("and", (formula(f"{STEPS} > 0"), event or ZERO)),))
            rules.insert(0, replace(size, options=(Apply("*", (waiting, *size.options)),)))
        return found + list(map(self._between if finite else self._clipped, rules))

    def _plain(self) -> list[ChoicePolicy]:
        """The claim's own options, one size throughout, or one place between the two ends."""
        if self.choice.options:
            return [ChoicePolicy(self.choice.options, plain=True)]
        rules: Iterable[ChoicePolicy]
        if self._has_finite_ends:
            rules = map(self._between, self._rule(["part"]))
        else:
            sizes = ("u", "-u") if self.signed else ("u",)
            rules = (self._clipped(x) for size in sizes for x in self._rule([size]))
        return [replace(rule, plain=True) for rule in rules]

    def _rule(self, sources: Sequence[str], longest: float = math.inf) -> list[ChoicePolicy]:
        """The policy with these options, as a list that is empty if a role is missing."""
        used = [name for name in RANGES if name in names(*map(formula, sources))]
        own = {name: Name(f"{name} of {self.choice.name}") for name in used}
        known: dict[str, Node] = {**own, "n": Name(HORIZON), "T": Name(STEPS)}
        known |= self.transform.statistics if self.transform else {}
        if not names(*map(formula, sources)) <= known.keys():
            return []
        parameters = tuple(
            PolicyParameter(
                Parameter(own[k].name, (), RANGES[k], k == "k"), 1 if k == "part" else 0.5
            )
            for k in used
        )
        options = tuple(substitute(formula(source), known) for source in sources)
        return [ChoicePolicy(options, parameters, longest)]

    @property
    def _ends(self) -> tuple[Node | None, Node | None]:
        """The interval's finite ends, moved inwards by a millionth where they are open."""
        within = self.choice.within or ALL_REALS
        low = None if within.low == MINUS_OO else within.low
        high = None if within.high == OO else within.high
        width = Apply("-", (high, low)) if low and high else number(1)
        margin = Apply("/", (width, number(10**6)))
        return (
            Apply("+", (low, margin)) if low and within.low_open else low,
            Apply("-", (high, margin)) if high and within.high_open else high,
        )

    @property
    def _has_finite_ends(self) -> bool:
        return all(self._ends)

    def _clipped(self, policy: ChoicePolicy) -> ChoicePolicy:
        low, high = self._ends
        options = [Apply("max", (option, low)) if low else option for option in policy.options]
        options = [Apply("min", (option, high)) if high else option for option in options]
        return replace(policy, options=tuple(options))

    def _between(self, policy: ChoicePolicy) -> ChoicePolicy:
        """Read each option as a share of the way from the interval's lower end to its upper end."""
        ends = {name: end for name, end in zip(("low", "high"), self._ends, strict=True) if end}
        place = formula("low + share*(high - low)")
        options = (substitute(place, {**ends, "share": share}) for share in policy.options)
        return replace(policy, options=tuple(options))
