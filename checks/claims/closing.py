"""When the search has found no violation: see what that is worth.

The closest cases get a second look, every value that the claim lists must have a case that held,
a claim for every n must not be climbing, and undefined paths must not matter. A small finite domain
is then gone through in exact arithmetic, which makes a proof.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from martingauge.checks.claims.domain import describe
from martingauge.checks.claims.horizon import climbing, crossed_in_the_end
from martingauge.checks.claims.inquiry import EXPLORE, SHRINK, Inquiry, Settled
from martingauge.checks.claims.members import Noise
from martingauge.checks.claims.methods.base import OutOfReachError
from martingauge.checks.claims.problem import Interval
from martingauge.checks.claims.scales import is_steady
from martingauge.checks.claims.scan import Trial
from martingauge.checks.claims.search import Search
from martingauge.checks.claims.shrink import shrink
from martingauge.theory.language import exact as ex
from martingauge.theory.language.tree import number
from martingauge.theory.laws import Law

Lead = tuple[Search, Trial]
SECOND_LOOKS = 10  # costly ones, for one noise at standard effort
PROOF_POINTS, PROOF_WORK = 2000, 2.5e5
FAR_FROM_TIGHT = 0.25


def _keeps_score(trial: Trial, view: int, new: Trial) -> bool:
    score = trial.scores[view]
    return bool(new.scores[view] >= score - 0.004 * abs(score)) and new.suspect == trial.suspect


def _best(leads: list[Lead], view: int = 0) -> list[Lead]:
    return sorted(leads, key=lambda lead: (-float(f"{lead[1].scores[view]:.3g}"), lead[1].n))[:1]


def look_again(inquiry: Inquiry, noise: Noise | None) -> None:
    searches, gauge = inquiry.of(noise), inquiry.gauge
    views = (0, 1) if gauge.probability else (0,)
    tops = {
        view: [(s, trial) for s in searches for trial in s.record.top(view)[:1]] for view in views
    }
    main = {lead: view for view in reversed(views) for lead in _best(tops[view], view)}
    listed: dict[tuple[str, float, bool], list[Lead]] = {}
    for search in searches:
        for (name, value), trial in search.record.listed.items():
            listed.setdefault((name, value, search.method.costly), []).append((search, trial))
    others = [*tops[0], *(lead for leads in listed.values() for lead in _best(leads))]
    others.sort(key=lambda lead: -lead[1].scores[0])
    looks, seen = SECOND_LOOKS * max(inquiry.bench.effort, 0.5), set()
    for search, trial in [*main, *others]:
        if (key := (search, *trial.point.values())) in seen:
            continue
        seen.add(key)
        method, view = search.method, main.get((search, trial))
        unbounded = not all(gauge.events) and method.name != "exact"
        worth_it = (
            view is not None or unbounded or (method.costly and trial.scores[0] > FAR_FROM_TIGHT)
        )
        if view is not None or not method.costly:
            budget = SHRINK * (2 if method.costly else 1 if view is not None else 0.1)
            keeps = partial(_keeps_score, trial, view or 0)
            trial = shrink(search, trial, keeps, budget, shorten=not method.costly)
        case = inquiry.settle(search, trial, False) if worth_it and looks > 0 else None
        looks -= worth_it * (1 if method.costly else 0.3)
        if case is not None and case.finding.status == "undecided":
            inquiry.doubts.append(case.finding.reason)
        elif case is None and inquiry.estimated(search, trial) is None and method.costly:
            inquiry.doubts.append("there are too many close cases to settle; try more effort")
    for search in searches:
        unclear = search.record.unclear
        for trial in dict.fromkeys(unclear[:1] + unclear[-1:]) if not search.method.costly else ():
            inquiry.settle(search, trial, suspect=False)


def require_cover(inquiry: Inquiry, noise: Noise | None) -> None:
    """Each listed value, and the claim as a whole, needs a case that held."""
    searches, sample = inquiry.of(noise), inquiry.domain.sample(4000)
    listed = (p.name for p in inquiry.gauge.problem.parameters if p.is_list)
    wanted: list[dict[str, float]] = [
        {},
        *({k: float(x)} for k in listed for x in np.unique(sample[k])),
    ]
    for values in wanted:

        def fits(trial: Trial, values: dict[str, float] = values) -> bool:
            return values.items() <= trial.point.items()

        cases = [case for case in inquiry.settled if case.search in searches and fits(case.trial)]
        if any(case.finding.status == "held" for case in cases):
            continue
        unclear = [
            (s, trial) for s in reversed(searches) for trial in s.record.unclear if fits(trial)
        ]
        if unclear and (case := inquiry.settle(*unclear[0], suspect=False)):
            cases.append(case)
        if not any(case.finding.status == "held" for case in cases):
            where = describe({name: number(value) for name, value in values.items()})
            place = f"at {where}, " * bool(where) + f"for {noise}, " * (len(inquiry.noises) > 1)
            unreached = (
                "no method reaches this case within its limits; try a smaller n, or more effort"
            )
            inquiry.doubts.append(place + (cases[-1].finding.reason if cases else unreached))


def endless_doubts(inquiry: Inquiry, noise: Noise | None) -> Iterator[str]:
    """For a claim made for every n."""
    searches = [search for search in inquiry.of(noise) if search.record.best]
    followed = False
    for search in searches:
        method = search.method
        if (
            method.member.principal
            and is_steady(method.problem, method.stakes)
            and method.problem.stop == "any"
        ):
            yield _law_of_the_iterated_logarithm(search)
        for trial in dict.fromkeys([*search.record.top(0)[:1], *search.record.listed.values()]):
            with np.errstate(all="ignore"):
                doubt = method.doubt(trial.point)
            followed |= doubt is not None
            yield doubt or ""
    longest = max((search.record.longest for search in searches), default=0)
    for search in searches:
        if not followed and search.record.longest == longest:
            yield _trend(search)


def _law_of_the_iterated_logarithm(search: Search) -> str:
    method, sample = search.method, search.domain.sample(96)
    points = [dict(zip(sample, row, strict=True)) for row in zip(*sample.values(), strict=True)]
    laws = [method.laws_near(point) for point in points]
    variance = np.array(
        [float(method.numbers(law[0].variance, {})) if law else np.nan for law in laws]
    )
    with np.errstate(all="ignore"):
        return crossed_in_the_end(
            method.gauge, sample, variance, method.numbers(method.stakes.options[0], sample)
        )


def _trend(search: Search) -> str:
    best = {n: trial for (view, n), trial in search.record.best.items() if view == 0}
    last = max(best)
    rungs = [min(best, key=lambda n: abs(math.log(n * factor / last))) for factor in (100, 10, 1)]
    top = best[last]
    if len(set(rungs)) < 3 or top.scores[0] < max(trial.scores[0] for trial in best.values()):
        return ""
    blur = 0.01 + top.error / (abs(top.small) + 1e-300)
    return climbing(np.array([best[n].scores[0] for n in rungs]), blur)


def undefined_paths(inquiry: Inquiry, closest: Settled | None) -> str:
    """Search again with the undefined paths counted against the claim. Returns a note on them."""
    gauge = inquiry.gauge

    def chance(trial: Trial) -> float:
        gauge.wary = False
        lenient = trial.method.estimate_at(trial.point).terms
        gauge.wary = True
        return float(abs(trial.method.estimate_at(trial.point).terms - lenient).max())

    gauge.wary = True
    for old in inquiry.searches:
        search = Search(old.method)
        search.explore(EXPLORE * inquiry.bench.effort / 2 / len(inquiry.searches) ** 0.7)
        for trial in sorted(search.record.suspects, key=lambda trial: trial.n)[:5]:
            if share := chance(trial):
                gauge.wary = False
                inquiry.doubts.insert(
                    0,
                    f"an event is undefined (as 0/0 is) on paths of chance {share:.3g} at "
                    f"n = {trial.n}, and counting them would break the claim; say what it means "
                    "there, as with `V > 0 and …`",
                )
                return ""
    share = chance(closest.trial) if closest else 0.0
    gauge.wary = False
    return (
        f"An event is undefined on some paths (chance {share:.3g} in the closest case); "
        "the claim holds however they are counted."
    )


def prove(inquiry: Inquiry) -> int:
    """The number of cases in the claim, if exact arithmetic confirms them all, and else 0."""
    problem = inquiry.gauge.problem
    finite = all(isinstance(noise, Law) and noise.atoms for noise in inquiry.noises)
    if not finite or problem.functions or isinstance(problem.scale, Interval | str):
        return 0
    points = inquiry.domain.every_point(PROOF_POINTS) or []
    searches = [search for search in inquiry.searches if search.method.name == "exact"]
    floats = [
        {k: ex.to_float(x) for k, x in inquiry.gauge.numbers.values(p).items()} for p in points
    ]
    work = PROOF_WORK * inquiry.bench.effort
    inquiry.bench.spent = 0.0  # the proof has its own allowance
    try:
        for search in searches:
            for point in sorted(floats, key=lambda point: -point["n"]):
                if (work := work - 30 - search.method.exact_work(point)) < 0:
                    return 0
        for search in searches:
            for point, exact in zip(floats, points, strict=True):
                if not search.method.proves(point, exact):
                    trial = search.scan(search.start[None], point).trial(0)
                    inquiry.noted(
                        Settled(search, trial, exact, search.method.settle(point, exact, True))
                    )
                    work = -1
    except OutOfReachError:
        return 0
    return len(points) * len(searches) if work >= 0 else 0
