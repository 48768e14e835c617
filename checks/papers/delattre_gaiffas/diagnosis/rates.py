"""Proposition 1 for a user's covariate: its assumptions, and then the ratio of the two rates.

h_w comes from (18), with the occupation time averaged over the paths. So it exists whether or not
the covariate is stationary, and the ratio is shown in either case.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from martingauge.checks.context import Context
from martingauge.checks.evidence import Gap, conclude
from martingauge.checks.exhibits import Exhibit, Formula, Plot, Real, Record, Series, Table
from martingauge.checks.guarantees import DETECTABLE_VIOLATION, TAIL
from martingauge.checks.montecarlo.confidence import clopper_pearson
from martingauge.checks.montecarlo.diagnostics import diagnose
from martingauge.checks.papers.bound_cases import bound_verdict
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Verdict
from martingauge.theory.language.floats import Array
from martingauge.theory.paper.rates import Rates
from martingauge.theory.process import STEPS

from ..mixing import figures
from ..mixing.bandwidth import bandwidths_of, failures
from ..mixing.designs import H0
from ..mixing.ratios import EVENT, SOURCE, RatioSample
from . import stationarity
from .coefficients import Coefficients, coefficients
from .growth import escapes
from .paths import Paths
from .step import is_discrete, rarest_atom

FEWEST_STEPS = 20
SIZES = 5  # values of n at which the rates are compared
#: The occupation time is counted in windows whose radii fall geometrically, by e^DEPTH in all.
RADII, DEPTH = 1_500, 30.0
#: A covariate has left the point if it ends up there this much less often than it once was.
GONE = 0.1
FEWEST_VISITS = 100  # in a tenth of the steps, for such a fall to be more than chance
#: Assumption 5 asks for mass in every window. We look at one this much narrower than h_w.
NARROWER = 4
#: The dependence has died out if β is under this at the longest lags.
FORGOTTEN = DETECTABLE_VIOLATION
CHAINS = 8  # paths from which ArviZ finds the effective size
NOT_MET, UNDECIDED = "It does not apply:", "It is undecided:"


class RateRow(Record):
    """At this n: the deterministic bandwidth and rate, and the random rate's quantiles over that.

    `occupation` is the mean number of points within `h_w`. The ratio fails if it does not exist,
    or is outside [1/4, 4].
    """

    n: int
    h_w: float
    rate: float
    occupation: float
    ratio_low: Real
    ratio_median: Real
    ratio_high: Real
    failure: float


@dataclass(frozen=True)
class Comparison:
    """The verdict, with the rates at each n and the mixing coefficients if they were found."""

    verdict: Verdict
    rows: tuple[RateRow, ...] = ()
    beta: Coefficients | None = None


def decide(paths: Paths, at: float, smoothness: float, context: Context) -> Comparison:
    """The two rates at the point `at`, for a function with this Hölder exponent."""
    name, values = paths.names["covariate"], paths.series["covariate"]
    n, first = paths.n, math.ceil(stationarity.BURN_IN * paths.n)
    unit = _unit(values[:, : 2 * first][:, -first:])  # early, so that a trend does not set it
    statement = (
        f"If {name} is stationary and β-mixing, then with a probability that tends to 1, the "
        f"random rate w(H_w) at {at:g} is within a factor 4 of the deterministic one, w(h_w)."
    )
    subject = Subject("proposition1", "Proposition 1: the random rate", statement, SOURCE)
    scaled = "h" if unit == 1 else f"(h/{unit:g})"
    scaled += "" if smoothness == 1 else f"^{smoothness:g}"
    caption = f"Here w(h) = {scaled}, h₀ = {H0 * unit:g} and σ = b = 1."
    exhibits: list[Exhibit] = [Formula(latex=EVENT, caption=caption)]
    if headline := _too_short(paths):
        return Comparison(_withheld(subject, headline, exhibits))
    distances = np.abs(values - at)
    inside = distances <= H0 * unit
    unsteady = _departure(name, inside, at) or _change(name, values[:, first:], inside[:, first:])
    unsteady = unsteady or _drift(paths, first)
    beta = None if unsteady else coefficients(paths, first)
    modulus = partial(Rates, smoothness, r=unit**-smoothness, h0=H0 * unit)
    runs = list(_runs(name, distances, modulus, beta))
    rows = tuple(map(_row, runs))
    exhibits += _exhibits(runs, rows, inside, beta)
    if beta is None:
        return Comparison(_withheld(subject, unsteady, exhibits), rows)
    memory = _memory(paths, beta, smoothness) or _without_density(paths, beta)
    if headline := memory or _too_sparse(paths, runs, at):
        return Comparison(_withheld(subject, headline, exhibits), rows, beta)
    # The bound is for a stationary start, which only a design promises, and for the true β.
    tested, row = runs if paths.design else runs[-1:], rows[-1]
    budgets = context.error_budget.split(len(tested))
    cases = [x for run, budget in zip(tested, budgets, strict=True) for x in run.cases(budget)]
    if paths.design is None and any(case.decision.status == "refuted" for case in cases):
        headline = (
            f"{UNDECIDED} the ratio fails on {row.failure:.1%} of the paths, more often than the "
            f"coefficients of {name} allow. Its start matters, or it mixes more slowly than that."
        )
        return Comparison(_withheld(subject, headline, exhibits), rows, beta)
    headline = (
        f"{name} looks stationary after its first {first:,} steps, and its mixing coefficients, "
        f"{beta.how}, die out. At n = {n:,} the deterministic rate is {row.rate:.3g}, and the "
        f"random one is {row.ratio_low:.2f} to {row.ratio_high:.2f} times that on nine paths in "
        f"ten. The ratio failed on {failures(runs[-1].ratios) or 'none'} of {paths.count:,} paths."
    )
    drawn = {f"ratio_n{run.n}": run.ratios[:4_000] for run in runs}
    verdict = bound_verdict(subject, cases, headline, exhibits=exhibits, draws=drawn)
    # The tests of the assumptions and of the ratio could have failed, whatever the bound resolves.
    return Comparison(verdict.model_copy(update={"low_power": False, "vacuous": False}), rows, beta)


def _withheld(subject: Subject, headline: str, exhibits: Sequence[Exhibit]) -> Verdict:
    return conclude([Gap(headline)]).verdict(
        **vars(subject), method="monte-carlo", headline=headline, exhibits=exhibits
    )


def _unit(values: Array) -> float:
    """The power of ten that is nearest to the covariate's spread."""
    for level in (0.16, 0.01, 0):
        low, high = stationarity.quantiles(values, [level, 1 - level])
        if 1e-100 < high / 2 - low / 2 < 1e100:
            return float(10.0 ** round(math.log10(high / 2 - low / 2)))
    return 1.0


