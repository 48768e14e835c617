"""The oracle against closed forms, and against values that other recursions gave."""

import math
from collections import deque

import numpy as np
import oracle
import problems
import pytest
from pytest import approx
from scipy import optimize, stats

import martingauge as mg

SIGNS = oracle.Law("rademacher", np.array([-1, 1]), np.array([0.5, 0.5]))


def at_least(x, of=lambda M: M):
    return lambda M: 1.0 * (of(M) >= x - oracle.TIE)


def test_enumeration_agrees_with_the_reflection_principle_and_optional_stopping():
    reflected = stats.binom.sf(12, 20, 0.5) + stats.binom.sf(13, 20, 0.5)
    assert oracle.enumerated(SIGNS, 20, "Mmax", 6) == approx(reflected)
    assert oracle.enumerated(SIGNS, 20, "M", 6, stop="any") == approx(reflected)
    assert oracle.enumerated(SIGNS, 20, "M", 6, stop="M >= 6") == approx(reflected)
    assert oracle.enumerated(SIGNS, 20, "M**2", stop="any", sign=-1) == approx(1)
    assert oracle.enumerated(SIGNS, 9, "M**2 - W", scale="1 + (M < 0)", stop="any") == approx(0)
    assert oracle.enumerated(SIGNS, 9, "X**2", state={"X": (1, "X*(1 + zeta/2)")}) == approx(
        1.25**9
    )


def test_long_walks():
    law = oracle.Law("", np.array([-2, 1, 3]), np.array([0.4, 0.5, 0.1]))
    M, mass, _ = deque(oracle.walk(law, 3000), maxlen=1).pop()
    assert mass @ (np.abs(M) >= 213) == approx(0.0250883, rel=1e-5)
    steps = oracle.walk(SIGNS, 20_000, lambda M, t: 3 * math.sqrt(t) <= M)
    assert deque(steps, maxlen=1).pop()[2] == approx(0.0418057, rel=1e-5)


@pytest.mark.parametrize(
    ("law", "n", "x", "interval", "expected"),
    [
        (stats.norm(), 25, 20, (1, 1), stats.norm.sf(4)),
        (stats.expon(-1), 10, 12, (1, 1), stats.gamma.sf(22, 10)),
        (stats.uniform(-1, 2), 4, 3, (1, 1), 0.5**4 / 24),
        (stats.t(3), 1, 9, (1, 1), stats.t.sf(9, 3)),
        (stats.expon(-1), 1, 4, (-2, 1.5), math.exp(-1 - 4 / 1.5)),
        (stats.expon(-1), 1, 1.5, (-2, 0.25), 1 - math.exp(-0.25)),
    ],
)
def test_continuous_laws(law, n, x, interval, expected):
    found = oracle.continuous(law, n, at_least(x), x, 2, interval=interval)
    assert found == approx(expected, rel=0.002)


def test_scales_in_an_interval():
    law = oracle.Law("", np.array([-3, 1]), np.array([0.25, 0.75]))
    found = oracle.scaled(law, 40, at_least(20.25, np.abs), (0, 1), 1, anytime=True)
    assert found >= 0.120979
    assert oracle.scaled(SIGNS, 3, at_least(3), (0, 1), 1) == 1 / 8
    assert oracle.scaled(SIGNS, 3, at_least(3), (0, 1), 1, closed=False) == 0


@pytest.mark.parametrize(
    ("n", "x", "h", "ends", "tests", "expected"),
    [
        (6, 4.25, 1 / 40, (-1, 1), lambda z: [], 0.087047),
        (1, 3, 1 / 30, (-9, 9), lambda z: [z**2], 1 / 10),  # Cantelli's inequality is sharp.
        (1, 3, 1 / 10, (-1, 9), lambda z: [], 1 / 4),  # So is Markov's.
    ],
)
def test_classes(n, x, h, ends, tests, expected):
    assert oracle.over_class(n, at_least(x), h, ends, tests) == approx(expected, rel=1e-4)


def test_classes_reach_the_lower_limits_of_another_recursion():
    assert oracle.over_class(5, at_least(1.25), 1 / 40, (-1, 1), lambda z: [z**2 / 0.1]) >= 0.165463
    tests = oracle.subgaussian_tests(3)
    assert oracle.over_class(6, at_least(4.125), 1 / 8, (-6, 6), tests) >= 0.121274


def test_symmetric_and_iid_classes():
    found = oracle.over_class(1, at_least(3), 0.1, (-9, 9), lambda z: [z**2], symmetric=True)
    assert found == approx(1 / 18)
    assert oracle.two_atoms(-1, 2, 3, 6) == approx(1 / 27)


def test_the_simplex_method_agrees_with_highs():
    z = np.arange(-30, 31) / 6
    tests, gains = oracle.subgaussian_tests(2), np.random.default_rng(0).random(61) * z**2
    solved = optimize.linprog(-gains, tests(z), np.ones(len(tests(z))), [z**0, z], [1, 0])
    found = oracle.over_class(1, lambda M: np.interp(M, z, gains), 1 / 6, (-5, 5), tests)
    assert found == approx(-solved.fun, rel=1e-5)


@pytest.mark.parametrize("kind", problems.KINDS)
def test_each_kind_gives_a_claim_file(kind):
    problem = problems.draw(0, kind, 0)
    assert mg.Claim.loads(problem.file(0.95)).expect == "refuted"
