"""Worst cases of probabilities and means, computed with NumPy and SciPy alone.

`enumerated` and `walk` are exact but for rounding. The others are backward inductions on a
lattice of values of M. They take a `level` of refinement, and `settled` compares the levels.
A payoff is a function of an array of values of M, and `anytime` maximises over stopping times.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

TIE = 1e-9  # Floats this close stand for equal numbers: the data have only a few digits.
AGREEMENT = 0.003  # An error of order √h or better is then under 1% once h has been halved.
FUNCTIONS = {"abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "max": np.maximum, "min": np.minimum}

# Each statistic's start and step. `variance` is that of the draw.
STATISTICS = {
    "M": (0, "M + s*zeta"),
    "Mmax": (0, "max(Mmax, M + s*zeta)"),
    "Q": (0, "Q + (s*zeta)**2"),
    "V": (0, "V + s**2"),
    "W": (0, "W + variance*s**2"),
    "T": (0, "T + 1"),
}


class Unsuitable(Exception):
    """The oracle cannot answer this problem both quickly and well."""


class Law(NamedTuple):
    """The law of unit*(K - shift), where K takes the whole values `atoms`."""

    text: str
    atoms: np.ndarray
    weights: np.ndarray
    shift: float = 0.0
    unit: float = 1.0

    @property
    def values(self):
        return self.unit * (self.atoms - self.shift)

    @property
    def sd(self):
        return math.sqrt(self.weights @ self.values**2)


def settled(solve, levels=(1, 2)):
    """The value at the last level of refinement, provided that all the levels agree."""
    values = []
    for level in levels:
        values.append(solve(level))
        if not np.ptp(values) <= AGREEMENT * abs(values[-1]):
            raise Unsuitable(f"refining gave {values}")
    return values[-1]


def evaluate(formula, **values):
    """A formula's value as Python reads it. Rounding makes a sum that should be 0 equal to 0."""
    return eval(formula, dict(FUNCTIONS), {k: np.round(v, 11) for k, v in values.items()})


def enumerated(law, n, formula, at_least=None, *, scale="1", stop=None, state=None, sign=1):
    """E(formula), or P(formula >= at_least), by recursion over every state of a finite law.

    `stop` is a condition or "any", in which case `sign` is 1 for the supremum and -1 for the
    infimum. `state` maps a name to its start and step.
    """
    known = STATISTICS | (state or {})
    read = " ".join([formula, scale, stop or "", *(step for _, step in (state or {}).values())])
    names = [name for name in known if name in re.findall(r"\w+", read.replace("Mmax", "M Mmax"))]
    rows = np.array([[float(known[name][0]) for name in names]])
    layers, children = [dict(zip(names, rows.T, strict=True))], []
    for _ in range(n):
        if len(rows) > 20_000:
            raise Unsuitable("too many states")
        now = layers[-1] | {"s": evaluate(scale, **layers[-1]), "variance": law.sd**2}
        steps = [
            [eval(known[name][1], FUNCTIONS | now | {"zeta": zeta}) for name in names]
            for zeta in law.values
        ]
        rows = np.concatenate(steps, axis=1).T
        keys = rows.round(10) + 0.0
        _, first, child = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        rows = rows[first]
        children.append(child.reshape(len(law.atoms), -1))
        layers.append(dict(zip(names, rows.T, strict=True)))

    def payoff(layer):
        found = evaluate(formula, **layer)
        return sign * (found if at_least is None else 1.0 * (found >= at_least - TIE))

    value = payoff(layers[n])
    for t in reversed(range(n)):
        value = law.weights @ value[children[t]]
        if t and stop == "any":
            value = np.maximum(value, payoff(layers[t]))
        elif t and stop:
            value = np.where(evaluate(stop, **layers[t]), payoff(layers[t]), value)
    return sign * value.item()


