"""The lines of a simulator that follow a policy given as a table. The tables are data."""

import numpy as np

from martingauge.sim.process import Simulator
from martingauge.theory.language import Apply, Name, Node
from martingauge.theory.process import STEPS
from martingauge.theory.solvers.rule import GridPolicy, Rule

CELL = "half + max(-half, min(half, floor(position/cells(level) + 1/2)))"
PARTS = ("level", "move", "stride", "half", "moves", "variances", "cells", "scales", "low", "high")
OWN = {x: f"rule's {x}" for x in PARTS}


def _only_stops(rule: Rule) -> bool:
    """Whether all of a rule's moves are alike, so that it only chooses when to stop."""
    first = rule.moves[0, rule.lattice.half]
    return bool(first and np.all((rule.moves == 0) | (rule.moves == first)))


def scale_lines(rule: Rule, scale: str) -> Simulator:
    """The lines that give `scale` its value before a draw, and go up the lattice."""
    first, variances = int(rule.moves[0, rule.lattice.half]), rule.lattice.variances
    # Where all moves are alike the scale need not wait for the look-up, which is far quicker.
    if _only_stops(rule):
        rises = np.pad(variances[abs(first) :] - variances[: -abs(first)], (abs(first), 0))
        return Simulator.of(
            start={"level": "0"},
            step={"level": "level + stride", "s": "scales(level)"},
            params={"stride": float(abs(first))},
            tables={"scales": np.sign(first) * np.sqrt(rises)},
        ).renamed({**OWN, "s": scale})
    rise = "variances(level + abs(move)) - variances(level)"
    return Simulator.of(
        start={"level": "0", "move": "stride"},
        step={"s": f"where(move < 0, -1, 1) * sqrt({rise})", "level": "level + abs(move)"},
        params={"stride": float(first)},
        tables={"variances": variances},
    ).renamed({**OWN, "s": scale})


def next_move(rule: Rule, position: str) -> Simulator:
    """After the step, look up the next move. A rule that stops at once takes one step of 0."""
    lattice, going = rule.lattice, rule.moves != 0
    cells, counts = lattice.widths * lattice.spacing, going.sum(axis=1)
    first, end = going.argmax(axis=1), going.shape[1] - going[:, ::-1].argmax(axis=1)
    if _only_stops(rule) and np.all((counts == 0) | (counts == end - first)):
        # It goes on within one interval at each level, and two comparisons replace the look-up.
        edges = np.concatenate([[-np.inf], np.arange(-lattice.half, lattice.half) + 0.5, [np.inf]])
        return Simulator.of(
            stop="position < low(level) or position >= high(level)",
            tables={"low": cells * edges[first], "high": cells * edges[first + counts]},
        ).renamed({**OWN, "position": position})
    return Simulator.of(
        step={"move": f"moves(level*(2*half + 1) + {CELL})"},
        stop="move == 0",
        params={"half": lattice.half},
        tables={"moves": rule.moves, "cells": cells},
    ).renamed({**OWN, "position": position})


def grid_lines(policy: GridPolicy) -> Simulator:
    """Look up the policy's value and its stop, at the start and after each step.

    Each table holds all times end to end, and another says where each time begins in it.
    """
    times = range(len(policy.axes))
    lines: dict[str, str | Node] = {"time": "min(steps, latest)", "cell0": "0"}
    tables = {
        "values": np.concatenate([np.ravel(x) for x in policy.values], dtype=float),
        "stops": np.concatenate([np.ravel(x) for x in policy.stops], dtype=bool),
        "firsts": np.cumsum([0.0, *map(np.size, policy.values)]),
    }
    for j in range(len(policy.statistics)):
        cuts = [policy.cuts(t, j) for t in times]
        tables[f"cuts{j}"] = np.concatenate(cuts)
        tables[f"firsts{j}"] = np.cumsum([0.0, *map(len, cuts)])
        lines |= {f"first{j}": f"firsts{j}(time)", f"end{j}": f"firsts{j}(time + 1)"}
        lines[f"node{j}"] = Apply(f"cuts{j}", tuple(Name(f"{x}{j}") for x in ("x", "first", "end")))
        lines[f"cell{j + 1}"] = f"cell{j}*(end{j} - first{j} + 1) + node{j}"
    lines |= {"entry": f"firsts(time) + cell{len(policy.statistics)}", "value": "values(entry)"}
    own = {name: f"table's {name}" for name in (*lines, *tables, "latest")}
    read = {f"x{j}": name for j, name in enumerate(policy.statistics)}
    return Simulator.of(
        start=lines, step=lines, stop="stops(entry)", params={"latest": times[-1]}, tables=tables
    ).renamed({**own, **read, "steps": STEPS, "value": GridPolicy.NAME})
