"""The law of each arm's values: its atoms if it has any, and draws from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import scipy

from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.policies.policy import LawPolicy
from martingauge.checks.claims.process_table.laws import read_draw
from martingauge.checks.claims.process_table.lowering import lowered
from martingauge.checks.claims.reader import Reader, at_key
from martingauge.theory.errors import InputError
from martingauge.theory.kernel.membership import contains
from martingauge.theory.language import Apply, Name, Node, substitute
from martingauge.theory.language.building import ZERO, plus
from martingauge.theory.language.domain import (
    ALL_REALS,
    Domain,
    ExactPoint,
    Parameter,
    reduced,
    values_at,
)
from martingauge.theory.language.elements import ARRAY_EXACT, ARRAY_FLOATS
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.language.tree import number, rewrite
from martingauge.theory.process import AnyLaw, Distribution, Draw, Process
from martingauge.theory.process.arguments import require_valid
from martingauge.theory.process.place import Place

UNNAMED = "the given distribution"
MOST_ARMS = 20  # more are slow to draw, and have far too many samples to list
MOST_ATOMS = 5000  # of a lattice; each point of a search needs the mass of all of them
#: A lattice is cut where its masses fall under this. A geometric law's do within 40 deviations.
LEAST_MASS, DEVIATIONS = 1e-17, 40
#: Continuous data with a smaller spread, relative to their mean, keep under half of their digits.
LEAST_SPREAD = 1e-8
LARGEST_VALUE = 1e150  # whose square floats still hold
#: Masses whose formula in the table of laws overflows floats at large arguments.
IN_LOGARITHMS = {
    "Binomial": "exp(logfactorial(n) - logfactorial(z) - logfactorial(n - z)"
    " + xlogy(z, p) + xlogy(n - z, 1 - p))"
}


@dataclass(frozen=True)
class NamedLaw:
    """A law of the claim language. It may stand for a member of the class in the draw `within`."""

    law: Distribution
    within: Draw | None = None

    @classmethod
    def member(cls, policy: LawPolicy, draw: Draw) -> NamedLaw:
        assert policy.member is not None
        args = policy.member.args
        for line in reversed(policy.lines):
            args = tuple(substitute(x, {line.name: line.value}) for x in args)
        return cls(replace(policy.member, args=args), draw)

    @property
    def is_discrete(self) -> bool:
        return bool(self.law.kind.atoms or self.law.kind.mass)

    def usable(self, batch: Batch, widest: float) -> Array:
        """Where it is a member of its class, as far as floats show, and floats can hold its draws.

        Its variance may not pass `widest`. Arguments that give no law are the claim's fault, unless
        they are a search's.
        """
        law = self.law
        if self.within is None:
            with at_key("data", law):
                require_valid(Draw("X", law), batch, known=True)
        tests = [law.formula(law.kind.requires)] if self.within else []
        if self.within and isinstance(self.within.laws, AnyLaw):
            tests.append(self.within.laws.membership(law.atoms))
        found = np.True_
        for test in tests:
            found = found & (np.asarray(ARRAY_FLOATS.evaluate(test, batch)) == 1)
        if law.kind.atoms and not self.within:
            return np.asarray(found)
        moments = (law.formula(x) for x in (law.kind.mean, law.kind.variance))
        mean, variance = (np.asarray(ARRAY_FLOATS.evaluate(x, batch)) for x in moments)
        is_blurred = (variance > 0) & (variance < (LEAST_SPREAD * mean) ** 2) & (not law.kind.mass)
        return np.asarray(found & ~is_blurred & ~(variance > widest))

    def is_lost(self, samples: Array) -> bool:
        """Whether these draws have overflowed, or are continuous and have been rounded to ties."""
        first = samples.ravel()[:1000]
        are_tied = not self.is_discrete and len(np.unique(first)) < 0.99 * len(first)
        return are_tied or not (abs(samples) < LARGEST_VALUE).all()

    def is_member(self, point: ExactPoint) -> bool:
        """Whether the kernel confirms that. A class's normal members are so by construction."""
        if self.within is None or not self.law.atoms:
            return True
        values = values_at(point)
        atoms = [[ARRAY_EXACT.evaluate(x, values) for x in atom] for atom in self.law.atoms]
        return contains(self.within, [(z, p) for z, p in atoms], values)

    def atoms(self, batch: Batch) -> Array | None:
        """Its values, if they are few enough and the same at all of these points."""
        law, kind = self.law, self.law.kind
        if kind.atoms:
            values = self._typed(ARRAY_FLOATS.evaluate(law.formula(kind.atoms[0]), batch).data)
            if values.ndim != 2:
                raise InputError("data: each value must be a number, and not an array.")
            return np.unique(values[:, 0]) if (values == values[:, :1]).all() else None
        if not kind.mass:
            return None
        low, high, mean, variance = (
            evaluate(law.formula(x), batch) for x in (*kind.support, kind.mean, kind.variance)
        )
        reach = DEVIATIONS * (np.sqrt(variance) + 1)
        low, high = np.maximum(low, mean - reach).min(), np.minimum(high, mean + reach).max()
        if not high - low < MOST_ATOMS:
            return None
        values = np.arange(np.floor(low), high + 1)
        kept = np.flatnonzero(self.masses(values, batch).max(axis=1) > LEAST_MASS)
        return self._typed(values[kept[0] : kept[-1] + 1])

    def masses(self, atoms: Array, batch: Batch) -> Array:
        """The probabilities of `atoms`, with a column for each point or one for all."""
        law, kind, z = self.law, self.law.kind, atoms[:, None].astype(float)
        if kind.atoms:
            values, masses = (ARRAY_FLOATS.evaluate(law.formula(x), batch).data for x in kind.atoms)
            values, masses = np.broadcast_arrays(self._typed(values), np.maximum(masses, 0))
            return np.array([(masses * (values == atom)).sum(axis=0) for atom in atoms])
        mass = law.formula(IN_LOGARITHMS.get(law.name, kind.mass), z=Name("an atom"))
        low, high = (evaluate(law.formula(x), batch) for x in kind.support)
        found = np.nan_to_num(evaluate(mass, {**batch, "an atom": z}))  # log 0 is NaN
        return np.where((low <= z) & (z <= high), found, 0.0)

    def sampler(self, point: Point, n: int) -> Callable[[np.random.Generator, int], Array]:
        """Draws samples of n values, as the rows of an array."""
        from martingauge.sim.simulation import Simulation  # numba is slow to load

        process = Process(step=(Draw("X", self.law, (number(n),)),)).clocked()
        run = Simulation(process, point).prepare(1, ("X",))
        return lambda rng, size: self._typed(run(rng, size, False)["X"].reshape(size, n))

    def _typed(self, values: Array) -> Array:
        """Counts are ints. An atom that rounding has moved off a short decimal is put back."""
        if self.law.name != "Discrete":
            return values.astype(np.int64) if self.is_discrete else values
        short = np.round(values, 10)
        return np.where(abs(values - short) <= 1e-15 * abs(values), short, values) + 0.0

    def written(self, point: ExactPoint) -> str:
        """As `data` would give it. A member of a class has its numbers at this point."""

        def worked_out(part: Node) -> Node | None:
            return None if getattr(part, "op", "") == "list" else reduced(substitute(part, point))

        if not self.within:
            return str(self.law)
        law = replace(self.law, args=tuple(rewrite(x, worked_out) for x in self.law.args))
        merged: dict[Node, Node] = {}
        for value, mass in (atom for atom in law.atoms if atom[1] != ZERO):
            merged[value] = reduced(plus(merged.get(value, ZERO), mass))
        lists = (Apply("list", (*x,)) for x in (merged, merged.values()))
        return str(replace(law, args=tuple(lists)) if merged else law)


