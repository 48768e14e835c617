"""Bounds that a payoff surely keeps, and whether its mean may hide beyond what was seen."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from flint import arb

from martingauge.checks.claims.gauge import Gauge
from martingauge.checks.claims.methods import states
from martingauge.checks.claims.methods.tails import hides_mass
from martingauge.theory.language import Node, names, spans, substitute
from martingauge.theory.language import exact as ex
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.spans import EVERYTHING, INF, ZERO, Span
from martingauge.theory.laws import Law, formula

#: The other statistics on the likeliest path to a distant M.
FROM_M = {"Mmax": formula("max(M, 0)"), "Mabs": formula("abs(M)"), "Q": formula("W + M**2/T")}
BY_DISTANCE = frozenset({"M", "V", "W", "T", *FROM_M})


def _span(value: ex.Exact) -> Span:
    return EVERYTHING if value is ex.UNDEFINED else ex.span(value)


def payoff_ranges(
    gauge: Gauge,
    payoffs: Sequence[Node],
    values: Mapping[str, ex.Exact],
    law: Law | None,
    scale: Node | None,
) -> list[Span]:
    """Spans that hold each payoff on every path. A statistic's span is widened until it is kept."""
    algebra = gauge.numbers.exact
    known = dict.fromkeys(gauge.problem.statistics, EVERYTHING)
    if law is not None:
        ends = [z for z, _ in law.atoms] or law.support
        support = [_span(algebra.evaluate(end, {})) for end in ends]
        noise = Span(min(end.low for end in support), max(end.high for end in support))
        rules = states.dynamics(gauge.problem, *payoffs, *filter(None, [scale]))
        known = {name: _span(algebra.evaluate(start, values)) for name, (start, _) in rules.items()}
        while True:
            before = {
                **values,
                **known,
                states.NOISE.name: noise,
                states.VARIANCE.name: Span(ZERO, INF),
            }
            before[states.SCALE.name] = (
                EVERYTHING if scale is None else algebra.evaluate(scale, before)
            )
            wider = {
                k: _widened(known[k], _span(algebra.evaluate(step, before)))
                for k, (_, step) in rules.items()
            }
            if wider == known:
                break
            known = wider
    known["T"] = Span(spans.ONE, _span(values["n"]).high)
    found = [_span(algebra.evaluate(payoff, {**values, **known})) for payoff in payoffs]
    return [ex.MAYBE if event else x for x, event in zip(found, gauge.events, strict=True)]


def _widened(old: Span, new: Span) -> Span:
    low = old.low if new.low >= old.low else ZERO if new.low >= 0 else -INF
    return Span(low, old.high if new.high <= old.high else INF)


class Tail:
    """Chernoff's bound on the chance that a sum of draws from a law ever gets as far as a level."""

    def __init__(self, law: Law) -> None:
        ends = [float(evaluate(end, {})) for end in [z for z, _ in law.atoms] or law.support]
        self.low, self.high = min(ends), max(ends)
        self.variance = float(evaluate(law.variance, {}))
        sizes = np.geomspace(1e-9, 1e6, 700) / (math.sqrt(self.variance) or 1.0)
        self.tilts = np.concatenate([-sizes, sizes])
        with np.errstate(all="ignore"):
            near_zero = self.tilts**2 * self.variance / 2  # where log_mgf is lost in rounding
            log_mgf = np.nan_to_num(law.log_mgf(self.tilts), nan=np.inf, posinf=np.inf)
            self.log_mgf = np.where((near_zero < 1e-9) & (log_mgf < np.inf), near_zero, log_mgf)

    def log_chance(self, steps: float, total: float) -> float:
        if not steps * self.low <= total <= steps * self.high:
            return -math.inf
        return float(np.nanmin(steps * self.log_mgf - self.tilts * total, initial=0.0))

    def log_chance_with_any_signs(self, steps: float, total: float) -> float:
        """The same for ±`total`, when each draw has a predictable factor in [-1, 1]."""
        if total > steps * max(-self.low, self.high):
            return -math.inf
        worse = np.maximum(*np.split(self.log_mgf, 2))
        exponents = steps * worse - np.split(self.tilts, 2)[1] * total
        return math.log(2) + float(np.nanmin(exponents, initial=0.0))


