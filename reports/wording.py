"""Numbers, slack and counts in plain words, the same on the page and in the terminal."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from martingauge.checks.exhibits import Cell, Formula, Table
from martingauge.checks.verdict import Case, Verdict, Witness

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MAX_CASES = 100
MAX_VALUES = 40  # of one arm of a sample
STAR = "* The algebra is proved. Steps such as optional stopping are cited, not machine-checked."
LOW_POWER = "low power"
LOW_POWER_NOTE = (
    "The check could hardly have failed: no draw reached the event, or the bound is smaller than "
    "the draws can resolve."
)
SEARCHED_NOTE = (
    "The sides are those of the worst policy that a search found. Another may be worse still."
)
ERRATA_NOTE = (
    "The errata concern the preprint arXiv:1010.6209. The journal's version has not been compared."
)
NUMERIC_TEXT = re.compile(r"[-−–+±<>≤≥≈\d.,e×%()\[\] ⁻⁰¹²³⁴⁵⁶⁷⁸⁹]*")


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(SUPERSCRIPTS)


def number(value: float, digits: int = 4) -> str:
    """As a paper prints it: 0.0123, 12,500 or 1.2×10⁻⁸."""
    if 10**digits <= abs(value) + 0.5 < 1e7:
        return f"{value:,.0f}".replace("-", "−")
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent:
        power = power_of_ten(int(exponent))
        mantissa = power if mantissa == "1" else f"{mantissa}×{power}"
    return mantissa.replace("-", "−")


def resolving(value: float | None, spread: float) -> Cell:
    """A number, with more digits where the usual ones would hide a difference of `spread`."""
    if value is None or not 0 < 10 * spread < abs(value) < math.inf:
        return value
    return number(value, min(math.ceil(math.log10(abs(value) / spread)) + 3, 17))


def cell(value: Cell, digits: int = 4) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case int():
            return (f"{value:,}" if abs(value) >= 10_000 else str(value)).replace("-", "−")
        case float():
            # Just above 1, as in a bound 1 + c, the excess is what matters.
            return number(value, digits + (1 < value < 1.1) + (1 < value < 1.01))
    return value


def numeric_columns(table: Table) -> set[int]:
    """The columns that hold only numbers, which are set flush right."""
    wordy = {
        index
        for row in table.rows
        for index, value in enumerate(row)
        if isinstance(value, Formula) or not NUMERIC_TEXT.fullmatch(cell(value))
    }
    return set(range(len(table.columns))) - wordy


def sides(case: Case | Verdict) -> tuple[str, str]:
    """Both sides with their errors, and with as many digits as it takes to tell them apart."""
    digits = next(
        (count for count in range(4, 18) if cell(case.left, count) != cell(case.right, count)), 4
    )

    def side(value: float | None, error: float | None) -> str:
        margin = f" ± {number(error, 2)}" if error and value is not None else ""
        return cell(value, digits) + margin

    errors = (case.left_error, case.right_error) if isinstance(case, Case) else (None, None)
    return side(case.left, errors[0]), side(case.right, errors[1])


def worst_case(verdict: Verdict) -> str:
    """The limits of the worst case, rounded outwards, or its value if they agree."""
    low, high = verdict.worst_lower, verdict.worst_upper
    if low is not None and high is not None and number(low, 5) == number(high, 5):
        return number(low, 5)
    limits = (("least", low, ROUND_FLOOR), ("most", high, ROUND_CEILING))
    return ", and ".join(
        f"at {word} {number(float(Context(5, rounding).create_decimal(f'{value:.15g}')), 15)}"
        for word, value, rounding in limits
        if value is not None
    )


def setting(case: Case) -> str:
    return ", ".join(f"{name} = {cell(value, 12)}" for name, value in case.parameters.items())


def policy(case: Case) -> list[tuple[str, str]]:
    """A case's law and rules, under the headings that its claim's author knows."""
    headings = ("Draws", "Choices") if case.of_table else ("Noise", "Scale")
    return list(zip((*headings, "Stop"), (case.law, case.scale, case.stop), strict=True))


def _values(value: object) -> str:
    """A number, or lists of them that are cut short."""
    if not isinstance(value, list | tuple):
        return number(value, 6) if isinstance(value, float) else str(value)
    rest = [f"… {len(value) - MAX_VALUES:,} more"] if len(value) > MAX_VALUES else []
    return f"[{', '.join([*map(_values, value[:MAX_VALUES]), *rest])}]"


def failing_call(case: Case) -> list[tuple[str, str]]:
    """A sample on which a user's interval or test fails, and what that returned."""
    if not isinstance(case, Witness) or case.sample is None:
        return []
    return [("Failing sample", _values(case.sample)), ("Returned", _values(case.returned))]