@dataclass(frozen=True, eq=False)
class ForeignLaw:
    """A distribution of SciPy or of PyMC. It has no parameters, and belongs to no class."""

    given: Any
    within: None = None

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.given, "rvs") and hasattr(self.given, "pmf")

    def usable(self, batch: Batch, widest: float) -> Array:
        return np.asarray(True)

    def is_lost(self, samples: Array) -> bool:
        return not np.isfinite(samples).all()

    def is_member(self, point: ExactPoint) -> bool:
        return True

    def atoms(self, batch: Batch) -> Array | None:
        if not self.is_discrete:
            return None
        low, high = self.given.support()
        reach = DEVIATIONS * (self.given.std() + 1)
        if not reach < MOST_ATOMS / 2:
            return None
        steps = np.arange(-int(reach), int(reach) + 1)
        values = np.clip(self.given.ppf(0.5) + steps, low, high)
        values = np.unique(values[self.given.pmf(values) > LEAST_MASS])
        if not abs(self.given.pmf(values).sum() - 1) < 1e-12:  # its atoms are no lattice
            return None
        return values if (values % 1).any() else values.astype(np.int64)

    def masses(self, atoms: Array, batch: Batch) -> Array:
        return np.asarray(self.given.pmf(atoms))[:, None]

    def sampler(self, point: Point, n: int) -> Callable[[np.random.Generator, int], Array]:
        return lambda rng, size: np.reshape(self.draw(rng, size * n), (size, n))

    @cached_property
    def draw(self) -> Callable[[np.random.Generator, int], Any]:
        if hasattr(self.given, "rvs"):
            return lambda rng, size: self.given.rvs(size=size, random_state=rng)
        if hasattr(self.given, "sample"):
            return lambda rng, size: self.given.sample(size, rng=rng)
        import pytensor
        from pymc.distributions.shape_utils import change_dist_size
        from pymc.pytensorf import find_rng_nodes, reseed_rngs
        from pytensor.graph import ancestors
        from pytensor.tensor.random.op import RNGConsumerOp
        from pytensor.tensor.shape import Shape

        count = pytensor.tensor.lscalar()
        values = change_dist_size(self.given, (count,), expand=self.given.ndim > 0)
        shapes = [x for x in ancestors([values]) if x.owner and isinstance(x.owner.op, Shape)]
        for part in ancestors([values], blockers=shapes):
            is_drawn = part.owner and isinstance(part.owner.op, RNGConsumerOp)
            if is_drawn and count not in ancestors([part]):
                raise ValueError("a parameter is random, so it may be shared by a sample's values")
        function, streams = pytensor.function([count], values, "FAST_COMPILE"), [values]

        def draw(rng: np.random.Generator, size: int) -> Any:
            reseed_rngs(find_rng_nodes(streams), int(rng.integers(2**63)))
            return function(size)

        return draw

    def written(self, point: ExactPoint) -> str:
        """SciPy's call that makes it, if there is one."""
        given, family = self.given, getattr(self.given, "dist", self.given)
        if type(given) is getattr(scipy.stats, type(given).__name__, None) and hasattr(
            given, "sample"
        ):
            return (
                f"scipy.stats.{given}" if str(given).startswith(type(given).__name__) else UNNAMED
            )
        name = str(getattr(family, "name", ""))
        if type(family) is not type(getattr(scipy.stats, name, None)):
            return UNNAMED
        args = [repr(np.asarray(x).tolist()) for x in getattr(given, "args", ())]
        args += (f"{k}={np.asarray(x).tolist()!r}" for k, x in getattr(given, "kwds", {}).items())
        return f"scipy.stats.{name}({', '.join(args)})"


