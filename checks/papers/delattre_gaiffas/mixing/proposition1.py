"""Proposition 1: under β-mixing, the random rate w(H_w) is within a factor 4 of w(h_w).

These are the designs of `verify`. For independent points the probability is also computed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from martingauge.checks.context import Context
from martingauge.checks.exhibits import Exhibit, Formula
from martingauge.checks.guarantees import ErrorBudget
from martingauge.checks.montecarlo import Decision, decide_count
from martingauge.checks.papers.bound_cases import BoundCase, bound_verdicts, control_limit
from martingauge.checks.papers.subject import Subject
from martingauge.checks.verdict import Case, Verdict
from martingauge.sim.covariates import Design, gaussian_ar1, independent, markov_chain, renewal

from . import figures, walks
from .bandwidth import draw_bandwidths, failures, rate_ratios
from .designs import H0, calibrations, failure_probability, modulus, sizes
from .ratios import EVENT, FAILURE, SOURCE, RatioSample

Plan = Sequence[tuple[Design, Sequence[float]]]  # each design, with its values of s
CONTROL_N, CONTROL_PATHS = 10, 60_000
CHAINS, CHAIN_LENGTH = 4, 10_000  # for the effective sample size
FORMULA = Formula(
    latex=EVENT,
    caption="Here w(h) = hˢ, h₀ = 1/2 and σ = b = 1. Ω₀ is the event that H_w exists.",
)


@dataclass(frozen=True)
class Mixing:
    """The designs of one kind of mixing. `solvable` has a known probability of failure."""

    kind: str
    plan: Plan
    solvable: Design


def geometric(context: Context) -> Sequence[Verdict]:
    sticky = [[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]]
    plan = [
        (gaussian_ar1(0.5), (1.0, 0.5)),
        (independent(1.0), (1.0, 0.5)),
        (markov_chain([-2 / 3, 0, 2 / 3], sticky, 1 / 3), (1.0, 0.75)),
        (gaussian_ar1(0.9), (1.0,)),
    ]
    mixing = Mixing("geometric", plan[: context.by_effort(2, 4, 4)], independent(1.0))
    return decide_designs(context, mixing, walks.exhibits(context))


def arithmetic(context: Context) -> Sequence[Verdict]:
    plan = [  # each has κ < 2s/(τ + 1)
        (renewal(0.5), (1.0, 0.5)),
        (renewal(0.4, 1.0), (1.0, 0.5)),
        (renewal(0.8), (1.0,)),
    ]
    mixing = Mixing("arithmetic", plan[: context.by_effort(2, 3, 3)], renewal(0.5))
    return decide_designs(context, mixing)


def decide_designs(
    context: Context, mixing: Mixing, more: Sequence[Exhibit] = ()
) -> Sequence[Verdict]:
    name, paths = f"proposition1-{mixing.kind}", sizes(context)
    # Besides the settings, each design has a calibration, and there is a control.
    tests = len(paths) * sum(len(s) for _, s in mixing.plan) + len(mixing.plan) + 1
    budgets = iter(context.error_budget.split(tests))
    runs: list[RatioSample] = []
    cases: list[BoundCase] = []
    inside = {}
    for design, smoothness in mixing.plan:
        moduli = [modulus(design, s) for s in smoothness]
        cases += calibrations(context, name, design, next(budgets))
        for n, count in paths.items():
            key = (name, design.name, n)
            drawn = draw_bandwidths(context.executor, key, design.process, moduli, n, count)
            for rates, row in zip(moduli, drawn, strict=True):
                runs.append(run := RatioSample(design.name, rates, design.beta, n, row))
                cases += [*run.cases(next(budgets)), *_computed(design, run)]
        rng = context.executor.rng(name, "effective size", design.name)
        inside[design.name] = abs(design.process.paths(rng, CHAINS, CHAIN_LENGTH, ["X"])["X"]) <= H0
    failed = sum(failures(run.ratios) for run in runs)
    largest = [run for run in runs if run.n == max(paths)]
    unresolved = sum(x.stand_in and x.labels.parameters["event"] == FAILURE for x in cases)
    subject = Subject(
        name,
        f"Proposition 1, {mixing.kind} mixing",
        f"For a stationary design that is {mixing.kind}ally β-mixing, the probability that H_w "
        "does not exist, or that w(H_w)/w(h_w) is outside [1/4, 4], is under a bound for finite n. "
        "The paper names no constants, so the bound is ours, by a sharper form of its argument. "
        "Where it is smaller than the draws can resolve, their resolution stands in.",
        SOURCE,
    )
    return bound_verdicts(
        subject,
        cases,
        [_control(context, name, mixing.solvable, next(budgets))],
        f"It held for {len(mixing.plan)} designs, with n from {min(paths):,} to {max(paths):,}. At "
        f"the largest n no median of w(H_w)/w(h_w) is further than "
        f"{max(abs(np.median(run.ratios) - 1) for run in largest):.1%} from 1, where the paper "
        f"allows a factor 4. The ratio left that range, or did not exist, in "
        f"{failed:,} of {sum(len(run.ratios) for run in runs):,} trials. Of {len(runs)} settings, "
        f"the bound is vacuous in {sum(run.bound >= 1 for run in runs) or 'none'}, and too small "
        f"for the draws to test in {unresolved}.",
        exhibits=(FORMULA, *figures.exhibits(runs, inside), *more),
        draws={f"ratio_n{run.n}": run.ratios[:4_000] for run in figures.first_curve(runs)},
    )


def _computed(design: Design, run: RatioSample) -> Iterator[BoundCase]:
    if not design.beta(1) and run.bound > 0:
        exact = failure_probability(design, run.rates, run.n)
        labels = Case(parameters={**run.parameters, "event": FAILURE}, note="a binomial sum")
        decision = Decision.computed(exact, exact * 1e-9, run.bound)
        yield BoundCase(labels, run.bound, decision, is_probability=True)


def _control(context: Context, name: str, design: Design, budget: ErrorBudget) -> BoundCase:
    rates = modulus(design, 0.5)
    key = (name, "control")
    (drawn,) = draw_bandwidths(
        context.executor, key, design.process, [rates], CONTROL_N, CONTROL_PATHS
    )
    limit = control_limit(failure_probability(design, rates, CONTROL_N))
    hits = failures(rate_ratios(drawn, rates, CONTROL_N))
    labels = Case(parameters={"design": design.name, "s": rates.s, "n": CONTROL_N})
    decision = decide_count(hits, CONTROL_PATHS, limit, budget)
    return BoundCase(labels, limit, decision, is_probability=True)