def witness(case: Case) -> str:
    """A counterexample in one line: its parameters, law and rules, and both sides."""
    named = [f"{name.lower()}: {rule}" for name, rule in policy(case) if rule]
    left, right = sides(case)
    compared = "" if None in (case.left, case.right) else f"left side {left} against {right}"
    call = (f"{name.lower()}: {value}" for name, value in failing_call(case))
    found = "; ".join(filter(None, [setting(case), *named, compared, *call]))
    is_sentence = not case.note or case.note.endswith(".")
    note = f". {case.note}" if is_sentence else f" ({case.note})."
    return f"Counterexample: {found}{note}".strip() if found else case.note


def slack(verdict: Verdict) -> str:
    """How far the bound is from what was reached, in the case closest to violation.

    A policy that was only searched for leaves at most so much slack.
    """
    tightness, limit = verdict.tightness, "at most " if verdict.searched else ""
    if verdict.vacuous:
        return "vacuous"
    if tightness is None or tightness <= 0 or verdict.status == "inconclusive":
        return ""
    if verdict.status == "refuted":
        if tightness >= 2:
            return f"exceeded {number(tightness, 3)}×"
        return f"exceeded by {number(100 * (tightness - 1), 2)}%" if tightness > 1 else ""
    if tightness >= 0.995:
        return "tight"
    if tightness > 0.5:
        return f"{limit}{number(100 * (1 - tightness), 2)}% slack"
    if tightness < 1e-4 and verdict.searched:
        return f"at most {power_of_ten(math.ceil(-math.log10(tightness)))}× slack"
    if tightness < 1e-4:
        return f"over {power_of_ten(math.ceil(-math.log10(tightness)) - 1)}× slack"
    return f"{limit}{number(1 / tightness, 3 if tightness > 0.002 else 4)}× slack"


def starred(verdict: Verdict) -> str:
    """The status where there is no room for a remark. `STAR` explains the mark."""
    return f"{verdict.status}*" if verdict.assumes else verdict.status


def remark(verdict: Verdict) -> str:
    """What stands beside a status, if it is not simply a statement that held as it should."""
    if verdict.outcome == "contradicted":
        return "expected to hold" if verdict.expected == "holds" else "expected to be refuted"
    if verdict.assumes:
        return f"but for {counted(len(verdict.assumes), 'cited step')}"
    if verdict.low_power:
        return LOW_POWER
    return "as expected" if verdict.status == "refuted" else ""


def control(verdict: Verdict) -> str:
    return f"{'✓' if verdict.outcome == 'as expected' else '✗'} {starred(verdict)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def conclusion(verdicts: Sequence[Verdict]) -> str:
    """The sentence that goes with the exit status."""
    outcomes = Counter(verdict.outcome for verdict in verdicts)
    against, undecided = outcomes["contradicted"], outcomes["inconclusive"]
    open_ones = f"{counted(undecided, 'result')} {'is' if undecided == 1 else 'are'} inconclusive"
    if against:
        verb = "contradicts" if against == 1 else "contradict"
        also = f", and {open_ones}" if undecided else ""
        return f"{counted(against, 'result')} {verb} what was expected{also}."
    if undecided:
        return f"Nothing is contradicted, but {open_ones}."
    return "Every result is as expected."


def case_table(cases: Sequence[Case]) -> Table:
    """The cases, with no column that is empty. Of very many, those closest to violation."""
    closest = sorted(range(len(cases)), key=lambda index: -(cases[index].tightness or 0))
    shown = [cases[index] for index in sorted(closest[:MAX_CASES])]
    names = dict.fromkeys(name for case in shown for name in case.parameters)
    both = [sides(case) for case in shown]
    columns: list[tuple[str, Sequence[Cell]]] = [
        *((name, [case.parameters.get(name) for case in shown]) for name in names),
        *((x[0][0], [rule for _, rule in x]) for x in zip(*map(policy, shown), strict=True)),
        ("Left side", [left for left, _ in both]),
        ("Right side", [right for _, right in both]),
        ("Tightness", [case.tightness for case in shown]),
        ("Note", [case.note for case in shown]),
    ]
    filled = [(name, cells) for name, cells in columns if set(cells) - {None, "", cell(None)}]
    omitted = f"The {MAX_CASES} cases closest to violation. All are in results.json."
    return Table(
        title="",
        columns=tuple(name for name, _ in filled),
        rows=tuple(zip(*(cells for _, cells in filled), strict=True)),
        caption=omitted if len(cases) > MAX_CASES else "",
    )