Arm = NamedLaw | ForeignLaw


@dataclass(frozen=True)
class Data:
    """The arms, and the domain of their parameters. An arm that is a `Draw` has a class of laws."""

    arms: tuple[Arm | Draw, ...]
    domain: Domain

    @property
    def written(self) -> list[str]:
        return [str(x.laws) if isinstance(x, Draw) else x.written({}) for x in self.arms]

    @property
    def formulas(self) -> list[Node]:
        """Those of the laws, of the ranges and of `where`."""
        named = (x.law.args for x in self.arms if isinstance(x, NamedLaw))
        classes = (x.formulas for x in self.arms if isinstance(x, Draw))
        ranges = (x.formulas for x in self.domain.parameters)
        return [*chain(*named, *classes, *ranges), *filter(None, [self.domain.where])]


def read_data(data: Any, reader: Reader, domain: Domain) -> Data:
    """The domain gains each mean that a class reads and leaves free."""
    given: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not 1 <= len(given) <= MOST_ARMS:
        raise InputError(f"data: a list needs 1 to {MOST_ARMS} arms.")
    arms, parameters = list[Arm | Draw](), list(domain.parameters)
    for place, written in enumerate(given, 1):
        if not isinstance(written, str):
            arms.append(_foreign(written))
            continue
        with at_key("data", written):
            checked = partial(reader.in_a_line, known=reader.declared)
            draw = read_draw(written, Name("X"), reader, checked)
        draw = replace(draw, name=f"X{place}", place=Place("data", 0, written))
        process = lowered(Process(step=(draw,)), ())
        (draw,) = process.draws
        if draw.shape:
            raise InputError("data: each value is one number, and n counts them. Give no shape.")
        parameters += (Parameter(x.name, interval=ALL_REALS, implied=True) for x in process.choices)
        arms.append(NamedLaw(draw.laws) if isinstance(draw.laws, Distribution) else draw)
    return Data(tuple(arms), replace(domain, parameters=tuple(parameters)))


def _foreign(given: Any) -> ForeignLaw:
    kinds = 'a law in quotes, such as "Normal(0, 1)", or a SciPy or PyMC distribution of one number'
    if not any(hasattr(given, member) for member in ("rvs", "sample", "owner")):
        raise InputError(f"data: must be {kinds}, not {type(given).__name__}.")
    try:
        shape = np.shape((law := ForeignLaw(given)).draw(np.random.default_rng(0), 3))
    except Exception as error:  # whatever that library raises
        raise InputError(f"data: must be {kinds}. Drawing from it raised {error!r}.") from error
    if shape != (3,):
        raise InputError(f"data: must be {kinds}. Three draws of this have the shape {shape}.")
    return law
