import pytest

from martingauge.checks.verdict import Case, Verdict, Witness
from martingauge.reports import wording


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-0.0, "0"),
        (-0.012346, "−0.01235"),
        (1898.0, "1898"),
        (9999.7, "10,000"),
        (123456.7, "123,457"),
        (1e-8, "10⁻⁸"),
        (-1e-8, "−1×10⁻⁸"),
        (9.094947e-13, "9.095×10⁻¹³"),
    ],
)
def test_numbers(value, text):
    assert wording.number(value) == text


@pytest.mark.parametrize(
    ("status", "tightness", "text"),
    [
        ("supported", 0.05, "20× slack"),
        ("supported", 1 / 2500, "2500× slack"),
        ("supported", 2e-8, "over 10⁷× slack"),
        ("supported", 0.9, "10% slack"),
        ("proved", 1.0, "tight"),
        ("refuted", 1.03, "exceeded by 3%"),
        ("refuted", 1.999, "exceeded by 100%"),
        ("refuted", 9.09, "exceeded 9.09×"),
        ("refuted", 250.0, "exceeded 250×"),
        ("inconclusive", 0.05, ""),
        ("supported", None, ""),
    ],
)
def test_slack(status, tightness, text):
    witness = Witness() if status == "refuted" else None
    shared = {"id": "", "title": "", "headline": "", "method": "exact"}
    assert (
        wording.slack(Verdict(status=status, tightness=tightness, witness=witness, **shared))
        == text
    )


def test_two_sides_that_differ_are_never_printed_alike():
    for gap in (1e-3, 1e-7, 1e-15):
        left, right = wording.sides(Case(left=1 + gap, right=1))
        assert float(left) > float(right)
    assert wording.sides(Case(left=0.25, right=0.25, left_error=0.00123)) == (
        "0.25 ± 0.0012",
        "0.25",
    )


def test_of_many_cases_the_closest_to_violation_are_shown():
    cases = [Case(parameters={"n": n}, tightness=(n % 7) / 7) for n in range(700)]
    table = wording.case_table(cases)
    assert table.columns == ("n", "Tightness")
    assert [n for n, _ in table.rows] == list(range(6, 700, 7))
