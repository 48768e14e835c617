"""Whether a mean may gain from atoms that are too rare for floats, judged in ball arithmetic."""

from __future__ import annotations

from functools import partial
from itertools import product

import numpy as np

from martingauge.checks.claims.backends.base import Backend
from martingauge.checks.claims.backends.control.plans import Plan
from martingauge.theory.classes import LawClass
from martingauge.theory.kernel.transitions import State, Transitions
from martingauge.theory.language import exact as ex
from martingauge.theory.language import spans
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.tree import Apply, number
from martingauge.theory.process import Choose, Draw

MASSES = tuple(Apply("exp", (number(-depth),)) for depth in (10**3, 10**5, 10**9))
LONGEST_RUN = 8  # of such atoms in a row


def gains_far_out(backend: Backend, point: ExactPoint, plan: Plan, size: float) -> bool:
    """Whether a run of the farthest atoms that can bear some mass is worth more than `size`."""
    inequality, algebra = backend.inequality, backend.evaluators.exact
    (draw,) = backend.task.source.draws
    assert isinstance(draw.laws, LawClass)
    laws, values = draw.laws.substituted(point), backend.evaluators.values(point)
    pairs = zip(inequality.integrands, inequality.events, strict=True)
    if not (means := [node for node, is_event in pairs if not is_event]):
        return False
    scale = plan.scales.option(int(np.argmax([abs(float(pick)) for pick in plan.scales.picks])))
    process = plan.dynamics.process.with_options(
        {x.name: (scale,) for x in backend.task.source.choices}
    )
    steps = Transitions(process, means, values, algebra)
    functions, chosen = list(map(steps.function, means)), steps.function(scale)

    def resolve(z: ex.Exact, line: Draw | Choose, known: State) -> State:
        if isinstance(line, Choose):
            return {line.name: chosen(known)}
        return {line.name: z, line.variance: ex.NO}

    for rarity, (sign, end) in product(MASSES, zip((-1, 1), laws.support, strict=True)):
        reach = laws.formula(f"({sign})*min(abs({end}), {laws.reach}, 1/mass)", mass=rarity)
        z, mass, state = (
            algebra.evaluate(reach, {}),
            algebra.evaluate(rarity, {}),
            steps.start.run({}),
        )
        for t in range(1, min(plan.dynamics.horizon, LONGEST_RUN) + 1):
            state = steps.state(steps.step.run(state, partial(resolve, z)))
            chance = ex.power(mass, ex.rational(t))
            worths = (ex.multiply(chance, function(state)) for function in functions)
            if any(
                ex.is_defined(x) and spans.magnitude(ex.span(x)).low > 1000 * size for x in worths
            ):
                return True
    return False
