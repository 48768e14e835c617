"""The lattice's values and errors, against closed forms and Fourier inversion."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import martingauge as mg
from martingauge.checks.claims.backends.lattice.few_steps import FewStepsGrid
from martingauge.checks.claims.backends.lattice.fixed_scale import FixedScaleGrid
from martingauge.checks.claims.engine import normal_form
from martingauge.checks.claims.falsify import formulations
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.task import Task
from martingauge.checks.context import Context
from martingauge.sim.executor import Executor
from martingauge.theory.laws import law
from martingauge.theory.solvers.blocks import block, unseen_peak


def student_tail(n, x):
    """P(M >= x) for n draws of student(3), whose characteristic function is elementary."""

    def lost(t):
        return -math.expm1(n * (math.log1p(3**0.5 * t) - 3**0.5 * t)) / t if t else 0

    end = 40 / n**0.5
    inner = integrate.quad(lost, 0, end, weight="sin", wvar=x, limit=2000, epsabs=1e-13)[0]
    return 0.5 + (inner - special.sici(end * x)[0]) / math.pi


def poisson_passage(n, x):
    """By the law of the count, step by step."""
    masses, step, total = np.ones(1), stats.poisson.pmf(np.arange(20), 1), 0
    for t in range(1, n + 1):
        masses = np.convolve(masses, step)
        masses, total = masses[: x + t], total + masses[x + t :].sum()
    return total


def exponential_passage(n, x):
    """By the hitting time theorem, for the Poisson process whose gaps the draws are."""
    k = np.arange(1, n + 1)
    return ((x + 1) / (x + k) * stats.poisson.pmf(k - 1, x + k)).sum()


def two_free_steps(z):
    """The largest P(M >= z·√V) in two normal steps. From y > 0, the best is √(z² - y²) away."""
    second = integrate.quad(lambda y: stats.norm.pdf(y) * stats.norm.sf((z**2 - y**2) ** 0.5), 0, z)
    return 1.5 * stats.norm.sf(z) + second[0]


#: A long walk crosses a level twice as often as it ends beyond the level plus its overshoot.
CROSSINGS = {
    "normal": 2 * stats.norm.sf(4.6005826),
    "laplace": 2 * stats.norm.sf(6501 / 2e6**0.5),
}
CASES = [
    ("M >= 8", "normal", 3, None, stats.norm.sf(8 / 3**0.5)),
    ("M >= 2.95", "uniform", 3, None, 0.025**3 / 6),
    ("M >= 300", "exponential", 4000, None, stats.gamma(4000).sf(4300)),
    ("M >= 120", "student(3)", 2, None, student_tail(2, 120)),
    ("M >= 1000", "student(3)", 5000, None, student_tail(5000, 1000)),
    ("M >= 4600", "normal", 10**6, "any", CROSSINGS["normal"]),
    ("M >= 6500", "laplace", 10**6, "any", CROSSINGS["laplace"]),
    ("M >= 300", "exponential", 4000, "any", exponential_passage(4000, 300)),
    ("M >= 200", "poisson", 5000, "any", poisson_passage(5000, 200)),
    ("M >= 3*sqrt(T)", "rademacher", 20_000, "any", 0.0418057),  # by exact recursion
]


def estimates(kind, event, noise, n, stop, truth, scale="1"):
    stated = mg.Claim(
        f"P({event}) <= {truth}", noise=noise, scale=scale, stop=stop, params={"n": n}
    )
    _, (inequality,) = normal_form(stated.statement)
    task = next(formulations.main_policies(Task(inequality, inequality.statement.processes[0]), {}))
    backend = kind(task, Resources(Context(Executor()), "lattice"))
    return backend.estimate_at({"n": float(n)}), backend.refined({"n": float(n)})


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[1]}-{case[2]}")
def test_each_error_covers_the_truth(case):
    found = estimates(FixedScaleGrid, *case)
    assert all(abs(x.terms - case[-1]) <= x.errors for x in found)
    assert case[1] in ("uniform", "rademacher") or found[1].errors < 0.05 * case[-1]


def test_the_sizes_of_two_steps_are_optimised():
    truth = two_free_steps(2)
    found = estimates(FewStepsGrid, "V > 0 and M >= 2*sqrt(V)", "normal", 2, "any", truth, "any")
    assert all(abs(x.terms - truth) <= x.errors for x in found)
    assert found[1].errors < 0.04 * truth


def test_a_block_keeps_the_far_tail_of_a_skewed_law():
    z, masses = block(law("exponential"), 6, 601, 1e-40)
    theta = 0.5  # its weight lies eight standard deviations out
    log_mgf = 64 * (-theta - math.log(1 - theta))
    assert masses @ np.exp(theta * 8 * z) == pytest.approx(math.exp(log_mgf), rel=1e-4)


@pytest.mark.parametrize(("noise", "sd", "own"), [("normal", 1, 0.5826), ("laplace", 2**0.5, 1)])
def test_blocks_miss_the_difference_of_two_overshoots(noise, sd, own):
    assert unseen_peak(law(noise), 8) == pytest.approx(0.5826 * sd * 16 - own, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("event", "fields", "n", "truth"),
    [
        ("abs(M) >= 600", {"noise": "student(3)"}, 400, 2 * student_tail(400, 600)),
        ("M >= 6500", {"noise": "laplace", "stop": "any"}, 10**6, CROSSINGS["laplace"]),
        (
            "V > 0 and M >= 4*sqrt(V)",
            {"noise": "normal", "scale": "(0, oo)"},
            2,
            two_free_steps(4),
        ),
    ],
    ids=["one big jump", "a million steps", "free scales"],
)
def test_five_percent_decides_a_rare_event(event, fields, n, truth):
    for share, status in ((0.95, "refuted"), (1.05, "supported")):
        claim = mg.Claim(f"P({event}) <= {share * truth}", params={"n": n}, **fields)
        assert mg.check(claim).status == status
