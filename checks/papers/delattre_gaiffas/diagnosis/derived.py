"""What the lines of a process show about the law of its noise, given the past.

The noise is read as a function of its step's last draw, with all that came before held fixed. If it
meets the assumption so, it does given the past alone too. Otherwise its mean is taken over the
earlier draws as well, as far as the scale does not read them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from martingauge.checks.evidence import Evidence, Gap
from martingauge.checks.exhibits import Cell
from martingauge.checks.papers.subject import counterexample
from martingauge.checks.verdict import Case
from martingauge.theory.language import Apply, Name, Node, names, spans, substitute
from martingauge.theory.language.building import ZERO, times
from martingauge.theory.language.floats import Array
from martingauge.theory.language.printing import text
from martingauge.theory.language.symbolic import from_sympy, to_sympy
from martingauge.theory.language.tokens import FormulaError
from martingauge.theory.language.tree import balanced, number, rewrite
from martingauge.theory.laws import Law, discrete
from martingauge.theory.paper import moments
from martingauge.theory.process import DRAWN, Distribution, Draw
from martingauge.theory.process.analysis import whole_power
from martingauge.theory.process.conditions import at
from martingauge.theory.process.model import LawSet
from martingauge.theory.process.moments import NoFormulaError, mean_of, polynomial

from ..stability.noise import Noise
from .growth import HEAVY, UNKNOWN, Growth, growth
from .paths import Lines, Paths
from .step import Step, atoms, floats, is_known, rarest_atom, standard

#: A mean under this share of the noise's size is rounding: PyTensor keeps 1/3 in single precision.
ROUNDING = 1e-7
MOST_ATOMS = 200
SIMPLIFIED_SIZE = 400  # operations, past which SymPy may take long


@dataclass(frozen=True)
class Derivation:
    """Whether the noise is `centred` and `bounded`, and a `noise` whose moments bound its own.

    `refutation` is a case against the assumption. `doubts` are what the lines suggest against it,
    and which draws may not show.
    """

    centred: bool = False
    bounded: bool = False
    growth: Growth = UNKNOWN
    noise: Noise | None = None
    refutation: Case | None = None
    doubts: tuple[Gap, ...] = ()

    @property
    def evidence(self) -> list[Evidence]:
        return [counterexample(self.refutation)] if self.refutation else [*self.doubts]


def objections(paths: Paths, size: float) -> Derivation:
    """What speaks against the noise of a model that has no lines as a whole."""
    if paths.noise_alone is None:
        return Derivation(doubts=tuple(map(_from_a_heavy_law, paths.heavy_laws)))
    alone = derive(paths.noise_alone, size)
    return Derivation(growth=alone.growth, refutation=alone.refutation, doubts=alone.doubts)


def _from_a_heavy_law(name: str) -> Gap:
    return Gap(f"it is made from a {name} draw, whose tail may lie beyond the paths")


def derive(lines: Lines, size: float) -> Derivation:
    """`size` is the root mean square of the drawn noise."""
    step = lines.step
    value = step.new(lines.roles["noise"])
    if not (draws := step.draws(value)) or _is_of_arrays(step, draws):
        return Derivation()
    found, laws = Derivation(bounded=True), [step.laws[name] for name in draws]
    if not math.isfinite(_largest(step, value)):
        found = _unbounded(growth(lines, size), laws)
    in_scale = step.draws(step.new(lines.roles["scale"])) if "scale" in lines.roles else []
    if draws[-1] in in_scale:
        reason = "the scale reads the draw that it multiplies, so it is not known before the step"
        return replace(found, doubts=(Gap(reason), *found.doubts))
    law, function = step.laws[draws[-1]], substitute(value, {draws[-1]: DRAWN})
    powers = polynomial(function) or {}
    slope = powers.get(1) if max(powers, default=0) == 1 else None
    estimated = replace(found, doubts=(*found.doubts, *_beyond_the_paths(found.growth, laws)))
    if found.growth.rules_out(1) or (mean := _mean(function, law)) is None:
        return estimated
    needs_one_draw = _largest(step, mean) <= ROUNDING * size
    while _largest(step, mean) > ROUNDING * size and (left := step.draws(mean)):
        function_of_last = substitute(mean, {left[-1]: DRAWN})
        if left[-1] in in_scale or (mean := _mean(function_of_last, step.laws[left[-1]])) is None:
            return estimated
    if _largest(step, mean) > ROUNDING * size:
        doubt = Gap(f"its conditional mean is {text(mean)}, which was not shown to be 0")
        witness = _not_centred(lines, mean, size) or found.refutation
        return replace(found, refutation=witness, doubts=(doubt, *found.doubts))
    if (finite := _finite(function, law)) is not None:
        return replace(found, centred=True, noise=finite, bounded=True)
    noise = _scaled(step, slope, law) if needs_one_draw and slope is not None else None
    return replace(found if noise else estimated, centred=True, noise=noise)


def _beyond_the_paths(found: Growth, laws: list[LawSet]) -> Iterator[Gap]:
    """Doubts on constants that are estimated."""
    if rare := rarest_atom(laws):
        yield Gap(f"a draw has a value of probability {rare:.2g}, too rare for the paths to show")
    if found.may_have_a_pole:
        yield Gap("its formula may be infinite at some value, as 1/z is, unseen by the paths")


def _unbounded(found: Growth, laws: list[LawSet]) -> Derivation:
    """What its growth says of a noise that is made from draws with these laws."""
    heavy = [HEAVY[x.name] for x in laws if isinstance(x, Law | Distribution) and x.name in HEAVY]
    if found.rules_out(1):
        cause = (
            f"it is made from a {heavy[0]} draw" if heavy else "it grows too fast with its draws"
        )
        note = f"The noise's tail is too heavy, as {cause}: E exp(μ|ζ|) is infinite for all μ > 0."
        return Derivation(growth=found, refutation=Case(note=note))
    if found.follows_a_step:
        note = (
            "After large enough draws, the noise of a later step is as large as one likes. So its "
            "tail is too heavy for one μ and γ to serve every step. Give its spread as the scale, "
            "and the noise divided by that as the noise."
        )
        return Derivation(growth=found, refutation=Case(note=note))
    doubts = map(_from_a_heavy_law, heavy)
    start = Gap(
        "it is as large as one likes for some values of the draws at the start, such as those of "
        "a prior, so no one μ and γ serve them all; fix those, or give the spread as the scale"
    )
    return Derivation(growth=found, doubts=(*doubts, *([start] if found.follows_the_start else [])))


def _scaled(step: Step, slope: Node, law: LawSet) -> Noise | None:
    """A law whose moments bound those of `slope` times the centred draw, at every step."""
    if (parts := standard(law)) is None or names(*parts[2].args):
        return None
    shape = replace(parts[2], args=tuple(number(float(floats(x, {}))) for x in parts[2].args))
    largest = _largest(step, _simplified(times(slope, parts[1])))
    alpha = next((k for k in (2, 1) if moments.mu_max(shape, k)), 0)
    return Noise(shape, alpha, largest) if alpha and 0 < largest < math.inf else None


def _is_of_arrays(step: Step, draws: list[str]) -> bool:
    shaped = (line.shape for line in step.process.step if isinstance(line, Draw))
    return any(shape and name in draws for name, shape in zip(step.laws, shaped, strict=True))


def _largest(step: Step, node: Node) -> float:
    return float(spans.magnitude(step.span(node)).high)


def _simplified(node: Node) -> Node:
    """The same where it is defined. The paths were drawn, so it was defined on them."""
    if node.size > SIMPLIFIED_SIZE:
        return node
    parts: dict[Node, Name] = {}

    def hidden(part: Node) -> Node | None:  # so that SymPy sees only a rational function
        if not isinstance(part, Apply) or part.op in ("+", "-", "*", "/", "neg"):
            return None
        if part.op == "**" and whole_power(part) == 2:
            return None
        return parts.setdefault(part, Name(f"part {len(parts)}"))

    rational = to_sympy(rewrite(node, hidden))
    if rational.has(sp.nan, sp.zoo):
        return node
    found = substitute(from_sympy(sp.cancel(rational)), {x.name: k for k, x in parts.items()})
    return found if found.size < node.size else node


def _mean(function: Node, law: LawSet) -> Node | None:
    """The formula of the mean of this function of a draw, if one is known."""
    if listed := atoms(law):
        return _simplified(balanced("+", [times(p, at(function, z)) for z, p in listed]))
    if isinstance(law, Law):
        powers = polynomial(function) or {}
        known = {0: number(1), 1: ZERO, 2: law.variance}
        if not powers or not powers.keys() <= known.keys():
            return None
        return _simplified(balanced("+", [times(x, known[k]) for k, x in powers.items()]))
    if not (is_known(law) and isinstance(law, Distribution)):
        return None
    try:
        return _simplified(mean_of(function, law, (), {}))
    except (NoFormulaError, FormulaError):
        return None


def _finite(function: Node, law: LawSet) -> Noise | None:
    """The noise, if it has a few values and ignores the past."""
    listed = [(at(function, z), p) for z, p in atoms(law)]
    if not 0 < len(listed) <= MOST_ATOMS or names(*(x for atom in listed for x in atom)):
        return None
    table = np.array([[floats(x, {}).item() for x in atom] for atom in listed])
    values, chances = table[table[:, 1] > 0].T
    return finite_noise(values, chances, 2) if np.isfinite(table).all() and np.ptp(values) else None


def finite_noise(values: Array, chances: Array, alpha: int) -> Noise:
    """The noise with these atoms, less their mean."""
    values = values - values @ chances / chances.sum()
    size = math.sqrt(values**2 @ chances / chances.sum())
    parts = (
        [number(float(x)).value for x in part] for part in (values / size, chances / chances.sum())
    )
    return Noise(discrete(*parts), alpha, size)


def _not_centred(lines: Lines, mean: Node, size: float) -> Case | None:
    """A state that the process reached, at which the mean is not 0."""
    read = sorted(names(mean))
    states = lines.states(read) if read else {}
    values = np.ravel(floats(mean, states))
    if not np.nanmax(np.abs(values), initial=0) > ROUNDING * size:
        return None
    worst = int(np.nanargmax(np.abs(values)))
    if read:
        note = f"The mean depends on the past: it is {text(mean)}, in the values before the step."
    else:
        note = f"The noise has the mean {values[worst]:.4g}, not 0."
    state: dict[str, Cell] = {name: float(states[name][worst]) for name in read}
    return Case(parameters=state, left=values[worst], right=0.0, note=note)