# Each of the next seven gives the headline of a verdict that must be withheld, or nothing.


def _too_short(paths: Paths) -> str:
    if paths.n < FEWEST_STEPS:
        return f"{UNDECIDED} {paths.n} steps are too few. Take n of at least {FEWEST_STEPS}."
    if paths.running is not None and not paths.running.all():
        return f"{NOT_MET} some paths stop before step {paths.n:,}, so they are not stationary."
    return ""


def _departure(name: str, inside: Array, at: float) -> str:
    shares = [part.mean() for part in np.array_split(inside, 10, axis=1)]
    visits = inside.size / 10 * max(shares)
    if visits > FEWEST_VISITS and max(shares[-2:]) < GONE * max(shares):
        return (
            f"{NOT_MET} {name} is not stationary, and leaves the point {at:g} for good. It is near "
            f"there in {max(shares):.1%} of the steps of its busiest tenth, and in "
            f"{shares[-1]:.1%} of its last."
        )
    return ""


def _change(name: str, values: Array, inside: Array) -> str:
    found = stationarity.change(values, inside)
    return found and f"{NOT_MET} {name} is not stationary. After a tenth of the steps, {found}."


def _drift(paths: Paths, first: int) -> str:
    """What its lines say against stationarity, though the paths do not show it."""
    if paths.lines is None or paths.design is not None:
        return ""
    step, name = paths.lines.step.after_step(first), paths.lines.roles["covariate"]
    opening = f"{UNDECIDED} {paths.names['covariate']} may not be stationary, as"
    if STEPS in step.ancestors(name):
        return f"{opening} its steps read the time {STEPS}."
    if escapes(paths.lines, step, name):
        return f"{opening} from far enough out it moves ever further away."
    if rare := rarest_atom(step.sources(name)):
        return f"{opening} a draw has a value of probability {rare:.2g}, too rare for the paths."
    return ""


def _memory(paths: Paths, beta: Coefficients, smoothness: float) -> str:
    name, design = paths.names["covariate"], paths.design
    if design and design.kappa and design.kappa * (design.tau + 1) >= 2 * smoothness:
        return f"{NOT_MET} {name} mixes too slowly, as κ = {design.kappa:g} ≥ 2s/(τ + 1)."
    lag, left = beta.at_the_end
    if left > FORGOTTEN:
        return (
            f"{UNDECIDED} {name} does not mix within these steps. Its β is still {left:.2f} at "
            f"the lag {lag:,}. Take a larger n or, if parameters are drawn once for "
            "each path, fix them."
        )
    return ""


