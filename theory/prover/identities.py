"""Identities that rest on the addition formulas or on Γ(x + 1) = xΓ(x) are left to SymPy.

The normal form knows neither. SymPy is imported only here, is given only small formulas, and is
asked for a fixed rewriting and never for `simplify`, whose time has no bound.
"""

from martingauge.theory.language import Apply, Node, Number, names
from martingauge.theory.language.tree import operations, walk

NEEDED = {"sin", "cos", "factorial", "binomial"}
ALLOWED = NEEDED | {"+", "-", "*", "/", "**", "neg", "pi", "exp", "=="}
MAX_SIZE = 60
MAX_DEGREE = 24


def _degree(node: Node) -> float:
    """A bound on how far the formula grows when it is multiplied out."""
    if isinstance(node, Number):
        return 0
    if not isinstance(node, Apply):
        return 1
    inner = [_degree(arg) for arg in node.args]
    if node.op == "**":
        power = node.args[1]
        return (
            max(1, inner[0]) * abs(power.value.numerator)
            if isinstance(power, Number)
            else MAX_DEGREE + 1
        )
    if node.op in NEEDED or node.op == "exp":
        nested = any(operations(arg) & {*NEEDED, "exp", "**"} for arg in node.args)
        sizes = [
            p.value.numerator * p.value.denominator for p in walk(node) if isinstance(p, Number)
        ]
        return MAX_DEGREE + 1 if nested else len(names(node)) + sum(map(abs, sizes))
    return sum(inner) if node.op in ("*", "/") else max(inner, default=1)


def by_sympy(claim: Apply) -> bool:
    """Are the sides equal wherever both are defined? False means that this was not shown."""
    used = operations(claim)
    if not used & NEEDED or used - ALLOWED or claim.size > MAX_SIZE or len(names(claim)) > 3:
        return False
    if _degree(claim) > MAX_DEGREE:
        return False
    import sympy as sp

    from martingauge.theory.language.symbolic import to_sympy

    gap = to_sympy(Apply("-", claim.args)).rewrite([sp.sin, sp.cos], sp.exp)
    gap = sp.expand_func(gap.rewrite([sp.binomial, sp.factorial], sp.gamma))
    return bool(sp.expand(sp.numer(sp.together(gap))) == 0)
