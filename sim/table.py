"""The lines of a simulator that follow a policy given as a table. The tables are data."""

import numpy as np

from martingauge.sim.process import Simulator
from martingauge.theory.language import Apply, Name, Node
from martingauge.theory.process import STEPS
from martingauge.theory.solvers.rule import GridPolicy, Rule

CELL = "half + max(-half, min(half, floor(position/cells(level) + 1/2)))"
OWN = {x: f"rule's {x}" for x in ("level", "move", "stride", "half", "moves", "variances", "cells")}


def scale_lines(rule: Rule, scale: str) -> Simulator:
    """The lines that give `scale` its value before a draw, and go up the lattice."""
    first = rule.moves[0, rule.lattice.half]
    # Where all moves are alike the scale need not wait for the look-up, which is far quicker.
    move = "stride" if np.all((rule.moves == 0) | (rule.moves == first)) else "move"
    rise = f"variances(level + abs({move})) - variances(level)"
    return Simulator.of(
        start={"level": "0", "move": "stride"},
        step={"s": f"where({move} < 0, -1, 1) * sqrt({rise})", "level": f"level + abs({move})"},
        params={"stride": float(first)},
        tables={"variances": rule.lattice.variances},
    ).renamed({**OWN, "s": scale})


def next_move(rule: Rule, position: str) -> Simulator:
    """After the step, look up the next move. A rule that stops at once takes one step of 0."""
    lattice = rule.lattice
    return Simulator.of(
        step={"move": f"moves(level*(2*half + 1) + {CELL})"},
        stop="move == 0",
        params={"half": lattice.half},
        tables={"moves": rule.moves, "cells": lattice.widths * lattice.spacing},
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
