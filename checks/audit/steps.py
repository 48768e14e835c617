"""From the prover's findings on a list of steps to a verdict's status, witness and exhibits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal

from martingauge.checks.exhibits import Cell, Exhibit, Formula, Step, Steps, Text
from martingauge.checks.verdict import Method, Witness
from martingauge.theory.language.printing import GREEK, number_text
from martingauge.theory.language.tree import COMPARISONS, Apply, Node
from martingauge.theory.proofs.steps import Checked, Cited, Line, typeset

SUBSCRIPTS = str.maketrans("0123456789n", "₀₁₂₃₄₅₆₇₈₉ₙ")
SYMBOLS = {
    "oo": "∞",
    "pi": "π",
    " in ": " ∈ ",
    "<=": "≤",
    ">=": "≥",
    "==": "=",
    "**": "^",
    "*": "·",
}


def _letter(name: re.Match[str]) -> str:
    case = "CAPITAL" if name[0].istitle() else "SMALL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name[0].upper().replace('LAMBDA', 'LAMDA')}")


def readable(formula: str) -> str:
    """A formula's plain text with the paper's letters and signs."""
    formula = re.sub(rf"(?<![A-Za-z])(?:{GREEK.pattern})(?![A-Za-z])", _letter, formula)
    formula = re.sub(r"_([\dn])\b", lambda index: index[1].translate(SUBSCRIPTS), formula)
    signs = r"\b(?:oo|pi)\b| in (?=[\[(\d-])|[<>=]=|\*\*?"
    return re.sub(signs, lambda sign: SYMBOLS[sign[0]], formula)


def status_of(step: Checked) -> Literal["proved", "refuted", "inconclusive"]:
    """A step that has no value somewhere is neither proved nor refuted."""
    status = step.finding.status
    return "inconclusive" if status == "undefined" else status


def _cell(value: Fraction) -> Cell:
    """A number if its decimal form is exact, and else the fraction as text."""
    return float(value) if Fraction(str(float(value))) == value else number_text(value)


def witness_of(step: Checked) -> Witness | None:
    finding = step.finding
    if finding.status != "refuted":
        return None
    return Witness(
        parameters={readable(name): _cell(value) for name, value in finding.point.items()},
        left=finding.left,
        right=finding.right,
    )


def decided_by(step: Checked) -> dict[str, Any]:
    """The fields of a verdict that one step decides."""
    finding = step.finding
    return {
        "status": status_of(step),
        "method": finding.method,
        "headline": readable(f"{step.text} {finding.reason}"),
        "left": finding.left,
        "right": finding.right,
        "witness": witness_of(step),
    }


def decided_by_all(lines: Sequence[Line]) -> dict[str, Any]:
    """The fields of a verdict on a chain of steps. One step that is not proved breaks the chain."""
    checked = [line for line in lines if isinstance(line, Checked)]
    chain = [step for step in checked if not step.erratum]
    for status in ("refuted", "inconclusive"):
        for step in chain:
            if status_of(step) == status:
                return decided_by(step)
    cited = len(lines) - len(checked)
    few = {1: "Its one checked step is", 2: "Both checked steps are"}
    sentences = [few.get(len(chain), f"All {len(chain)} checked steps are") + " proved."]
    if cited:
        sentences.append(f"{cited} more {'are' if cited > 1 else 'is'} cited, not machine-checked.")
    sentences += [
        f"One printed line is {status_of(step)}, and is replaced: see erratum {step.erratum}."
        for step in checked
        if step.erratum
    ]
    symbolic = all(step.finding.method == "symbolic" for step in chain)
    method: Method = "symbolic" if symbolic else "interval"
    return {"status": "proved", "method": method, "headline": " ".join(sentences)}


def _meanings(line: Line) -> list[str]:
    pairs = line.abbreviations.items() if isinstance(line, Checked) else ()
    return [f"{typeset(name)} = {_as_number(meaning)}" for name, meaning in pairs]


def _as_number(meaning: Node) -> str:
    is_condition = isinstance(meaning, Apply) and meaning.op in COMPARISONS
    return rf"\mathbf{{1}}[{typeset(meaning)}]" if is_condition else typeset(meaning)


def _shown(line: Line, shared: Sequence[str]) -> Step:
    if isinstance(line, Cited):
        return Step(text=line.text, latex=line.latex, status="cited")
    status, note = status_of(line), f"For {line.domain}." if line.domain else ""
    if status != "proved":
        note = f"{note} {line.finding.reason}"
    own = [meaning for meaning in _meanings(line) if meaning not in shared]
    latex = r", \qquad ".join([line.latex, *own])
    return Step(text=line.text, latex=latex, status=status, note=readable(note))


def exhibits_of(title: str, lines: Sequence[Line]) -> tuple[Exhibit, ...]:
    """The abbreviations that several steps share, and the list of steps, each with its own."""
    uses = Counter(meaning for line in lines for meaning in _meanings(line))
    shared = [meaning for meaning, count in uses.items() if count > 1 or not lines[1:]]
    rows = [shared[start : start + 3] for start in range(0, len(shared), 3)]
    heading = [Text(text="The steps use these abbreviations.")] if rows else []
    notation = [Formula(latex=r", \qquad ".join(row)) for row in rows]
    steps = tuple(_shown(line, shared) for line in lines)
    return (*heading, *notation, Steps(title=title, steps=steps))
