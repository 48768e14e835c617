"""One step of a process with finite laws, in exact or ball arithmetic.

Both rules about processes rest on this. Where paths are merged, their state becomes an enclosure
of all of theirs. So a careless merge can make an answer wide, but never wrong.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from martingauge.theory.language import Node, names
from martingauge.theory.language import exact as ex
from martingauge.theory.language.tree import Algebra
from martingauge.theory.laws import Law
from martingauge.theory.process import STEPS, Choose, Draw, Interpreter, Process
from martingauge.theory.process.interpreter import Bindings

State = dict[str, ex.Exact]
#: The ways in which a draw can go: what it binds, its atom's number, and its probability.
Ways = list[tuple[Bindings, tuple[int, ex.Exact]]]


class UndecidedError(Exception):
    """Ball arithmetic cannot tell how a path goes on, or the paths are too many."""


class Work:
    """A count of the work that may still be done."""

    def __init__(self, given: float) -> None:
        self.given = self.left = given

    def take(self, work: float, foreseen: float = 0.0) -> None:
        self.left -= work
        if self.left < foreseen:
            raise UndecidedError


class Transitions:
    """A process at one point of its parameters, which keeps only what the integrands need."""

    def __init__(
        self,
        process: Process,
        integrands: Sequence[Node],
        parameters: Mapping[str, ex.Exact],
        algebra: Algebra[ex.Exact] = ex.EXACT,
    ) -> None:
        wanted = {STEPS, *names(*integrands)}
        self.kept, self.process = process.state(wanted), process.sliced(wanted)
        self.parameters, self.algebra = parameters, algebra
        self.start = Interpreter.under(algebra, self.process.start, parameters)
        self.step = Interpreter.under(algebra, self.process.step, parameters)
        stop = process.stop_condition
        self._stop = None if stop is None else self.function(stop)

    def function(self, node: Node) -> Callable[[Mapping[str, ex.Exact]], ex.Exact]:
        return self.algebra.function(node, self.parameters)

    def state(self, values: State) -> State:
        return {name: values[name] for name in self.kept if name in values}

    def stops(self, state: State) -> bool:
        """Whether the process's own stopping rule holds. Where it is undefined it does not."""
        holds = ex.NO if self._stop is None else self._stop(state)
        if not ex.surely(holds) and holds is not ex.UNDEFINED and ex.span(holds).high > 0:
            raise UndecidedError
        return ex.surely(holds)

    def ways(self, draw: Draw, law: Law, values: State) -> Ways:
        """The atoms of a finite law that may have mass. The probabilities must be a law's."""
        known = {**self.parameters, **values}
        atoms = [[self.algebra.evaluate(part, known) for part in atom] for atom in law.atoms]
        total = reduce(ex.add, (probability for _, probability in atoms), ex.NO)
        valid = all(ex.is_defined(z) and ex.surely_not(ex.less(p, ex.NO)) for z, p in atoms)
        if not valid or ex.surely_not(ex.EXACT.operations["=="](total, ex.YES)):
            raise UndecidedError
        variance = self.algebra.evaluate(law.variance, known)
        return [
            ({draw.name: z, draw.variance: variance}, (index, probability))
            for index, (z, probability) in enumerate(atoms)
            if not ex.surely_not(probability)
        ]


def chosen(choice: Choose, value: ex.Exact) -> Ways:
    """The one way in which a choice goes, once it has been made."""
    if not ex.is_defined(value):
        raise UndecidedError
    return [({choice.name: value}, (-1, ex.YES))]


def merged(first: State, second: State) -> State:
    return {name: ex.union(value, second[name]) for name, value in first.items()}


def integrand_value(value: ex.Exact, is_event: bool) -> ex.Exact:
    """An event that may be undefined counts as one that may hold or not."""
    return ex.MAYBE if is_event and not ex.is_defined(value) else value