def walk(law, n, stopped=None):
    """For each t up to n: the values of M on the paths still running, their probabilities, and
    the probability that `stopped(M, t)` has held. Masses under 1e-20 are dropped at the ends."""
    step = np.bincount(law.atoms - law.atoms.min(), law.weights)
    mass, least, gone = np.ones(1), 0, 0.0
    for t in range(1, n + 1):
        mass, least = np.convolve(mass, step), least + law.atoms.min()
        if t % 16 == 0 and (kept := np.flatnonzero(mass > 1e-20)).size:
            mass, least = mass[kept[0] : kept[-1] + 1], least + kept[0]
        values = law.unit * (np.arange(len(mass)) + (least - t * law.shift))
        if stopped:
            hit = stopped(values, t)
            gone += mass[hit].sum()
            mass[hit] = 0
        yield values, mass, gone


def induction(payoff, n, h, down, up, best, anytime, limit=math.inf):
    """Backward induction on the multiples of h, with steps from -down to up lattice points.

    `best` maps the values on a stretch of the lattice to the values one step earlier, on a
    stretch shorter by down + up. A path stops once |M| is over `limit`.
    """

    def span(t):
        return int(min(t * down, limit / h)), int(min(t * up, limit / h))

    below, above = span(n)
    value = payoff(h * np.arange(-below, above + 1))
    for t in reversed(range(n)):
        left, right = span(t)
        later = payoff(h * np.arange(-left - down, right + up + 1))
        start = left + down - below
        later[start : start + len(value)] = value
        value, below = best(later), left
        if t and anytime:
            value = np.maximum(value, payoff(h * np.arange(-left, right + 1)))
    return value.item()


def scaled(law, n, payoff, interval, level, *, anytime=False, closed=True):
    """The supremum over predictable scales in an interval, for a finite law on the integers."""
    parts = 60 * 4 ** (level - 1)  # Divisible by every atom, and fine enough for the ends.
    scales = np.arange(round(interval[0] * parts), round(interval[1] * parts) + 1)
    moves = np.outer(scales if closed else scales[1:-1], law.atoms)
    down, up = -moves.min(), moves.max()

    def best(later):
        size = len(later) - down - up
        value = np.full(size, -np.inf)
        for move in moves + down:
            mean = sum(p * later[k : k + size] for p, k in zip(law.weights, move, strict=True))
            np.maximum(value, mean, out=value)
        return value

    return induction(payoff, n, 1 / parts, down, up, best, anytime)


def continuous(law, n, payoff, x, level, *, interval=(1, 1), anytime=False, drift=0.0):
    """The supremum over scales for a SciPy law, with steps s*zeta - drift rounded to the lattice.

    The payoff may jump at ±x, which lies midway between two lattice points.
    """
    low, high = interval
    size = law.std() * max(-low, high)
    h = x / (round(x / size * 30 * level**2) + 0.5)
    limit = (x + 4 * size * math.sqrt(n)) * (1 + level / 2)
    reach = int(min(2 * limit, max(-low, high) * max(law.isf(1e-13), -law.ppf(1e-13)) + drift) / h)
    edges = h * (np.arange(-reach, reach + 2) - 0.5) + drift
    edges[[0, -1]] = -np.inf, np.inf
    small = size / law.std() * np.geomspace(0.1 / level**2, 1, 5 * level)
    scales = np.unique([*np.linspace(low, high, 6 * level + 1).round(9), *small, *-small])
    scales = scales[(low <= scales) & (scales <= high)]
    kernels = np.abs(np.diff([law.cdf(edges / s) if s else 1.0 * (edges > 0) for s in scales]))

    def best(later):
        return signal.fftconvolve(later[None], kernels[:, ::-1], "valid", axes=1).max(axis=0)

    return induction(payoff, n, h, reach, reach, best, anytime, limit)


