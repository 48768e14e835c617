"""Say a claim in words, quantifiers and all, so that its author sees if it is what they meant."""

from collections.abc import Iterable

from martingauge.checks.claims.problem import Interval, Parameter, Problem
from martingauge.checks.claims.reading import ALL_REALS
from martingauge.theory.classes import NoiseClass
from martingauge.theory.language import Apply, Node, names
from martingauge.theory.language.printing import text
from martingauge.theory.laws import Law

SYMBOLS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "**": "^"}
MEANINGS = {
    "V": "V = Σ s²",
    "Q": "Q = Σ (sζ)²",
    "W": "W the sum of the conditional variances",
    "Mmax": "Mmax the largest M so far, time 0 included",
    "Mabs": "Mabs the largest |M| so far",
}
OO = Apply("oo")


def say(node: Node) -> str:
    written = text(node)
    for plain, symbol in SYMBOLS.items():
        written = written.replace(plain, symbol)
    return "∞" if node == OO else "-∞" if written == "-oo" else written


def listing(items: Iterable[str], word: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {word} {last}" if first else last


def _interval(interval: Interval) -> str:
    low, high = say(interval.low), say(interval.high)
    opener = "(" if interval.low_open or low == "-∞" else "["
    return f"{opener}{low}, {high}{')' if interval.high_open or high == '∞' else ']'}"


def _quantifier(parameter: Parameter) -> str:
    name, interval = parameter.name, parameter.interval
    if interval is None:
        return f"{name} = {listing(map(say, parameter.values), 'or')}"
    if not parameter.integer:
        return (
            f"every real {name}"
            if interval == ALL_REALS
            else f"every {name} in {_interval(interval)}"
        )
    end = "on" if interval.high == OO else f"to {say(interval.high)}"
    return f"every whole {name} from {say(interval.low)} {end}"


def _noise(noise: Law | NoiseClass) -> str:
    if isinstance(noise, Law):
        return f"independent and {noise}" + ("" if noise.family.symmetric else ", centred")
    low, high, variance, sigma, alpha, mu, gamma = (
        say(noise.formula(name))
        for name in ("lo", "hi", "variance", "sigma", "alpha", "mu", "gamma")
    )
    condition = {
        "bounded": f"within [{low}, {high}]"
        + (f" with variance at most {variance}" * (variance != "∞")),
        "subgaussian": f"sub-Gaussian with σ = {sigma}",
        "moment": f"with E exp({mu}·|ζ|^{alpha}) ≤ {gamma}",
    }[noise.name]
    kind = "symmetric" if noise.symmetric else "centred"
    if noise.iid:
        return f"independent with any one {kind} law {condition}"
    return f"of any {kind} law {condition}, chosen anew at each step from the past"


def _scale(problem: Problem) -> str:
    scale = problem.scale
    if isinstance(scale, Interval):
        within = "" if scale == ALL_REALS else f" in {_interval(scale)}"
        return f"for every rule that picks each scale s{within} from the past"
    return (
        "for every non-random sequence of scales s"
        if scale == "fixed"
        else f"with the scale s = {say(scale)}"
    )


def _stop(problem: Problem) -> str:
    if problem.stop is None:
        return "at T = n"
    if problem.stop == "any":
        return "for every stopping time T from 1 to n"
    return f"at the first step T at which {say(problem.stop)} (or else at n)"


def statement(problem: Problem) -> str:
    claim = say(Apply(problem.relation, (problem.left, problem.right)))
    parts = [f"for {listing(map(_quantifier, problem.parameters))}"] if problem.parameters else []
    parts += [f"where {say(problem.where)}"] if problem.where else []
    if not problem.terms:
        sentence = f"{', '.join(parts)}: {claim}." if parts else f"{claim}."
        return sentence[0].upper() + sentence[1:] if parts else sentence
    if problem.process is not None:
        setting = "Take the given process."
    else:
        noises = "; or else ".join(map(_noise, problem.noises))
        setting = f"Let M = Σ s·ζ over T steps, where the ζ are {noises}."
        used = names(
            *problem.payoffs, *(x for x in (problem.scale, problem.stop) if isinstance(x, Node))
        )
        defined = [meaning for name, meaning in MEANINGS.items() if name in used]
        defined += [
            f"{k} start at {say(a)} and step to {say(b)}" for k, (a, b) in problem.state.items()
        ]
        setting += (
            f" Let {listing(x.replace(' the ', ' be the ', 1) for x in defined)}."
            if defined
            else ""
        )
        parts.append(_scale(problem))
    return f"{setting} Then {', '.join([*parts, _stop(problem)])}: {claim}."
