"""Hypothesis strategies for the parts of a claim.

Laws and rules come as text in the claim language, ready for `Claim(noise=…, scale=…, stop=…)`.
They pick settings to try; they are not samplers of the noise.
"""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.evaluators import Evaluators
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.space import SearchSpace
from martingauge.theory.laws import discrete

_SIZES = st.integers(1, 30).map(lambda tenths: tenths / 10)


def _forms(*templates: str) -> st.SearchStrategy[str]:
    return st.builds(str.format, st.sampled_from(templates), _SIZES, _SIZES)


@st.composite
def _finite_laws(draw: st.DrawFn, symmetric: bool) -> str:
    values = draw(st.lists(st.integers(-6, 6), min_size=2, max_size=4, unique=True))
    weights = {value: draw(st.integers(1, 9)) for value in values}
    if symmetric:
        both = {*values, *(-value for value in values)}
        weights = {z: weights.get(z, 0) + weights.get(-z, 0) for z in both}
    total, atoms = sum(weights.values()), sorted(weights)
    mean = Fraction(sum(z * weights[z] for z in atoms), total)
    chances = [Fraction(weights[z], total) for z in atoms]
    return str(discrete([(z - mean) / 4 for z in atoms], chances))


def laws(
    *, finite: bool = False, bounded: bool = False, symmetric: bool = False
) -> st.SearchStrategy[str]:
    """Centred noise laws of finite variance. Each option narrows them."""
    options = [st.just("rademacher"), _finite_laws(symmetric)]
    if not symmetric:
        options.append(st.integers(1, 99).map(lambda percent: f"bernoulli({percent / 100})"))
    if not finite:
        options.append(_forms("uniform({})"))
    if not finite and not bounded:
        options.append(_forms("normal({})", "laplace({})", "student(2 + {})"))
        options += [] if symmetric else [_forms("exponential", "poisson({})")]
    return st.one_of(options)


def scale_rules(*, adaptive: bool = True) -> st.SearchStrategy[str]:
    """Predictable scales of size at most 3. Without `adaptive` they are non-random."""
    fixed = _forms("{}", "{}*(T == 0)", "{}/(1 + T)", "{}*(T == 0) + {}*(T > 0)")
    chasing = _forms(
        "{}*(M < 0) + {}*(M >= 0)",
        "{}*(1 - 2*(last < 0))",
        "{}*(abs(M) <= {})",
        "min({}, {} + abs(M))",
    )
    return fixed | chasing if adaptive else fixed


def stopping_rules() -> st.SearchStrategy[str | None]:
    """Conditions at which to stop. None runs to the horizon."""
    passages = ("M >= {}", "abs(M) >= {}", "M >= {}*sqrt(1 + V)", "V >= {}", "Mmax - M >= {}")
    return st.none() | _forms(*passages)


def parameters(claim: Claim | ProcedureClaim) -> st.SearchStrategy[dict[str, float]]:
    """Values of the claim's parameters that lie in its ranges and satisfy its `where`.

    They reach the closed ends of ranges, and come within many powers of ten of the open ones.
    """
    statement = claim.statement
    space = SearchSpace(statement.domain, Evaluators(statement))
    has_steps = isinstance(claim, ProcedureClaim) or statement.terms
    whole = {p.name for p in space.axes if p.integer or (p.name == "n" and has_steps)}

    def point(piece: SearchSpace, coordinates: tuple[float, ...]) -> dict[str, float] | None:
        batch, inside = piece.points(np.array([coordinates]).reshape(1, -1), {})
        values = {
            k: int(x[0]) if k in whole and inside[0] else float(x[0]) for k, x in batch.items()
        }
        return values if inside[0] else None

    coordinate = st.integers(-1000, 1000).map(lambda step: 0.5 + step / 2000)
    points = st.builds(
        point, st.sampled_from(space.pieces), st.tuples(*[coordinate] * len(space.axes))
    )
    return points.filter(lambda values: values is not None).map(lambda values: values or {})