def simplex(gains, columns, sides, start):
    """For each row c of `gains`, the maximum of c·p over p >= 0 with columns·p = sides.

    The revised simplex method, run on all rows at once from the feasible basis `start`.
    """
    norms = np.abs(columns).max(axis=0)
    gains, columns = gains / norms, columns / norms
    basis = np.tile(start, (len(gains), 1))
    inverse = np.tile(np.linalg.inv(columns[:, start]), (len(gains), 1, 1))
    rows, values = np.arange(len(gains)), np.empty(len(gains))
    for _ in range(1000):
        prices = np.einsum("sb,sbm->sm", np.take_along_axis(gains, basis, 1), inverse)
        values[rows] = prices @ sides
        reduced = gains - prices @ columns
        entering = reduced.argmax(axis=1)
        going = reduced[np.arange(len(rows)), entering] > 1e-11 + 1e-7 * np.abs(values[rows])
        if not going.any():
            return values
        rows, gains, basis, inverse, entering = (
            array[going] for array in (rows, gains, basis, inverse, entering)
        )
        each = np.arange(len(rows))
        direction = np.einsum("sbm,ms->sb", inverse, columns[:, entering])
        room = np.maximum(inverse @ sides, 0) / np.maximum(direction, 1e-9)
        leaving = np.where(direction > 1e-9, room, np.inf).argmin(axis=1)
        pivot = inverse[each, leaving] / direction[each, leaving, None]
        inverse -= direction[:, :, None] * pivot[:, None, :]
        inverse[each, leaving], basis[each, leaving] = pivot, entering
    raise Unsuitable("the simplex method did not end")


def over_class(n, payoff, h, ends, tests, *, symmetric=False, anytime=False, limit=math.inf):
    """The supremum over centred laws on the lattice between `ends`, chosen anew at each step.

    `tests` maps the atoms to a list of rows g, each of which imposes E g(zeta) <= 1.
    """
    down, up = round(-ends[0] / h), round(ends[1] / h)
    if symmetric:
        down = up = min(down, up)
    atoms = h * np.arange(-down, up + 1)

    def fold(rows):
        """Under symmetry a column stands for the pair of atoms ±z."""
        return (rows + rows[:, ::-1])[:, down:] / 2 if symmetric else rows

    equations = [np.ones_like(atoms)] if symmetric else [np.ones_like(atoms), atoms]
    columns = fold(np.array(equations + tests(atoms)))
    slacks = np.eye(len(columns))[:, len(equations) :]
    start = [0] if symmetric else [down, down + 1]
    start += [columns.shape[1] + k for k in range(slacks.shape[1])]
    columns, sides = np.hstack([columns, slacks]), np.ones(len(columns))
    if not symmetric:
        sides[1] = 1e-12  # A mean of exactly 0 makes the first basis degenerate.

    def best(later):
        gains = fold(np.lib.stride_tricks.sliding_window_view(later, len(atoms)))
        return simplex(np.pad(gains, [(0, 0), (0, slacks.shape[1])]), columns, sides, start)

    return induction(payoff, n, h, down, up, best, anytime, limit)


def subgaussian_tests(level):
    """The conditions of subgaussian(1) on a grid of θ, with the variance for θ near 0.

    At the largest θ they leave under 1e-4 past 4.5, and thresholds are at most 3.5 for each step.
    """
    thetas = [side * t for t in np.linspace(0, 4.5, 8 * level + 1)[1:] for side in (-1, 1)]
    return lambda z: [z**2, *(np.exp(theta * z - theta**2 / 2) for theta in thetas)]


def two_atoms(low, high, n, x):
    """A lower limit for P(M >= x) under iid(bounded(low, high)): the best law of two atoms with
    which k steps up and n - k steps down land on x."""
    k, lower = np.arange(1, n + 1)[:, None], np.linspace(low, 0, 2000, endpoint=False)
    upper = (x - (n - k) * lower) / k
    return np.max(stats.binom.sf(k - 1, n, lower / (lower - upper)) * (upper <= high + TIE))
