"""Random problems with known worst cases, and the claims that are made of them.

Each function in `KINDS` draws one problem from a `random.Random`.
"""

import json
import math
import random
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import oracle
from oracle import TIE, Law, Unsuitable, evaluate, settled
from scipy import stats

EXACT, REFINED, LOWER_LIMIT = 1e-6, 0.01, math.inf  # How far over `truth` the supremum may lie.
FACTORS = (0.5, 0.9, 0.95, 1.05)


@dataclass
class Problem:
    """`truth` is the supremum of `term`, or of its ratio to `shape` over the ranges in `params`.

    With the form "lower" it is the infimum. With the form "complement" the claim is written as
    a lower bound on the probability that the event fails.
    """

    term: str
    truth: float
    error: float
    noise: str
    params: dict
    scale: str = "1"
    stop: str | None = None
    state: dict = field(default_factory=dict)
    shape: str = ""
    form: str = "upper"

    @property
    def factors(self):
        """The bound over the truth in each claim. A mere lower limit gives no true claim."""
        return [factor for factor in FACTORS if factor < 1 or self.error <= REFINED]

    def file(self, factor):
        """The text of a claim file, which is false if the factor is under 1."""
        bound = f"{self.truth * factor:.6g}" + (f"*{self.shape}" if self.shape else "")
        claim = {
            "upper": f"{self.term} <= {bound}",
            "lower": f"{self.term} >= {self.truth / factor:.6g}",
            "complement": f"{self.term.replace('>=', '<')} >= 1 - {bound}",
        }[self.form]
        keys = {"claim": claim, "noise": self.noise, "scale": self.scale, "stop": self.stop}
        keys["expect"] = "refuted" if factor < 1 else "holds"
        lines = [f"# The oracle gives {self.truth:.6g}."]
        lines += [f'{key} = "{value}"' for key, value in keys.items() if value]
        lines += ["", "[for]", *(f"{k} = {json.dumps(v)}" for k, v in self.params.items())]
        lines += ["", "[state]"] if self.state else []
        lines += [f'{k} = {{ start = "{a}", step = "{b}" }}' for k, (a, b) in self.state.items()]
        return "\n".join(lines) + "\n"


def number(rng, low, high):
    """A number of two to four significant digits, uniform on a logarithmic scale."""
    return float(f"{low * (high / low) ** rng.random():.{rng.choice([2, 3, 4])}g}")


def whole(rng, low, high):
    return round(low * (high / low) ** rng.random())


def integer_law(rng, unit=1.0):
    """A centred law of two to four atoms, which are whole multiples of the unit."""
    atoms = np.array(sorted(rng.sample(range(-3, 4), rng.randint(2, 4))))
    if not atoms[0] < 0 < atoms[-1] or rng.random() < 0.15:
        return Law("rademacher", np.array([-1, 1]), np.array([0.5, 0.5]))
    counts = np.array([rng.randint(1, 5) for _ in atoms])
    counts *= np.where(atoms > 0, counts @ np.maximum(-atoms, 0), counts @ np.maximum(atoms, 0))
    values = ", ".join(f"{atom * unit:.6g}" for atom in atoms)
    weights = ", ".join(str(Fraction(int(count), int(counts.sum()))) for count in counts)
    return Law(f"discrete([{values}], [{weights}])", atoms, counts / counts.sum(), unit=unit)


def finite_law(rng):
    if rng.random() < 0.3:
        p = number(rng, 0.03, 0.8)
        return Law(f"bernoulli({p})", np.array([0, 1]), np.array([1 - p, p]), p)
    return integer_law(rng, rng.choice([1.0, number(rng, 0.2, 3)]))


