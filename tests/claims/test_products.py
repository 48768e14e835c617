"""Functions of several terms under every stopping time, against a list of all stopping times."""

from fractions import Fraction
from itertools import product

import pytest

import martingauge as mg

pytestmark = pytest.mark.usefixtures("no_certificates")
P = Fraction(1, 3)


def attained(integrands, n, M=Fraction(0), Q=Fraction(0), T=0):
    """The vectors of means over all stopping times from 1 to n."""
    found = {tuple(Fraction(x) for x in integrands(M, Q, T))} if T else set()
    if n > T:
        down, up = (attained(integrands, n, M + z, Q + z * z, T + 1) for z in (-P, 1 - P))
        pairs = product(down, up)
        found |= {tuple((1 - P) * x + P * y for x, y in zip(*pair, strict=True)) for pair in pairs}
    return found


def verdict(claim, n):
    return mg.check(mg.Claim(claim, noise="bernoulli(1/3)", stop="any", params={"n": n}))


@pytest.mark.parametrize("n", [2, 4])
@pytest.mark.parametrize(
    ("side", "integrands", "function"),
    [
        ("P(M**2 >= Q)*E(M**2)", lambda M, Q, _: (M * M >= Q, M * M), lambda a, b: a * b),
        ("P(M > 0)*(1 - P(M > 0))", lambda M, *_: (M > 0,), lambda a: a * (1 - a)),
        (
            "min(E(T), 5 - E(T))*P(M < 0) + E(Q)/9",
            lambda M, Q, T: (T, M < 0, Q),
            lambda a, b, c: min(a, 5 - a) * b + c / 9,
        ),
    ],
)
def test_the_worst_stopping_time_is_found_in_a_small_tree(side, integrands, function, n):
    worst = max(function(*terms) for terms in attained(integrands, n))
    assert verdict(f"{side} <= {worst} - 1/100000", n).status == "refuted"
    assert verdict(f"{side} <= {worst}", n).status == "supported"


@pytest.mark.parametrize("n", [9, 60])
def test_a_stopping_time_between_the_extreme_ones_is_found_in_a_large_tree(n):
    """E(M²) = 2E(T)/9, so the left side is largest where E(T) is 4, and is then 32/9."""
    side = "E(M**2)*(8 - E(T))"
    assert verdict(f"{side} <= 32/9 - 1/1000", n).status == "refuted"
    assert verdict(f"{side} <= 32/9 + 1/1000", n).status == "supported"
