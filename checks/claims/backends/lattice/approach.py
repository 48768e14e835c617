"""Steps that shrink as an event comes near, so that few are needed and next to none overshoots."""

from martingauge.theory.language import Apply, Name, Node, substitute
from martingauge.theory.language.tree import number
from martingauge.theory.laws import formula
from martingauge.theory.process import Assign

SIZE = Name("size of the next step")
MARGIN = 3.5  # standard deviations of a step; it covers so much once in 4,000 times
#: The factors of a binary search among eight sizes. The least is 1/250 of the longest, and
#: overshoots by under 1% of a probability of 1e-6.
CUTS = (2.2**4, 2.2**2, 2.2)
#: About how many steps a path takes to close in on the event, once it is near.
CLOSING_IN = 250


def approach_lines(event: Node, position: str, longest: Node, sd: float) -> tuple[Assign, ...]:
    """Lines that give SIZE: a scale of at most `longest`, at which the event is MARGIN steps away.

    `position` names M, and one draw has the standard deviation `sd`.
    """
    lines = [Assign(SIZE.name, longest)]
    for cut in CUTS:
        offset = Apply("*", (number(MARGIN * sd * CUTS[-1] / cut), SIZE))
        sides = (substitute(event, {position: Apply(x, (Name(position), offset))}) for x in "+-")
        known: dict[str, Node] = {
            "size": SIZE,
            "near": Apply("or", tuple(sides)),
            "lost": number(1 - 1 / cut),
        }
        lines.append(Assign(SIZE.name, substitute(formula("size*(1 - lost*near)"), known)))
    return tuple(lines)