def continuous_law(rng):
    c, df = number(rng, 0.4, 3), rng.choice([3, 4, 5, 7.5])
    laws = [
        ("normal", stats.norm()),
        (f"normal({c})", stats.norm(0, c)),
        (f"uniform({c})", stats.uniform(-c, 2 * c)),
        (f"laplace({c})", stats.laplace(0, c)),
        ("exponential", stats.expon(-1)),
        (f"student({df})", stats.t(df)),
    ]
    return rng.choice(laws)


def tail(rng, x):
    """A tail event as a term, its payoff, and a stop: at the end, or at any time."""
    of = rng.choice(["M", "M", "abs(M)"])
    stop = rng.choice([None, "any"])
    return f"P({of} >= {x})", lambda M: 1.0 * (evaluate(of, M=M) >= x - TIE), stop


def convex_mean(rng, x):
    formula = rng.choice(["abs(M)", f"max(M - {x}, 0)", f"max(abs(M) - {x}, 0)**2"])
    return f"E({formula})", lambda M: evaluate(formula, M=M), None


def tail_or_mean(rng, size):
    """Mostly a tail event, for an M of about that size, and the threshold in it."""
    if rng.random() < 0.8:
        return *tail(rng, x := number(rng, size, 4 * size)), x
    return *convex_mean(rng, x := number(rng, size / 2, size)), x


def by_enumeration(rng, law, n, formula, *, mean, scale="1", stop=None, state=None):
    """A bound on the mean of a formula, or on its tail some standard deviations out."""
    given = {"scale": scale, "stop": stop, "state": state or {}}
    sign = rng.choice([1, 1, 1, -1]) if mean or stop != "any" else 1
    if mean:
        term, x = f"E({formula})", None
    else:
        m1, m2 = (oracle.enumerated(law, n, f"({formula})**{k}", **given) for k in (1, 2))
        if m2 - m1**2 <= 1e-6 * m2:
            raise Unsuitable("the formula hardly varies")
        x = float(f"{m1 + math.sqrt(m2 - m1**2) * rng.uniform(0.5, 4):.{rng.choice([2, 4])}g}")
        term = f"P({formula} >= {x})"
    truth = oracle.enumerated(law, n, formula, x, sign=sign, **given)
    form = "upper" if sign == 1 else "lower"
    return Problem(term, truth, EXACT, law.text, {"n": n}, form=form, **given)


def stop_rule(rng, size):
    a = number(rng, size / 2, 2 * size)
    return rng.choice([f"abs(M) >= {a}", f"M <= -{a}", f"Mmax - M >= {a}", f"Q >= {a * a:.3g}"])


def finite_tail(rng):
    law, n = finite_law(rng), whole(rng, 4, 60)
    formulas = ["M", "abs(M)", "Mmax", "Mmax - M", "Q", "M/sqrt(Q + 1)", "abs(M)/sqrt(T + 1)"]
    stop = rng.choice([None, "any", stop_rule(rng, law.sd * math.sqrt(n))])
    return by_enumeration(rng, law, n, rng.choice(formulas), mean=False, stop=stop)


def finite_mean(rng):
    law, n = finite_law(rng), whole(rng, 4, 60)
    size = law.sd * math.sqrt(n)
    formulas = ["abs(M)", "Mmax", "M**2/(Q + 1)", "M**2/(T + 1)", f"exp(M/{size:.3g})"]
    stop = rng.choice([None, "any", stop_rule(rng, size)])
    formulas += [] if stop in (None, "any") else ["T", "Q", "W"]
    return by_enumeration(rng, law, n, rng.choice(formulas), mean=True, stop=stop)


def scale_rule(rng):
    law, n, c = finite_law(rng), whole(rng, 4, 20), number(rng, 0.2, 2)
    scale = rng.choice([f"1 + {c}*(M < 0)", f"1/(1 + {c}*T)", f"min(1 + abs(M), 1 + {c})"])
    formula = rng.choice(["abs(M)", "V", "W", "abs(M)/sqrt(V + 1)", "M**2/(W + Q + 1)"])
    stop = rng.choice([None, "any", stop_rule(rng, law.sd * math.sqrt(n))])
    return by_enumeration(rng, law, n, formula, mean=rng.random() < 0.3, scale=scale, stop=stop)