def _without_density(paths: Paths, beta: Coefficients) -> str:
    """X/2 plus a coin forgets its past in any few cells, yet its digits keep all of it.

    So its β is 1 at every lag, and an estimate, being a lower limit, cannot tell.
    """
    name, last = paths.names["covariate"], paths.series["covariate"][:, -1]
    if paths.lines is None or beta.errors is None or 2 * len(np.unique(last)) < len(last):
        return ""
    if not all(map(is_discrete, paths.lines.step.sources(paths.lines.roles["covariate"]))):
        return ""
    return (
        f"{UNDECIDED} {name} may not be β-mixing. Its values hardly ever repeat, yet no draw with "
        "a density enters its steps, so one exact value can reveal its whole past."
    )


def _too_sparse(paths: Paths, runs: Sequence[RatioSample], at: float) -> str:
    name, n = paths.names["covariate"], paths.n
    if not runs or (last := runs[-1]).n < n:
        mend = "Take a larger n, or another point."
        return f"{UNDECIDED} {name} comes near {at:g} too seldom for h_w to exist. {mend}"
    if not last.rates.mass(near := last.rates.h_w(n) / NARROWER):
        return f"{NOT_MET} {name} never comes within {near:.3g} of {at:g}, so it has no mass there."
    if clopper_pearson(failed := failures(last.ratios), paths.count, 0.05)[1] > TAIL:
        share = f"{failed / paths.count:.0%} of the paths"
        return f"{UNDECIDED} at n = {n:,} the ratio still fails on {share}. Take a larger n."
    return ""


def _runs(
    name: str, distances: Array, modulus: partial[Rates], beta: Coefficients | None
) -> Iterator[RatioSample]:
    """The bandwidths on the first n steps, for each n at which h_w exists."""
    whole, h0 = distances.shape[1], modulus().h0
    radii = h0 * np.exp(np.linspace(-DEPTH, 0, RADII))
    sizes = [whole // 3**k for k in reversed(range(SIZES)) if whole // 3**k >= FEWEST_STEPS / 2]
    for n in sizes:
        part = distances[:, :n].copy()
        shares = np.searchsorted(np.sort(part[part <= h0]), radii, side="right") / part.size
        rates = modulus(marginal=partial(np.interp, xp=radii, fp=shares))
        if shares[-1] and n >= rates.smallest_n:
            (found,) = bandwidths_of(part, [rates])
            yield RatioSample(name, rates, beta or np.ones_like, n, found)


def _row(run: RatioSample) -> RateRow:
    h = run.rates.h_w(run.n)
    low, middle, high = np.quantile(run.ratios, [0.05, 0.5, 0.95], method="lower")
    return RateRow(
        n=run.n,
        h_w=h,
        rate=run.rates.w(h),
        occupation=run.n * run.rates.mass(h),
        ratio_low=low,
        ratio_median=middle,
        ratio_high=high,
        failure=failures(run.ratios) / len(run.ratios),
    )


def _exhibits(
    runs: Sequence[RatioSample], rows: Sequence[RateRow], inside: Array, beta: Coefficients | None
) -> Iterator[Exhibit]:
    if runs:
        yield figures.ratio_plot(runs)
    yield _occupation_plot(inside)
    if beta:
        yield _beta_plot(beta)
    if beta and runs and runs[-1].bound < 1:
        yield figures.bound_plot(runs)
    if rows:
        yield _table(rows, inside)


def _table(rows: Sequence[RateRow], inside: Array) -> Table:
    chains = inside[:CHAINS]
    worth = diagnose(chains).effective_size / chains.size
    caption = f"For the count within h₀, ArviZ finds a point worth {worth:.2g} independent ones."
    return Table(
        title="The two rates as n grows",
        columns=("n", "h_w", "w(h_w)", "Points within h_w", "Ratio, 5%", "Median", "95%", "Fails"),
        rows=tuple(tuple(dict(row).values()) for row in rows),
        caption="" if math.isnan(worth) else caption,
    )


def _occupation_plot(inside: Array) -> Plot:
    steps = np.unique(np.linspace(1, inside.shape[1], 40).astype(int))
    counts = np.cumsum(inside, axis=1, dtype=np.int32)[:, steps - 1]
    low, high = np.quantile(counts, [0.05, 0.95], axis=0)
    return Plot(
        title="The occupation time",
        x_label="n",
        y_label="points within h₀",
        series=(Series(label="mean", x=steps, y=counts.mean(axis=0), low=low, high=high),),
        caption="The band holds nine paths in ten. A stationary covariate gives a straight line.",
    )


def _beta_plot(beta: Coefficients) -> Plot:
    if beta.errors is None:
        series = Series(label="β", x=beta.lags, y=beta.values)
    else:
        low, high = beta.values - 2 * beta.errors, beta.values + 2 * beta.errors
        series = Series(
            label="β, at least", x=beta.lags, y=beta.values, low=low, high=high, style="points"
        )
    return Plot(
        title="The mixing coefficients",
        x_label="lag",
        y_label="β",
        x_scale="log",
        series=(series,),
        caption=f"They are {beta.how}.",
    )
