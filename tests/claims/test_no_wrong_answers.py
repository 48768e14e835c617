"""Claims that invite a false verdict, an untrue reason or a crash."""

import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from flint import ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import martingauge as mg
from martingauge.checks.claims.evaluators import Evaluators
from martingauge.sim.martingale import Martingale
from martingauge.sim.steps import StepModel
from martingauge.theory.laws import law

pytestmark = pytest.mark.usefixtures("no_certificates")
HELD = ("proved", "supported")
#: The verdicts that are right for the files in each folder of `faults`.
RIGHT = {
    "proved": {"proved"},
    "holds": set(HELD),
    "refuted": {"refuted"},
    "not-supported": {"refuted", "inconclusive"},
    "undefined": {"inconclusive"},
}
FAULTS = sorted(Path(__file__).with_name("faults").glob("*/*.toml"))
COSTLY = {"cancellation", "range-not-reached"}


@pytest.mark.parametrize(
    "path",
    [pytest.param(p, id=p.stem, marks=[pytest.mark.slow] * (p.stem in COSTLY)) for p in FAULTS],
)
def test_a_file_gets_its_folders_verdict_in_silence_and_its_witness_repeats(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        found = mg.check(path)
    assert found.status in RIGHT[path.parent.name]
    if found.witness is not None:
        assert mg.check(mg.Claim.loads(found.witness.claim_file)).status == "refuted"


@pytest.mark.parametrize(
    ("claim", "given"),
    [
        ("0*oo == 0", {}),
        ("oo/oo == 1", {}),
        ("1**oo == 1", {}),
        ("sin(oo) <= 1", {}),
        ("x + oo - oo == x", {"x": "[0, 1]"}),
        ("x*oo >= 0", {"x": "[0, 1]"}),
        ("E(M*oo) <= 1", {"noise": "rademacher", "n": 2}),
        ("E((1/M)**0) <= 1", {"noise": "rademacher", "n": 2, "x": "[0, 1]"}),
    ],
)
def test_arithmetic_with_no_value_is_an_input_error(verdict, claim, given):
    with pytest.raises(mg.InputError, match="undefined"):
        verdict(claim, **given)


def status(verdict, claim, noise, **given):
    try:
        found = verdict(claim, noise, **given)
    except mg.InputError as error:
        assert "undefined" in str(error)
        return "undefined"
    return "undefined" if "is undefined (as" in found.headline else found.status


#: Each is 0 on some paths of a short walk. {m} stands for a sum, and {q} for a sum of squares.
VANISHING = ["{q} - ({m})**2/n", "{m} - 1", "({m})**2 - {q}", "abs({m}) - n", "{m}"]
PARTIAL = ["1/({})", "log(abs({}))", "({})**-2", "sqrt({})", "abs({})**-0.5", "xlogy(2, {})"]
WRAPPED = ["{}", "min({}, 5)", "0*{}", "max(-2, min({}, 2))", "tanh({})", "({})**0", "abs({})"]


@settings(max_examples=150)
@given(
    parts=st.tuples(*map(st.sampled_from, (VANISHING, PARTIAL, WRAPPED))),
    term=st.sampled_from(["E({})", "P({} >= 0)", "P({} <= 1)"]),
    relation=st.sampled_from(["<=", ">="]),
    bound=st.sampled_from([0.05, 0.3, 0.7, 1, 5]),
    noise=st.sampled_from(["rademacher", "discrete([-1, 0, 2], [0.5, 0.25, 0.25])"]),
    factor=st.sampled_from(["sqrt(2)", "1/sqrt(3)", "pi", "log(2)"]),
    n=st.integers(1, 4),
    stop=st.sampled_from([None, "any"]),
)
def test_an_irrational_scale_never_contradicts_the_scale_one(
    parts, term, relation, bound, noise, factor, n, stop
):
    def decided(scale):
        value = parts[0].format(m=f"M/({scale})", q=f"Q/({scale})**2")
        claim = f"{term.format(parts[2].format(parts[1].format(value)))} {relation} {bound}"
        return status(check, claim, noise, scale=scale, stop=stop)

    def check(claim, noise, **fields):
        return mg.check(mg.Claim(claim, noise=noise, params={"n": n}, **fields), effort="quick")

    pair = {decided("1"), decided(factor)}
    assert not ("refuted" in pair and pair & set(HELD))
    assert not ("undefined" in pair and pair & {"refuted", *HELD})


def test_a_mean_must_be_defined_far_out_but_not_at_a_point(verdict):
    assert verdict("E(min(1/M**2, 5)) <= 1", "normal", n=1).status == "refuted"
    assert verdict("E(sqrt(M**2 - M + 1)) <= 1", "normal", n=1).status == "refuted"
    assert verdict("E(min(sqrt(M + 50), 1)) <= 0.5", "normal", n=1).status == "inconclusive"


def drifting():
    import pymc as pm

    def step(values):
        return {"X": values["X"] + pm.Normal("e", values["mu"])}

    return StepModel(start={"X": 0.0}, step=step, params={"mu": 0})


def test_a_claims_parameters_reach_a_step_model(verdict):
    claim, process = "P(X >= 20) <= 0.01", drifting()
    found = verdict(claim, process=process, n=20, mu=1)
    assert found.status == "refuted" and abs(found.left - 0.5) < found.witness.left_error
    assert verdict(claim, process=process, n=20, a=0.5, let={"μ": "2*a"}).status == "refuted"
    assert verdict(claim, process=process, n=20, mu="[0, 0.3]").status == "supported"
    found = verdict(claim, process=process, n=20, mu="[0, 0.7]")
    truth = stats.norm.sf(math.sqrt(20) * (1 - found.witness.parameters["mu"]))
    assert truth > 0.01 and abs(found.left - truth) < found.witness.left_error


def test_a_claims_parameters_reach_a_martingale(verdict):
    process = Martingale(law("normal(sd)"), params={"sd": 1})
    assert (
        verdict("P(M >= 5) <= 0.1", process=process, n=1, sd=[1, 10]).witness.parameters["sd"] == 10
    )


@pytest.mark.parametrize(
    ("claim", "noise", "given"),
    [
        ("P(Mmax >= 0) <= 0.7", "normal", {"n": 2}),
        ("P(Mmax > x) <= 0.9", "laplace", {"n": 5, "x": -0.01}),
        ("P(Mmax < 0) >= 0.6", "uniform(1)", {"n": 50}),
        ("P(Mmax < 0) >= 0.2", "normal", {"n": 3}),
    ],
)
def test_a_peak_includes_time_zero(verdict, claim, noise, given):
    assert verdict(claim, noise, **given).status == "refuted"


@pytest.mark.parametrize(
    ("claim", "noise", "given", "reason"),
    [
        ("P(M >= 1e7) <= 0.1", "rademacher", {"n": "1..oo"}, "never happened"),
        (
            "P(M > x) >= 0.1",
            "rademacher",
            {"n": 3, "x": "[0, 9]", "where": "x < 1 or x*exp(x) == 700"},
            "where x*exp(x) == 700",
        ),
        ("P(M >= 5000) <= 0.01", "rademacher", {"n": "1..100000000"}, "still climbing"),
        ("E(abs(M)) - 5000 <= 0", "rademacher", {"n": "1..oo"}, "still climbing"),
        ("P(M >= 1)*log(1/d) <= 100", "rademacher", {"n": 1, "d": "(0, 1]"}, "as d goes to 0"),
        ("P(M >= 40) <= 0", "normal", {"n": 1}, "cannot part"),
        ("P(M >= 400) <= 0", "normal", {"n": 5, "stop": "any"}, "Cannot tell"),
        ("P(M >= 0) <= 0.1", "poisson(1e300)", {"n": 5}, "no method reaches"),
    ],
)
def test_a_false_claim_whose_range_was_not_reached(verdict, claim, noise, given, reason):
    found = verdict(claim, noise, **given)
    assert found.status == "inconclusive" and reason in found.headline


@pytest.mark.slow
def test_a_heavy_tail_breaks_an_exponential_bound_far_out(verdict):
    found = verdict("P(M >= 100*log(1/delta)) <= delta", "student(3)", n=10, delta="(0, 0.5]")
    assert found.status == "refuted"


def test_a_where_may_end_an_endless_range(verdict):
    found = verdict("P(M >= 30) <= 0.1", "rademacher", n="1..oo", where="n <= 20")
    assert found.status == "supported"


def identity(x):
    return x


@pytest.mark.parametrize(
    ("claim", "given", "reason"),
    [
        ("cos(x) > -1", {"x": "[0, 4]"}, "sides meet near x ≈ 3.14"),
        ("sin(f(x)) < 1", {"x": "[0, 2]", "functions": {"f": identity}}, "sides meet"),
        ("x <= 2", {"x": "[0, 9]", "where": "(x*x - 8)**2*(x - 1) <= 0"}, "so little room"),
        (
            "min(1/(f(x)*x - 2)**2, 1) <= 2",
            {"x": [1, "sqrt(2)"], "functions": {"f": identity}},
            "cannot show that a side has a value",
        ),
        ("(x*x - 2)**2 > 0", {"x": "[1, 4]"}, "sides meet near x ≈ 1.41"),
        ("sqrt(abs(cos(x))) + 1 > 1", {"x": "[0, 2]"}, "sides meet near x ≈ 1.57"),
        ("1000 - log(log(x)) >= 0", {"x": "[3, oo)"}, "shrinking as x goes to oo"),
        ("log(log(1/x)) <= 1000", {"x": "(0, 0.1]"}, "shrinking as x goes to 0"),
        ("log(log(min(x, y))) <= 1000", {"x": "[3, oo)", "y": "[3, oo)"}, "oo and y goes to oo"),
        ("max(log(log(x)), 10) <= 1000", {"x": "3..oo"}, "nothing bounds the gap"),
        ("log(f(x)) <= 100", {"x": "[3, oo)", "functions": {"f": math.log}}, "shrinking"),
        (
            "f(x) <= 2",
            {"x": "[0, 9]", "where": "not (x >= 1 and f(x) != 5)", "functions": {"f": identity}},
            "too few points were tried",
        ),
    ],
)
def test_a_false_real_inequality_that_holds_at_every_point_tried(verdict, claim, given, reason):
    found = verdict(claim, **given)
    assert found.status == "inconclusive" and reason in found.headline


def test_a_violation_beyond_every_number_that_can_be_typed(verdict):
    found = verdict("log(x)**2 >= x**0.0001 - 2", x="[1, oo)")
    assert found.status == "refuted"
    assert mg.check(mg.Claim.loads(found.witness.claim_file), effort="quick").status == "refuted"


def test_a_gap_that_settles_and_an_empty_alternative_are_no_doubt(verdict):
    functions = {"f": identity}
    assert verdict("1 - 1/f(x) <= 2", x="[3, oo)", functions=functions).status == "supported"
    assert verdict("sin(f(x)) <= 2", x="[0, oo)", functions=functions).status == "supported"
    found = verdict("f(x) <= 2", x="[0, 9]", where="x < 1 or x > 15", functions=functions)
    assert found.status == "supported"


@pytest.mark.parametrize(
    ("claim", "noise", "params", "name"),
    [
        ("P(M >= 1) <= 0.3", "bernoulli(p)", {"n": 5, "p": "(0, 1)"}, "p"),
        ("(c - 3)**2 >= 1", None, {"c": "[0, 10]"}, "c"),
        ("(c - 5)**2 <= 1", None, {"c": "[0, 100]"}, "c"),
    ],
)
def test_the_sharpest_value_of_a_claim_that_is_not_monotone(claim, noise, params, name):
    found = mg.sharpest(mg.Claim(claim, noise=noise, params=params), name, effort="quick")
    assert not found.monotone and f"not monotone in {name}" in found.headline
    assert (found.verdict.status, found.beyond.status) == ("proved", "refuted")


def test_the_sharpest_value_within_a_range():
    claim = mg.Claim("exp(x) <= 1 + x + c*x**2", params={"c": "[0, 5]", "x": "[-1, 1]"})
    found = mg.sharpest(claim, "c", effort="quick")
    assert found.monotone and found.low <= math.e - 2 <= found.high


@pytest.mark.parametrize("x", [1e-13, 1e-10, 1e-7, 1e-5])
def test_the_search_sees_a_formula_that_cancels_at_its_true_value(x):
    statement = mg.Claim("(exp(x) - 1 - x)/x**2 <= 1", params={"x": "(0, 1)"}).statement
    found = Evaluators(statement)(statement.left, {"x": np.array([x, 1.0])})
    assert found == pytest.approx([1 / 2 + x / 6, math.e - 2], rel=2e-6)


@pytest.mark.parametrize(("bound", "status"), [(0.6, "supported"), (0.4, "refuted")])
def test_an_overflow_is_settled_in_balls(verdict, bound, status):
    found = verdict(f"P(exp(1000*M)/exp(999*M) > x) <= {bound}", "rademacher", n=3, x="[1, 2]")
    assert (found.status, found.left) == (status, 0.5) and "undefined" not in found.headline


def test_a_failure_far_below_floats_is_stated(verdict):
    found = verdict("P(M >= 2) <= 0.25*tanh(1000)", "rademacher", n=2)
    assert found.status == "refuted" and "left one is larger by 1.288e-869" in found.headline
    assert verdict("P(M >= n) <= 0", "rademacher", n=2000).status == "refuted"
    assert verdict("sqrt(2)**2 < 2").status == "refuted"


@pytest.mark.parametrize(
    "noise",
    ["uniform(1e-320)", "laplace(1e400)", "bounded(-1e-320, 1e-320)", "moment(2, 1e-320, 2)"],
)
def test_a_law_of_any_size(verdict, noise):
    assert verdict("P(M >= 0) <= 0.4", noise, n=1).status == "refuted"


@pytest.mark.parametrize("noise", ["normal(1e400)", "normal(1e-100)", "erlang(1e200)"])
def test_a_law_that_floats_cannot_hold_is_not_drawn(verdict, noise):
    assert verdict("P(Mmax - M > 0) <= 0.1", noise, n=3, stop="any").status == "inconclusive"


def test_threads_do_not_share_a_precision():
    """Each check waits for the other in the middle of its work, and disturbs Arb's context."""
    meeting, before = threading.Barrier(2, timeout=60), (ctx.prec, ctx.cap)

    def claim(formula, wait):
        calls = []

        def f(m):
            calls.append(m)
            if wait and len(calls) <= 20:
                meeting.wait()
            return m

        return mg.Claim(formula, noise="rademacher", params={"n": 3}, functions={"f": f})

    formulas = ["E(exp(f(M))) <= cosh(1)**3 - 1e-30", "E(exp(f(M)/3)) <= cosh(1/3)**3 - 1e-40"]
    alone = [mg.check(claim(formula, False)) for formula in formulas]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda formula: mg.check(claim(formula, True)), formulas))
    assert [found.status for found in alone] == ["refuted", "refuted"]
    assert together == alone and (ctx.prec, ctx.cap) == before


