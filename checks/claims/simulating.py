"""A claim's process at one point, as a `Simulation` that users can draw from and get a model of."""

from collections.abc import Mapping
from numbers import Real

from martingauge.sim.simulation import Simulation
from martingauge.theory.classes import LawClass
from martingauge.theory.errors import InputError, nearest
from martingauge.theory.language import names
from martingauge.theory.language.floats import evaluate
from martingauge.theory.process import HORIZON, AnyLaw, Choose, Draw, Line, OpaqueProcess
from martingauge.theory.statement import Statement


def _point(statement: Statement, given: Mapping[str, float]) -> dict[str, float]:
    """The values given, and those of the parameters to which the claim gives just one."""
    declared, point = statement.domain.names, dict[str, float]()
    for name, value in given.items():
        if name not in declared:
            raise InputError(f"there is no parameter {name!r}.{nearest(name, declared)}")
        if not isinstance(value, Real):
            raise InputError(f"the parameter {name!r} must be a number, but is {value!r}.")
        point[name] = float(value)
    for each in statement.domain.parameters:
        if len(each.values) == 1 and names(*each.values) <= point.keys():
            point.setdefault(each.name, float(evaluate(each.values[0], point)))
    return point


def _required(point: Mapping[str, float], name: str) -> float:
    if name not in point:
        raise InputError(f"{name} has no single value. Give it one, as in {name} = 2.")
    return point[name]


def horizon_of(statement: Statement, given: Mapping[str, float]) -> int:
    if (n := _required(_point(statement, given), HORIZON)) % 1 or not n >= 1:
        raise InputError(f"n must be a whole number of steps, at least 1, but is {n:g}.")
    return int(n)


def simulation_of(statement: Statement, given: Mapping[str, float]) -> Simulation:
    """Under `stop = "any"` it runs to the horizon, which is given with each draw."""
    if len(statement.processes) != 1 or isinstance(statement.processes[0], OpaqueProcess):
        raise InputError("only a claim with a [process] table, or with one noise, has a model.")
    process = statement.written.general if statement.written else statement.processes[0]
    for line in process.lines:
        if problem := _left_to_an_adversary(line):
            raise line.place.error(problem) if line.place else InputError(problem)
    point = _point(statement, given)
    read = process.free_names if process.takes_one_step else process.free_names - {HORIZON}
    return Simulation(process, {name: _required(point, name) for name in sorted(read)})


def _left_to_an_adversary(line: Line) -> str:
    name = line.place.name if line.place else line.name
    if isinstance(line, Draw) and isinstance(line.laws, AnyLaw | LawClass):
        mend = f"Name a law, as in {name} ~ Uniform(0, 1)."
        return f"an adversary picks the law of {name}, so it cannot be drawn. {mend}"
    if isinstance(line, Choose) and len(line.options) != 1:
        mend = f"Give it a formula, as in {name} = 1, or name a law for it."
        return f"an adversary chooses {name}, so it cannot be drawn. {mend}"
    return ""