def finite_state(rng):
    law, n, c = finite_law(rng), whole(rng, 4, 30), number(rng, 0.3, 0.95)
    choices = [
        ("X", (1, f"X*(1 + {c / np.abs(law.values).max():.3g}*s*zeta)")),
        ("abs(X)", (0, f"{c}*X + s*zeta")),
        ("X", (0, "X + abs(zeta)**3")),
        ("X", (0, f"max(X + zeta - {c * law.sd / 2:.2g}, 0)")),
        ("abs(X)", (0, "X + M*zeta")),
    ]
    (formula, X), stop = rng.choice(choices), rng.choice([None, "any"])
    return by_enumeration(rng, law, n, formula, mean=rng.random() < 0.25, stop=stop, state={"X": X})


def crossing(rng, law, n):
    """A walk's tail at the end, or its chance of crossing a level, a line or a square root."""
    size, of = law.sd * math.sqrt(n), rng.choice(["M", "abs(M)"])
    a, z = number(rng, size, 4.5 * size), number(rng, 2.2, 4.5)
    line = f"{a / 2:.4g} + {a / 2 / n:.3g}*T"
    edge = rng.choice([None, f"{a}", line, f"{z * law.sd:.4g}*sqrt(T)"])
    edges = np.broadcast_to(evaluate(edge or f"{a}", T=np.arange(n + 1)) - TIE, n + 1)

    def over(M, t):
        return (M if of == "M" else np.abs(M)) >= edges[t]

    values, mass, gone = deque(oracle.walk(law, n, over if edge else None), maxlen=1).pop()
    term, truth = f"P({of} >= {edge or a})", gone + mass @ over(values, n)
    return Problem(term, truth, EXACT, law.text, {"n": n}, stop="any" if edge else None)


def long_walk(rng):
    return crossing(rng, finite_law(rng), whole(rng, 500, 20_000))


def poisson(rng):
    rate, counts = number(rng, 0.05, 5), np.arange(40)  # The mass past 40 is under 1e-21.
    law = Law(f"poisson({rate})", counts, stats.poisson.pmf(counts, rate), rate)
    return crossing(rng, law, whole(rng, 3, 1000))


def continuous_walk(rng):
    (noise, law), n = continuous_law(rng), whole(rng, 2, 100)
    term, payoff, stop, x = tail_or_mean(rng, law.std() * math.sqrt(n))
    anytime = bool(stop)
    truth = settled(lambda level: oracle.continuous(law, n, payoff, x, level, anytime=anytime))
    if term.startswith("P(M") and anytime and rng.random() < 0.5:
        term, stop = term.replace("M", "Mmax"), None
    return Problem(term, truth, REFINED, noise, {"n": n}, stop=stop)


def normal_state(rng):
    """An exponential martingale, an autoregression, Q, or a self-normalised sum of normals."""
    n, c, z = whole(rng, 3, 60), number(rng, 0.2, 0.95), number(rng, 1.2, 4)
    if rng.random() < 0.35:
        x = math.log(height := number(rng, 3, 1000)) / c  # X >= height if M - c*T/2 >= x.
        given = (stats.norm(), n, lambda M: 1.0 * (x <= M), x)
        truth = settled(lambda level: oracle.continuous(*given, level, anytime=True, drift=c / 2))
        term, state = f"P(X >= {height})", {"X": (1, f"X*exp({c}*zeta - {c}**2/2)")}
        return Problem(term, truth, REFINED, "normal", {"n": n}, stop="any", state=state)
    sd, q = math.sqrt((1 - c ** (2 * n)) / (1 - c**2)), round(n + z * math.sqrt(2 * n), 1)
    choices = [
        (f"P(X >= {z})", stats.norm.sf(z / sd), {"X": (0, f"{c}*X + zeta")}),
        (f"P(Q >= {q})", stats.chi2.sf(q, n), {}),
        (f"P(abs(M) >= {z}*sqrt(Q))", stats.beta.sf(z**2 / n, 0.5, (n - 1) / 2), {}),
    ]
    term, truth, state = rng.choice(choices)
    return Problem(term, truth, EXACT, "normal", {"n": n}, state=state)