@pytest.mark.parametrize(
    "claim", ["E(min(Mabs + 1, 1/3)) >= 1/3", "E(max(-Mabs, 0.1) + 0.2) <= 0.3"]
)
def test_the_rounding_of_draws_refutes_nothing(verdict, claim):
    assert verdict(claim, "uniform(1)", n=3).status != "refuted"


@pytest.mark.parametrize("claim", ["P(M > 5) > 0", "E(max(M - 5, 0)) > 0"])
def test_a_strict_claim_is_not_supported_by_equal_sides(verdict, claim):
    assert verdict(claim, "uniform(1)", n=3).status not in HELD


@pytest.mark.parametrize("claim", ["P(M > x) > 0", "P(M < x) < 1", "E(max(M - x, 0)) > 0"])
def test_a_strict_claim_is_not_supported_over_a_range_in_which_its_sides_meet(verdict, claim):
    """M is at most 3."""
    assert verdict(claim, "uniform(1)", n=3, x="[0, 6]").status not in HELD
    assert verdict(claim, "uniform(1)", n=3, x="(0, 6]").status not in HELD
    assert verdict(claim, "uniform(1)", n=3, x="[0, 1]").status in HELD


@pytest.mark.parametrize("noise", ["rademacher", "normal"])
def test_a_claim_that_fails_only_between_the_extreme_stopping_times(verdict, noise):
    """The left side is 3 if T is 1 or 3, and 4 if it is 2."""
    assert verdict("E(T)*(4 - E(T)) <= 3.5", noise, stop="any", n=3).status not in HELD
    assert verdict("E(T)*(4 - E(T)) <= 4.5", noise, stop="any", n=3).status in HELD
