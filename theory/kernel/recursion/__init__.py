"""Enclosures of a claim's terms, by a recursion in floats whose error has a proved bound.

| Module | Job |
|---|---|
| `dynamics` | The process as formulas, in variables that need few states |
| `chain` | Its states as cells of a lattice |
| `programs`, `loops` | Formulas on whole blocks of cells, and the steps of a distribution |
| `forward` | Means at a fixed time, a stop or a first passage; the proof of the error bound |
| `stopping` | The worst stopping time for anything but one probability |

Whatever is out of reach raises `UndecidedError`.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from martingauge.theory.kernel.recursion.chain import Chain
from martingauge.theory.kernel.recursion.dynamics import Dynamics
from martingauge.theory.kernel.recursion.forward import Distribution, values_on
from martingauge.theory.kernel.recursion.stopping import snell_envelope
from martingauge.theory.kernel.transitions import UndecidedError, Work
from martingauge.theory.language import Apply, Name, Node, names
from martingauge.theory.language import exact as ex
from martingauge.theory.language.building import ZERO, is_finite
from martingauge.theory.language.domain import ExactPoint, values_at
from martingauge.theory.language.floats import Array
from martingauge.theory.process import ANY_TIME, HORIZON, STEPS, Process

#: The masses to drop, over the number of steps, in ever more careful runs. The first leaves about
#: nine digits of an ordinary probability, and each costs about twice the one before.
NEGLIGIBLE = (1e-12, 1e-40, 1e-120, 1e-270)
EXACTLY = 0.0  # drops nothing, and computes in whole numbers
SHARP, ROUNDING = 1e-7, 1e-14  # a blur that no reader would see, and one that rounding hides
CHAIN_TIME = 400  # microseconds to set up a chain, and a distribution on it
MOST_DOTS = 250  # of the cells in which a rule stops, for a picture
Stops = Callable[[], tuple[str, Array, Array] | None]


@dataclass(frozen=True)
class Enclosures:
    """The terms in one case. Dropping less would narrow them, by the share `blur` of their size.

    If the stopping time is free, they are those of the worst one that was found, and `best`
    encloses the supremum of their weighted sum. `is_undefined` says that an integrand may be so on
    some path. `stops` gives a statistic, and the times and its values where the process stops.
    They are `in_floats` unless the run was in whole numbers.
    """

    terms: Sequence[ex.Exact]
    blur: float
    is_undefined: bool
    stops: Stops
    best: ex.Exact = None
    in_floats: bool = True

    def is_narrowed_by(self, negligible: float) -> bool:
        """Whether a run that drops only so much could tell more."""
        return not self.is_undefined if negligible == EXACTLY else self.blur > ROUNDING


class Recursion:
    """Some integrands of a process, at horizons up to `longest`. `work` is in microseconds.

    Cases that differ only in the horizon, or in parameters that neither the process nor its stop
    reads, share one run if they come in the `order` given. With `goes_on`, a path on which an event
    was undefined is followed further, which makes a first passage's lower limit the sharper one.
    """

    def __init__(
        self,
        process: Process,
        integrands: Sequence[Node],
        events: Sequence[bool],
        longest: int,
        work: Work,
        goes_on: bool = False,
    ) -> None:
        self.process, self.integrands, self.events = process, integrands, events
        self.longest, self.work, self._goes_on = longest, work, goes_on
        self._stop = process.stop_condition or ZERO
        self._dynamics = Dynamics.of(process, [*integrands, self._stop])
        self._last: tuple[Hashable, Chain] | None = None
        self._run: Distribution | None = None

    @property
    def nbytes(self) -> int:
        """The size of the run that is kept for the next case."""
        return self._run.nbytes if self._run else 0

    def order(self, points: Sequence[ExactPoint]) -> list[int]:
        """The places of some cases, in the order in which they share most."""
        if len(points) == 1:
            return [0]
        read = sorted(self.process.free_names)
        if self.process.stop == ANY_TIME or self._passage(()):
            read += sorted(names(*self.integrands) & points[0].keys())
        keys = [
            (str([x[name] for name in read]), ex.EXACT.evaluate(x[HORIZON], {})) for x in points
        ]
        return sorted(range(len(points)), key=keys.__getitem__)

    def enclosures(
        self, point: ExactPoint, weights: Sequence[ex.Exact], negligible: float
    ) -> Enclosures:
        """A free stopping time is to make the sum of the terms with these `weights` large."""
        values = values_at(point)
        horizon, negligible = int(values[HORIZON].p), negligible / self.longest
        if not all(map(is_finite, point.values())) or not 1 <= horizon <= self.longest:
            raise UndecidedError
        with np.errstate(all="ignore"):
            if passage := self._passage(weights):
                dynamics, event, is_negated = passage
                run = self._distribution(
                    self._chain(dynamics, [event], point), negligible, horizon, True
                )
                mean = run.passage()
                term = ex.subtract(ex.YES, mean.value) if is_negated else mean.value
                best = ex.multiply(weights[0], term) if weights else None
                stops = self._stops(run.chain, run.stopped()[0])
                return Enclosures(
                    [term], mean.blur, run.is_undefined, stops, best, not run.is_exact
                )
            chain = self._chain(self._dynamics, [*self.integrands, self._stop], point)
            integrands = list(zip(chain.formulas, self.events, strict=False))
            if self.process.stop != ANY_TIME:
                run = self._distribution(chain, negligible, horizon, False)
                means = [run.mean(node, event, values, self.work) for node, event in integrands]
                terms, blur = [x.value for x in means], max(x.blur for x in means)
                stops = self._stops(chain, run.stopped()[0])
                return Enclosures(terms, blur, run.is_undefined, stops, in_floats=not run.is_exact)
            if negligible == EXACTLY:
                raise UndecidedError
            found = snell_envelope(
                chain, integrands, weights, values, horizon, negligible, self.work
            )
            low, high = map(float, ex.span(found.best))
            blur = (high - low) / max(abs(low), abs(high))
            stops = self._stops(chain, found.stops)
            return Enclosures(found.terms, blur, found.is_undefined, stops, found.best)

    def _passage(self, weights: Sequence[ex.Exact]) -> tuple[Dynamics, Node, bool] | None:
        """An event whose first passage has the probability of the only term, or of its negation.

        No stopping time makes an event likelier than the first step at which it holds.
        """
        if tuple(self.events) != (True,) or self.process.stop_condition is not None:
            return None
        ways = {False: self.integrands[0], True: Apply("not", (self.integrands[0],))}
        if self.process.stop == ANY_TIME:
            is_negated = ex.less(weights[0], ex.NO)
            if not ex.surely(is_negated) and not ex.surely_not(is_negated):
                raise UndecidedError
            event = ways[ex.surely(is_negated)]
            found = self._dynamics.first_passage(event) or (self._dynamics, event)
            return *found, ex.surely(is_negated)
        passages = ((self._dynamics.first_passage(x), negated) for negated, x in ways.items())
        return next(((*found, negated) for found, negated in passages if found), None)

    def _chain(self, dynamics: Dynamics, formulas: list[Node], point: ExactPoint) -> Chain:
        read = self.process.free_names | (names(formulas[-1]) & point.keys())
        own = {name: point[name] for name in sorted(read)}
        key = formulas[-1], *own.values()
        if self._last is None or self._last[0] != key:
            self.work.take(CHAIN_TIME)
            self._last = key, Chain(dynamics, formulas, values_at(own), self.longest, self.work)
        return self._last[1]

    def _distribution(
        self, chain: Chain, negligible: float, horizon: int, is_passage: bool
    ) -> Distribution:
        run, self._run = self._run, None  # one that gives up is not kept
        if not run or run.chain is not chain or run.negligible != negligible or run.time > horizon:
            run = Distribution(chain, negligible, is_passage, self._goes_on)
        run.advance(horizon, self.work)
        self._run = run
        return run

    def _stops(self, chain: Chain, cells: Array) -> Stops:
        """A case outlives its run, so it keeps a few of the cells and nothing of the run."""
        shown = {*chain.levels, *chain.phase_names} - {STEPS}
        name = next((name for name in self.process.outputs if name in shown), None)
        if name is None or self.process.stop is None:
            return lambda: None
        few = cells[:: len(cells) // MOST_DOTS | 1].copy()  # an odd stride, for two sides
        return partial(_dots, chain, name, few)


def _dots(chain: Chain, name: str, cells: Array) -> tuple[str, Array, Array]:
    ends, _ = values_on(chain, Name(name), False, {}, cells, Work(np.inf))
    return name, cells[:, 0].astype(float), ends.mean(axis=1)