def scale_interval(rng):
    """The ends, whether they belong to the interval, and its text."""
    high, closed = rng.choice([1, 1, 0.8, 1.5]), rng.random() < 0.65
    low = rng.choice([0, 0, 0.25, 0.5, -0.5, -high])
    return (low, high), closed, f"[{low}, {high}]" if closed else f"({low}, {high})"


def finite_scales(rng):
    law, n, (ends, closed, scale) = integer_law(rng), whole(rng, 2, 14), scale_interval(rng)
    term, payoff, stop, _ = tail_or_mean(rng, ends[1] * law.sd * math.sqrt(n))
    options = {"anytime": bool(stop), "closed": closed or term.startswith("E")}  # E is continuous.
    truth = settled(lambda level: oracle.scaled(law, n, payoff, ends, level, **options))
    return Problem(term, truth, REFINED, law.text, {"n": n}, scale, stop)


def continuous_scales(rng):
    (noise, law), n, (ends, _, scale) = continuous_law(rng), whole(rng, 2, 15), scale_interval(rng)
    term, payoff, stop, x = tail_or_mean(rng, ends[1] * law.std() * math.sqrt(n))
    options = {"interval": ends, "anytime": bool(stop)}
    truth = settled(lambda level: oracle.continuous(law, n, payoff, x, level, **options))
    return Problem(term, truth, REFINED, noise, {"n": n}, scale, stop)


def in_class(rng, noise, n, h, sd, ends, tests, *, symmetric=False):
    """A problem about a class. The threshold and the finite ends are multiples of h, so the
    lattice holds the jumps of the value function. `tests` takes the level, and then the atoms."""
    x = round(h * round(sd * math.sqrt(n) * rng.uniform(1, 3.5) / h), 9)
    bounded = math.isfinite(ends[1] - ends[0])
    term, payoff, stop = (convex_mean if bounded and rng.random() < 0.2 else tail)(rng, x)

    def solve(level):
        limit = math.inf if bounded else x + level / 2 * sd * math.sqrt(n)
        within = np.clip(ends, -limit - x, limit + x)
        options = {"symmetric": symmetric, "anytime": bool(stop), "limit": limit}
        return oracle.over_class(n, payoff, h / level, within, tests(level), **options)

    noise = f"symmetric({noise})" if symmetric else noise
    # A lattice and its halving may both miss the same best atom. These share few points.
    return Problem(term, settled(solve, (2, 3, 5)), REFINED, noise, {"n": n}, stop=stop)


def bounded(rng, *, variance=False, infinite=False, symmetric=False):
    h, n = rng.choice([0.05, 0.05, 0.1, round(rng.uniform(0.02, 0.2), 3)]), whole(rng, 2, 10)
    ends = [round(h * rng.choice([20, rng.randint(6, 30)]), 9) * side for side in (-1, 1)]
    largest = min(-ends[0], ends[1]) ** 2 if symmetric else -ends[0] * ends[1]
    v = number(rng, largest / 12, largest * 0.7) if variance else largest
    if infinite:
        for side in rng.choice([[0], [1], [0, 1]]) if variance else [1]:
            ends[side] *= math.inf
    noise = f"bounded({ends[0]:g}, {ends[1]:g}" + (f", {v})" if variance else ")")

    def tests(_):
        return lambda z: [z**2 / v] if variance else []

    noise = noise.replace("inf", "oo")
    return in_class(rng, noise, n, h, math.sqrt(v), ends, tests, symmetric=symmetric)


