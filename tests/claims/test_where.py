"""The curves and points that an equality in `where` leaves."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import martingauge as mg
from martingauge.theory.language import exact as ex
from martingauge.theory.language import parse
from martingauge.theory.language.equations import solutions

pytestmark = pytest.mark.usefixtures("no_certificates")
SQUARE = {"x": "[0, 1]", "y": "[0, 1]"}
WIDE = {"x": "[-3, 3]", "y": "[-3, 3]"}


@pytest.mark.parametrize(
    ("side", "where", "params", "largest"),
    [
        ("x + y", "x**2 + y**2 == 1", SQUARE, math.sqrt(2)),
        pytest.param("x - y", "x**2 + x*y + y**2 == 1", WIDE, 2, marks=pytest.mark.slow),
        ("x*y", "exp(x) + exp(y) == 4", SQUARE, math.log(2) ** 2),
        ("x*y*z", "x + y + z == 1", SQUARE | {"z": "[0, 1]"}, 1 / 27),
        ("x*y + z", "x + y == 1 and z == x/3", SQUARE | {"z": "[0, 1]"}, 4 / 9),
        ("y + sin(x)/9", "(x - 1/7)*y == 0", SQUARE, 1 + math.sin(1 / 7) / 9),
    ],
)
def test_the_largest_value_on_a_curve_is_found(side, where, params, largest):
    def verdict(factor):
        return mg.check(
            mg.Claim(f"{side} <= {factor * largest}", where=where, params=params), effort="quick"
        )

    assert verdict(0.999).status == "refuted"
    assert verdict(1.01).status in ("supported", "proved")


@pytest.mark.slow
def test_a_witness_at_an_irrational_point_is_refuted_again(tmp_path):
    claim = mg.Claim("x + y <= 2.44", where="x**2 + y**2 == 3", params=WIDE)
    (path := tmp_path / "witness.toml").write_text(
        mg.check(claim, effort="quick").witness.claim_file
    )
    assert mg.check(mg.Claim.load(path)).status == "refuted"


@pytest.mark.parametrize(
    ("where", "largest"),
    [("x == n or x > 3*sqrt(n)", 0.5 * math.exp(0.5)), ("x**2 == n - 1", 0.5 * math.exp(1 / 3))],
)
def test_a_probability_is_searched_on_each_alternative(where, largest):
    def verdict(factor):
        claim = f"P(M >= x) <= {factor * largest}*exp(-x**2/(2*n))"
        params = {"n": "1..20", "x": "(0, 20]"}
        return mg.check(mg.Claim(claim, noise="rademacher", where=where, params=params))

    assert verdict(0.5).status == "refuted"
    assert verdict(1.01).status == "supported"


@pytest.mark.parametrize(
    "where", ["x*exp(x) + y*exp(y) == exp(1)*(x + y > 0)", "x < 0.1 or sin(x) == cos(y)"]
)
@pytest.mark.slow
def test_an_equality_that_is_not_solved_leaves_the_claim_open(where):
    verdict = mg.check(mg.Claim("x + y <= 1.15", where=where, params=SQUARE), effort="quick")
    assert verdict.status == "inconclusive"


SIDES = ["x*y", "x/y", "y/x", "abs(y - x)", "(y - x)**2", "(x*y)**3", "max(x, y)", "min(2*y, x)"]
SIDES += ["x*y**2 + y", "(y + x)/(y - 1)", "-(x - y)*y", "sqrt(y**2)"]
SMALL = st.integers(-4, 4).map(lambda k: ex.rational(Fraction(k, 2)))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(SIDES), SMALL, SMALL, SMALL)
def test_the_solutions_hold_just_the_points_of_the_equation(side, x, y, other):
    def value(node):
        return ex.EXACT.evaluate(node, point)

    for at in (y, other):  # the right side is the left one's value there
        point = {"x": x, "y": at}
        if (c := value(parse(side))) is ex.UNDEFINED:
            continue
        point = {"x": x, "y": y, "c": c}
        found = (
            (each.value is None or value(each.value) == y)
            and all(ex.surely(value(condition)) for condition in each.conditions)
            for each in solutions(parse(side), parse("c"), "y")
        )
        assert any(found) == (value(parse(side)) == c)


@pytest.mark.parametrize(
    ("where", "x"),
    [
        ("x**2 + y**2 == 2 and x == y", 1),
        ("x**2 + y**2 == 3 and x == y", math.sqrt(1.5)),
        ("x**2 + y**2 == 5 and y - x == 1", 1),
    ],
)
def test_two_equalities_leave_a_point(verdict, where, x):
    given = {"where": where, "x": "[0, 3]", "y": "[0, 3]"}
    assert verdict(f"x <= {0.99 * x}", **given).left == pytest.approx(x)
    assert verdict(f"x <= {0.99 * x}", **given).status == "refuted"
    assert verdict(f"x <= {1.01 * x}", **given).status in ("supported", "proved")


@pytest.mark.parametrize(
    ("where", "cause"),
    [("cos(x) == x", "could not be solved"), ("abs(x - 0.7391) < 1e-12", "there may be none")],
)
def test_a_domain_whose_points_are_missed_is_no_input_error(verdict, where, cause):
    for found in (
        verdict("x <= 0.5", where=where, x="[0, 3]"),
        verdict("P(M > x) <= 0.1", "rademacher", where=where, x="[0, 3]", n=3),
    ):
        assert found.status == "inconclusive" and cause in found.headline


@pytest.mark.parametrize(
    ("where", "x"),
    [("cos(x) == x + 2", "[0, 3]"), ("x > 4", "[0, 3]"), ("x == 4", "[0, 3]"), ("x == 2", [1, 3])],
)
def test_a_domain_that_is_shown_empty_is_refused(verdict, where, x):
    with pytest.raises(mg.InputError, match="no values of the parameters satisfy"):
        verdict("x <= 0.5", where=where, x=x)
