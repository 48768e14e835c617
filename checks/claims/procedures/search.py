"""Look for the case in which an interval or a test fails most often, and list the evidence.

For each family of laws and each n, the first of these that the calls allow is used: one table for
all its laws; a table for each law that a local search tries; or draws. A table of sorted samples,
for a function that is not known to ignore the order, only proposes cases for the draws.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from martingauge.checks.claims.procedures.calls import Function
from martingauge.checks.claims.procedures.claims import LARGEST_SAMPLE, ProcedureClaim
from martingauge.checks.claims.procedures.climbing import Climb
from martingauge.checks.claims.procedures.draws import Race
from martingauge.checks.claims.procedures.exact import Surface, tabulated
from martingauge.checks.claims.procedures.families import Family, Rate, families
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.space import SAMPLE, SearchSpace, horizon_ladder
from martingauge.checks.guarantees import DETECTABLE_VIOLATION, SETTLED_SHARE
from martingauge.theory.language import names
from martingauge.theory.language.printing import text
from martingauge.theory.process import HORIZON, Draw

OPERATIONS = 150  # on an array's elements, in one unit of the engine's work
EVERY_SIZE = 300  # values of n at the start of a range; the rest is tried on a ladder
ENDLESS = 1000  # the largest n that is tried of a range whose end is out of reach
FIRST_POINTS = 1000  # that the search on a table needs for one parameter; for d, d² times as many
HULL = 256  # points whose laws decide which counts a table has
VARIANCES = (math.inf, 1000, 30)  # up to which one table is tried for counts that have no end
NO_LAW = "no law was found that fits the data and that floats can hold; narrow the ranges"


class Search:
    """`exact` has the cases that were computed, and `surface` the table of the closest of them.

    It `is_partial` if worse cases may lie between those that it tried. `unexcluded` is the highest
    probability of a failure that branch and bound had not ruled out when its work was spent.
    """

    def __init__(self, space: SearchSpace, function: Function, resources: Resources) -> None:
        self.space, self.function, self.resources = space, function, resources
        self.claim, self.level = function.claim, function.claim.level
        self.race, self.rng = Race(function, resources), resources.rng("search")
        self.work = OPERATIONS * resources.tuning.most_in_all
        self.exact: list[Rate] = []
        self.closest: Rate | None = None
        self.surface: Surface | None = None
        self.doubts: list[str] = []
        self.unexcluded = 0.0
        self.is_partial = self.was_guided = self._is_promising = False

    @property
    def rates(self) -> list[Rate]:
        return [*self.exact, *(x.rate for x in self.race.tallies if x.draws)]

    @property
    def violation(self) -> Rate | None:
        is_violated = self.closest is not None and self.closest.low > self.level
        return self.closest if is_violated else self.race.violation

    def run(self) -> None:
        """Once the function is seen to be random, what was computed is void: draws take over."""
        was_random, found = self.function.is_random, [*families(self.claim, self.space)]
        sizes, ladder = _sample_sizes(self.claim, self.space)
        for family in found:
            for place, n in enumerate(sizes):
                later = sum(other in ladder for other in sizes[place + 1 :])
                self._search(replace(family, n=n), n in ladder, 1 / len(found), 1 / (later + 1))
                if self._is_promising and not self.violation:
                    self._is_promising = False
                    self.race.run()
                if self.race.violation:
                    return
            if self.violation:
                break
        if self.closest and self.surface and not self.function.is_random:
            self.closest = self.surface.rate(self.closest.spot, in_full=True)
        if self.function.is_random and not was_random and self.closest:
            self.race.enter([self.closest.spot])
            self.exact, self.closest, self.surface, self.doubts = [], None, None, []
            self.unexcluded = 0.0
            self.run()
        elif self.race.tallies and not self.violation:
            self.race.run()
            best = max(self.race.tallies, key=lambda x: x.value).spot
            if best.family.free and not self.race.open:
                self.race.enter(best.family.spots(best.family.around(best.t, 0.03, 6, self.rng)))
                self.race.run()
            self.race.measure()
            self.is_partial |= any(x.spot.family.free for x in self.race.tallies)

    def _search(self, family: Family, is_needed: bool, share: float, turn: float) -> None:
        """The family has a `share` of the calls, and this n a `turn` of those.

        Only an n that `is_needed` is searched if one table does not do for it.
        """
        hull, table, count = family.spread(max(HULL // len(family.settings), 16)), None, -1
        own = min(turn * 4, 1) if self.function.reads_counts and share == 1 else share * turn
        own, work = own if is_needed else own / 10, self.work * min(turn * 2, 0.5)
        points = len(family.settings) * (1 + FIRST_POINTS * len(family.free) ** 2)
        for widest in VARIANCES:
            batch, rows = (narrowed := replace(family, widest=widest)).at(hull)
            if 0 < len(rows) != count:
                table = tabulated(self.function, narrowed, batch, own, work / points)
            if table or not is_needed or not (count := len(rows)):
                break
        if table:
            self._on_one_table(Surface(narrowed, table), work)
        is_exact = table is not None and not table.is_guide
        if not is_needed or self.violation or (is_exact and widest == math.inf):
            return
        if table or not self._law_by_law(family, share * turn):
            t = family.spread(min(16 + 8 * len(family.free), 48))
            self.race.enter(family.spots(np.delete(t, narrowed.at(t)[1], 0) if is_exact else t))

    def _on_one_table(self, surface: Surface, work: float) -> None:
        settings = surface.family.settings
        for setting in settings:
            surface.work = work / len(settings)
            spot, left, gain = surface.worst(setting, self.closest.value if self.closest else 0)
            self.work -= min(work / len(settings) - surface.work, self.work / 2)
            if spot is not None:
                self._record(surface.rate(spot), surface, left, gain)
                self.is_partial |= left > 0 or len(surface.family.free) > 1

    def _record(self, rate: Rate, surface: Surface, left: float = 0, gain: float = 0) -> None:
        """`left` bounds the cases that were not gone through, and `gain` is the last step's."""
        if surface.table.is_guide:
            self.race.enter([rate.spot])
            self.was_guided, self._is_promising = True, self._is_promising or rate.low > self.level
            return
        self.exact.append(rate)
        self.unexcluded = max(self.unexcluded, left)
        if self.closest is None or rate.value > self.closest.value:
            self.closest, self.surface = rate, surface
        limit, place = self.level * (1 + DETECTABLE_VIOLATION), f"at n = {rate.spot.family.n:,}"
        if rate.high > limit:
            self.doubts.append(f"{place} floats cannot resolve so small a level; try a larger one")
        elif left > limit or gain > SETTLED_SHARE * (limit - rate.value):
            cause = "ran out of work" if left > limit else "was still finding worse cases"
            self.doubts.append(f"{place} the search {cause}; narrow the ranges, or try more effort")

    def _law_by_law(self, family: Family, share: float) -> bool:
        """A table for each law that is tried. False if draws are still needed."""
        for setting in family.settings:
            climb = Climb(self.function, family, share / len(family.settings))
            climb.run(setting, self.rng)
            self.is_partial |= bool(family.free and climb.peaks)
            for peak in climb.peaks:
                self._record(peak.rate, peak.surface, gain=climb.gain)
            if not climb.is_whole or any(x.surface.table.is_guide for x in climb.peaks):
                return False
        return True

    def gaps(self) -> Iterator[str]:
        """Why the claim may fail, though no violation was found."""
        claim, function, space = self.claim, self.function, self.space
        if any(isinstance(x, Draw) and not getattr(x.laws, "iid", True) for x in claim.model.arms):
            yield "only one law for all values was tried; if that is meant, write iid(…) in data"
        if space.allowed_horizons[1] > LARGEST_SAMPLE:
            yield f"n was not followed to the end of its range; end that by {LARGEST_SAMPLE:,}"
        if space.unsearched is not None:
            yield f"no case was tried where {text(space.unsearched)}; write that as ranges"
        yield from self.doubts
        for tally in sorted(self.race.open, key=lambda x: -x.value)[:1]:
            may_be_exact = self.was_guided and not (function.reads_order or function.is_random)
            mends = {
                "symmetric=True if the order does not matter": may_be_exact,
                "vectorized=True": not claim.vectorized,
                "fewer cases": len(self.race.tallies) > 1,
                "fewer looks": len(tally.sizes) > 1,
                "more effort": True,
            }
            yield (
                f"the {function.limit:,.0f} calls of this effort do not suffice: {tally.draws:,} "
                f"draws cannot decide a case at n = {tally.spot.family.n:,}; try "
                + ", or ".join(mend for mend, helps in mends.items() if helps)
            )
        spots = [x.spot for x in self.rates]
        listed, sample = (x.name for x in space.axes if x.is_list), space.sample(SAMPLE)
        wanted = {(name, x) for name in listed if name != HORIZON for x in sample[name].tolist()}
        wanted |= {(HORIZON, n) for n in _sample_sizes(claim, space)[1] if n in sample[HORIZON]}
        for name, value in sorted(wanted - {item for x in spots for item in x.point.items()}):
            yield f"at {name} = {value:g} {NO_LAW}"
        if not spots:
            yield NO_LAW


def _sample_sizes(claim: ProcedureClaim, space: SearchSpace) -> tuple[list[int], set[int]]:
    """The values of n to try, and those of them that must be decided.

    A failure at one look stays one, so a small largest n speaks for all, if nothing else reads it.
    """
    least, most = space.allowed_horizons
    most = int(most) if most <= LARGEST_SAMPLE else max(least, ENDLESS)
    rungs = space.horizons.listed or horizon_ladder(least, most)
    ladder = [n for n in rungs if least <= n <= most and claim.sizes(n)]
    is_read = HORIZON in names(*claim.model.formulas, claim.estimand)
    if claim.looks != "end" and not is_read and most <= EVERY_SIZE:
        return ladder[-1:], {*ladder[-1:]}
    others = () if space.horizons.listed else range(least, min(most, least + EVERY_SIZE))
    return [n for n in dict.fromkeys([*ladder, *others]) if claim.sizes(n)], {*ladder}