def subgaussian(rng, *, symmetric=False):
    sigma, n = rng.choice([1, 1, 2, round(rng.uniform(0.3, 3), 1)]), whole(rng, 1, 5)

    def tests(level):
        return lambda z: oracle.subgaussian_tests(level)(z / sigma)

    ends = (-math.inf, math.inf)
    noise = f"subgaussian({sigma})"
    return in_class(rng, noise, n, sigma / 5, sigma, ends, tests, symmetric=symmetric)


def moment(rng, *, symmetric=False):
    alpha, mu, gamma = rng.choice([1, 1.5, 2]), number(rng, 0.3, 2), number(rng, 1.3, 4)
    sd = (math.log(gamma) / mu) ** (1 / alpha)  # That of the member with two atoms ±sd.

    def tests(_):
        return lambda z: [np.exp(np.minimum(mu * np.abs(z) ** alpha, 200)) / gamma]

    noise, h = f"moment({alpha}, {mu}, {gamma})", float(f"{sd / 12:.2g}")
    ends = (-math.inf, math.inf)
    return in_class(rng, noise, whole(rng, 1, 7), h, sd, ends, tests, symmetric=symmetric)


def symmetric(rng):
    if rng.random() < 0.6:
        return bounded(rng, variance=rng.random() < 0.5, symmetric=True)
    return rng.choice([subgaussian, moment])(rng, symmetric=True)


def iid(rng):
    """The law on the two ends is the worst for a convex mean. For a tail, the best law of two
    atoms is a lower limit, and a fresh choice of law at each step is an upper one."""
    down, up, n = rng.randint(4, 25), rng.randint(4, 25), whole(rng, 2, 12)
    ends, size = (-down / 20, up / 20), math.sqrt(n * down * up) / 20
    noise, x = f"iid(bounded{ends})", round(20 * size * rng.uniform(0.7, 3)) / 20
    if rng.random() < 0.35:
        term, payoff, _ = convex_mean(rng, x)
        k = np.arange(n + 1)
        truth = stats.binom.pmf(k, n, down / (down + up)) @ payoff((k * up - (n - k) * down) / 20)
        return Problem(term, truth, EXACT, noise, {"n": n})
    truth = oracle.two_atoms(*ends, n, x)
    upper = oracle.over_class(n, lambda M: 1.0 * (x - TIE <= M), 1 / 40, ends, lambda _: [])
    error = REFINED if upper <= truth * (1 + oracle.AGREEMENT) else LOWER_LIMIT
    return Problem(f"P(M >= {x})", truth, error, noise, {"n": n})


