"""A search's findings in words, as records and as plots.

The sides are those of `coverage >= confidence`, or of `rejection rate <= alpha`. In both the
tightness is the probability of a failure over the one that is allowed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from martingauge.checks.claims.describe.restatement import listing, quantifier, say
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.procedures.exact import Surface
from martingauge.checks.claims.procedures.families import Rate
from martingauge.checks.claims.procedures.search import Search
from martingauge.checks.exhibits import Exhibit, Plot, Series, Text
from martingauge.checks.guarantees import TAIL
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.checks.verdict import Case, Witness
from martingauge.theory.language.domain import ExactPoint, plain_value
from martingauge.theory.language.tree import number
from martingauge.theory.process import HORIZON

MEASURES = {"interval": "coverage", "test": "rejection rate"}
MOST_CASES, CURVE_POINTS, MOST_PLOTS = 100, 600, 3


def _side(claim: ProcedureClaim, rate: Any) -> Any:
    return 1 - np.asarray(rate) if claim.kind == "interval" else np.asarray(rate)


def _stated(claim: ProcedureClaim) -> float:
    return float(f"{_side(claim, claim.level):.15g}")


def restatement(claim: ProcedureClaim) -> str:
    domain, looks = claim.model.domain, claim.looks
    arms = listing(claim.model.written)
    data = f"each of {len(claim.model.arms)} arms: {arms}" if claim.model.arms[1:] else arms
    when = {"end": "once, at the end", "every": "after each value"}.get(str(looks))
    if when is None:
        sizes = [*every[:2], "…", every[-1]] if len(every := [*looks]) > 5 else every
        when = f"at the sample sizes {', '.join(map(str, sizes))}, as far as n"
    if claim.kind == "test":
        rejects = "rejects" if looks == "end" else "ever rejects"
        event = f"the test {rejects} with a probability of at most"
    else:
        held = say(claim.estimand) + ("" if looks == "end" else " at all looks")
        event = f"the interval holds {held} with a probability of at least"
    ranges = listing(quantifier(x) for x in domain.parameters if not x.implied)
    where = f", where {say(domain.where)}" if domain.where else ""
    return (
        f"Take n independent values from {data}, and call the function {when}. "
        f"Then for {ranges}{where}: {event} {_stated(claim)}."
    )


def _exact(rate: Rate) -> ExactPoint:
    point = rate.spot.point
    return rate.spot.family.space.exact(point) or {k: number(x) for k, x in point.items()}


def case_of(rate: Rate) -> Case:
    claim, point = rate.spot.family.claim, _exact(rate)
    error = max(rate.high - rate.value, rate.value - rate.low)
    stated = claim.model.domain.stated(point)
    return Case(
        parameters={name: plain_value(x) for name, x in stated.items()},
        law="; ".join(arm.written(point) for arm in rate.spot.family.arms),
        left=_side(claim, rate.value if 1 - rate.value > error or rate.draws else 1.0),
        right=_stated(claim),
        left_error=error if error > 1e-8 * claim.level else 0.0,
        right_error=0.0,
        tightness=rate.value / claim.level,
        note=f"from {rate.draws:,} draws" if rate.draws else "",
        of_table=True,
    )


def witness_of(search: Search, rate: Rate) -> Witness:
    """Its `sample` has the arguments of a call, or the only one."""
    assert rate.example is not None
    args, result = rate.example
    sample = [x.tolist() for x in args]
    returned = search.function.returned(result)
    return Witness(
        **dict(case_of(rate)), sample=sample if sample[1:] else sample[0], returned=returned
    )


def _found(rate: Rate) -> str:
    """Such as "at n = 40, p = 0.5 the coverage is 0.961523"."""
    claim, case = rate.spot.family.claim, case_of(rate)
    digits = next((k for k in range(6, 16) if f"{case.left:.{k}g}" != f"{case.right:.{k}g}"), 6)
    value = f"{case.left:.4g} ± {case.left_error:.2g}" if rate.draws else f"{case.left:.{digits}g}"
    place = ", ".join(f"{name} = {x}" for name, x in case.parameters.items())
    law = f" under {case.law}" if any(arm.within for arm in rate.spot.family.arms) else ""
    return f"at {place}{law} the {MEASURES[claim.kind]} is {value}"


def fields(search: Search, status: str, reason: str) -> dict[str, Any]:
    """What a verdict says beside its status."""
    claim, function = search.claim, search.function
    rates = search.rates
    found = [*filter(None, [search.closest]), *(x for x in rates if x.draws)]
    # By the lower limit, so that a lucky case with few draws does not stand for the worst.
    first = search.violation or max(found, key=lambda x: (x.low, x.value, x.draws), default=None)
    remarks = [*function.remarks.values()]
    remarks += ["It is random, or keeps a state, so draws decide."] if function.is_random else []
    if any(x.is_lost for x in search.race.tallies):
        remarks.append("Laws whose draws floats cannot hold were left out.")
    if first and not any(x.value for x in (first, *rates)):
        remarks.append("It never failed: see that it can.")
    if first is None:
        return {"method": "numeric", "headline": " ".join([f"Undecided: {reason}.", *remarks])}
    rates = [first, *(x for x in rates if x.spot is not first.spot)]
    largest = max(x.spot.family.n for x in rates)
    tried = "the one case" if len(rates) == 1 else f"the {len(rates):,} cases"
    tried = "every case tried" if any(x.spot.family.free for x in rates) else tried
    opening = {
        "refuted": f"False: {_found(first)}, against the {_stated(claim)} that is claimed.",
        "supported": f"It held in {tried}, up to n = {largest:,}. In the closest, {_found(first)}.",
        "inconclusive": f"Undecided: {reason}. In the closest case, {_found(first)}.",
    }[status]
    cases = [*map(case_of, [first, *sorted(rates[1:], key=lambda x: -x.value)[: MOST_CASES - 1]])]
    has_class = any(arm.within for arm in first.spot.family.arms)
    is_drawn = first.draws or (status != "refuted" and any(x.draws for x in rates))
    limits = [first.low, None if has_class else max(first.high, search.unexcluded)]
    if search.unexcluded > first.high and status == "supported":
        worst = f"the {MEASURES[claim.kind]} may be {_side(claim, search.unexcluded):.6g}"
        remarks.append(f"The search ran out of work, and between those cases {worst}.")
    if claim.kind == "interval":
        limits = [None if x is None else 1 - x for x in reversed(limits)]
    note = Text(text=f"The function was called {function.calls:,} times.")
    return {
        "method": "monte-carlo" if is_drawn else "exact",
        "headline": " ".join([opening, *remarks]),
        "left": cases[0].left,
        "right": cases[0].right,
        "tightness": cases[0].tightness,
        "tail_tightness": cases[0].tightness if claim.level <= TAIL else None,
        "headline_case": cases[0],
        "worst_lower": limits[0],
        "worst_upper": limits[1],
        "searched": search.is_partial,
        "cases": cases,
        "exhibits": [*_plots(search, first, rates), note],
    }


def _plots(search: Search, first: Rate, rates: Sequence[Rate]) -> Iterator[Exhibit]:
    claim, family, measure = search.claim, first.spot.family, MEASURES[search.claim.kind]

    def plot(name: str, x: Any, series: Series, marked: Sequence[Series], caption: str) -> Plot:
        level = Series(label="claimed", x=[min(x), max(x)], y=[_stated(claim)] * 2, style="dashed")
        is_wide = 0 < 100 * np.median(x) < max(x) and min(x) > 0
        return Plot(
            title=f"The {measure} against {name}",
            x_label=name,
            y_label=measure,
            series=(series, level, *marked),
            x_scale="log" if is_wide else "linear",
            caption=caption,
        )

    stated = [x.name for x in claim.model.domain.parameters if not x.implied]
    varying = (k for k in stated if len({x.spot.point[k] for x in rates}) > 1)
    free = [name for name in stated if family.space.names.index(name) in family.free]
    for name in [*dict.fromkeys([*free, *varying])][:MOST_PLOTS]:
        y = [_side(claim, first.value)]
        marked = [Series(label="worst case", x=[first.spot.point[name]], y=y, style="points")]
        surface = search.surface if name in free and not first.draws else None
        if surface and (curve := _curve(surface, first, name)):
            series = Series(label=measure, x=curve[0], y=_side(claim, curve[1]))
            yield plot(name, curve[0], series, marked, "Exact, with all else as in the worst case.")
            continue
        worst = {x.spot.point[name]: x for x in sorted(rates, key=lambda x: x.value)}
        x, rows = sorted(worst), [_bar(y) for _, y in sorted(worst.items())]
        y, *limits = _side(claim, rows).T
        low, high = np.sort(limits, axis=0) if any(x.draws for x in rates) else ((), ())
        series = Series(label=measure, x=x, y=y, low=low, high=high, style="points")
        if len(x) > 1:
            bars = " The bars are 99% confidence intervals." if len(low) else ""
            yield plot(name, x, series, (), f"The worst case that was tried at each value.{bars}")
    if len(family.sizes) > 1:
        kept = np.unique(np.linspace(0, len(family.sizes) - 1, CURVE_POINTS).astype(int))
        x, y = np.array(family.sizes)[kept].tolist(), _side(claim, first.by_look)[kept]
        series = Series(label=f"{measure} so far", x=x, y=y, style="steps")
        caption = "Over all looks up to each size, in the worst case."
        yield plot("the sample size at a look", x, series, (), caption)


def _bar(rate: Rate) -> tuple[float, ...]:
    limits = clopper_pearson(round(rate.value * rate.draws), rate.draws, 0.005)
    return rate.value, *(limits if rate.draws else (rate.low, rate.high))


def _curve(surface: Surface, worst: Rate, name: str) -> tuple[list[float], Any] | None:
    """Along one parameter, if one table serves there. A bounded range also gets even steps."""
    family, spot = surface.family, worst.spot
    count = int(np.clip(1e8 / surface.table.work, 20, CURVE_POINTS))
    real = (x.name for x in family.space.axes if x.interval and x.name not in (name, HORIZON))
    pins, t = {key: spot.point[key] for key in real}, np.tile(spot.t, (count, 1))
    t[:, family.space.names.index(name)] = np.linspace(0, 1, count)
    batch, _ = family.at(t, pins)
    if len(x := batch[name]) < 2 or any(arm.atoms(batch) is None for arm in family.arms):
        return None
    if np.ptp(x) < 1e6 * np.ptp(np.quantile(x, [0.4, 0.6])) and (x % 1).any():
        x = np.append(x, np.linspace(x.min(), x.max(), count))
    x = np.unique([*x, spot.point[name]])
    batch, _ = family.at(np.tile(spot.t, (len(x), 1)), {**pins, name: x})
    target = family.targets(batch)
    rates, dropped = surface.table.rates(surface.masses(batch), target, target)
    return (batch[name].tolist(), rates) if dropped.max() < 1e-6 else None