tail_of = lru_cache(maxsize=64)(Tail)


def may_hide_mass(
    gauge: Gauge,
    values: Mapping[str, ex.Exact],
    law: Law,
    moments: Sequence[tuple[float, float]],
    reach: float,
    sizes: Sequence[float],
) -> bool:
    """Whether a mean may gain from where M is over `reach` standard deviations out.

    Each moment is a number of steps and their scale. A gain under a thousandth of the term's size
    is let pass, and so is a term whose size is given as infinite.
    """
    if not gauge.problem.statistics <= BY_DISTANCE:
        return False
    tail = tail_of(law)

    def hides(payoff: Node, size: float, steps: float, scale: float) -> bool:
        v = steps * scale**2
        fixed = {"T": steps, "V": v, "W": v * tail.variance}
        known = {**values, **{name: spans.hull(arb(x)) for name, x in fixed.items()}}
        pay = gauge.numbers.exact.function(substitute(payoff, FROM_M), known)
        edge = reach * math.sqrt(fixed["W"])
        return not edge < math.inf or any(
            hides_mass(
                lambda m: pay({"M": m}),
                lambda m: tail.log_chance(steps, m / scale),
                side,
                size / 1000,
            )
            for side in (edge, -edge)
            if edge
        )

    pairs = zip(gauge.payoffs, sizes, strict=True)
    return any(
        hides(x, size + 1e-300, *at) for x, size in pairs if size < math.inf for at in moments
    )


def tail_bound(
    gauge: Gauge, payoff: Node, values: Mapping[str, ex.Exact], law: Law | None, scale: Node | None
) -> Callable[[Array], Array] | None:
    """A bound on E max(payoff - x, 0) at each x, under a bounded scale and any stopping time.

    The largest |M| falls in one of a ladder of rings. Each has Chernoff's bound on its chance, and
    a span's bound on the payoff. The rings go out a million standard deviations; if the last one
    still counts, there is no bound.
    """
    if law is None or scale is None or not gauge.problem.statistics <= BY_DISTANCE:
        return None
    tail, algebra = tail_of(law), gauge.numbers.exact
    anything = dict.fromkeys(names(scale), EVERYTHING)
    sizes = spans.magnitude(_span(algebra.evaluate(scale, {**anything, **values})))
    n, stake = ex.to_float(values["n"]), float(sizes.high)
    if not 0 < tail.variance * stake < math.inf:
        return None
    steps = spans.hull(arb(n if gauge.problem.stop is None else 1), arb(n))
    v = spans.multiply(steps, spans.integer_power(sizes, 2))
    known = {"T": steps, "V": v, "W": spans.multiply(v, spans.hull(arb(tail.variance)))}
    pay = algebra.function(payoff, {**values, **known})
    rings = math.sqrt(n * tail.variance) * np.array(
        [*np.arange(0, 12, 0.25), *np.geomspace(12, 1e6, 60)]
    )
    chances, tops = [], []
    for inner, outer in pairwise(rings):
        far = spans.hull(ZERO, arb(stake * outer))
        squares = spans.multiply(spans.integer_power(far, 2), spans.hull(arb(4 * n)))
        top = _span(
            pay({"M": Span(-far.high, far.high), "Mmax": far, "Mabs": far, "Q": squares})
        ).high
        logged = tail.log_chance_with_any_signs(n, inner)
        if top > 1e250 and not (logged == -math.inf or top.log() + logged < -600):
            return None
        chances.append(min(math.exp(logged), 1.0) + 1e-300 * (top < 1e250))
        tops.append(min(float(top), 1e250))
    if chances[-1] > 1e-299:
        return None
    return lambda level: np.maximum(np.array(tops) - level[:, None], 0.0) @ chances + 1e-250