def threshold_range(rng):
    """The shape falls as x grows, so the ratio peaks at an atom of M or at the end of the range."""
    law, n = finite_law(rng), whole(rng, 5, 200)
    size, first = law.sd * math.sqrt(n), rng.choice([n, n, 1, n // 2])
    low, high = number(rng, size / 2, 1.5 * size), number(rng, 2 * size, 4 * size)
    shape = rng.choice([f"exp(-x**2/({2 * law.sd**2:.3g}*n))", "n/x**2", f"exp(-x/{size:.3g})"])
    shape, truth = shape.replace("*n)", f"*{n})") if first < n else shape, 0.0
    for t, (values, mass, _) in list(enumerate(oracle.walk(law, n), 1))[first - 1 :]:
        x = np.append(values[(low - TIE <= values) & (values <= high)], high)
        tails = (values >= x[:, None] - TIE) @ mass
        truth = max(truth, np.max(tails / evaluate(shape, x=x, n=t)))
    params = {"n": f"{first}..{n}" if first < n else n, "x": f"[{low}, {high}]"}
    return Problem("P(M >= x)", truth, EXACT, law.text, params, shape=shape)


def smooth_range(rng):
    """A normal or gamma tail over a range of thresholds. The ratio is smooth, so a grid will do."""
    n, noise = whole(rng, 2, 300), rng.choice(["normal", "exponential"])
    size = math.sqrt(n)
    low, high = number(rng, size / 4, size), number(rng, 2 * size, 4.5 * size)
    shape = rng.choice([f"exp(-x**2/({number(rng, 2, 4)}*n))/x", "n/x**2", "n**2/x**4"])
    x, total = np.linspace(low, high, 20_001), stats.gamma(n, -n)
    tails = stats.norm.sf(x / size) if noise == "normal" else total.sf(x)
    truth, params = np.max(tails / evaluate(shape, x=x, n=n)), {"n": n, "x": f"[{low}, {high}]"}
    return Problem("P(M >= x)", truth, EXACT, noise, params, shape=shape)


def rate_range(rng):
    """A binomial tail over a range of p. It jumps at the ends of Wilson's intervals."""
    n, z, of = whole(rng, 10, 400), number(rng, 1.3, 3.5), rng.choice(["M", "abs(M)"])
    low, high, k = number(rng, 0.03, 0.3), number(rng, 0.4, 0.9), np.arange(n + 1)
    half = z * np.sqrt(k * (n - k) / n + z**2 / 4)
    p = np.append((k + z**2 / 2 + np.array([-half, half])) / (n + z**2), np.linspace(low, high, 99))
    p = p[(low <= p) & (p <= high), None]
    event = evaluate(of, M=k - n * p) >= z * np.sqrt(n * p * (1 - p)) - TIE
    truth = np.max((stats.binom.pmf(k, n, p) * event).sum(axis=1))
    params = {"n": n, "p": f"[{low}, {high}]"}
    return Problem(f"P({of} >= {z}*sqrt(n*p*(1 - p)))", truth, EXACT, "bernoulli(p)", params)


def horizon_range(rng):
    law, first, n = finite_law(rng), whole(rng, 1, 30), whole(rng, 40, 1000)
    z, params = number(rng, 1.2 * law.sd, 3.5 * law.sd), {"n": f"{first}..{n}"}
    steps = list(enumerate(oracle.walk(law, n), 1))[first - 1 :]
    if rng.random() < 0.3:
        truth = max(mass @ np.abs(M) / math.sqrt(t) for t, (M, mass, _) in steps)
        return Problem("E(abs(M))", truth, EXACT, law.text, params, shape="sqrt(n)")
    truth = max(mass @ (z * math.sqrt(t) - TIE <= M) for t, (M, mass, _) in steps)
    return Problem(f"P(M >= {z}*sqrt(n))", truth, EXACT, law.text, params)


KINDS = {
    "finite-tail": finite_tail,
    "finite-mean": finite_mean,
    "scale-rule": scale_rule,
    "finite-state": finite_state,
    "long-walk": long_walk,
    "poisson": poisson,
    "continuous": continuous_walk,
    "normal-state": normal_state,
    "finite-scales": finite_scales,
    "continuous-scales": continuous_scales,
    "bounded": bounded,
    "variance": lambda rng: bounded(rng, variance=True),
    "infinite-end": lambda rng: bounded(rng, variance=rng.random() < 0.7, infinite=True),
    "subgaussian": subgaussian,
    "moment": moment,
    "symmetric": symmetric,
    "iid": iid,
    "threshold-range": threshold_range,
    "smooth-range": smooth_range,
    "rate-range": rate_range,
    "horizon-range": horizon_range,
}


def draw(seed, kind, index):
    """The problem of that kind and index, drawn anew until its value is of a useful size."""
    rng = random.Random(f"{seed} {kind} {index}")
    while True:
        with suppress(Unsuitable):
            problem = KINDS[kind](rng)
            probability = problem.term.startswith("P") and not problem.shape
            if not (1e-6 <= problem.truth <= 0.5 if probability else 0.01 <= problem.truth <= 1e6):
                continue
            if probability and problem.form == "upper" and rng.random() < 0.15:
                problem.form = "complement"
            return problem
