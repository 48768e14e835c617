"""Check random claims whose truth is known, and count the verdicts that are right."""

import argparse
import itertools
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from problems import KINDS, REFINED, Problem, draw

import martingauge as mg


class Outcome(NamedTuple):
    """A claim's verdict. `seconds` is CPU time."""

    kind: str
    problem: Problem
    factor: float
    status: str
    headline: str
    limits: tuple
    seconds: float

    @property
    def right(self):
        return self.status in (("refuted",) if self.factor < 1 else ("proved", "supported"))

    @property
    def unsound(self):
        """Whether a false claim passed, or a true one was refuted."""
        return not self.right and self.status in ("proved", "supported", "refuted")

    @property
    def bracketed(self):
        """Whether the limits hold the truth, where the parameters are fixed."""
        problem, (lower, upper) = self.problem, self.limits
        if any(isinstance(v, str) for v in problem.params.values()):
            return True
        if problem.form == "complement":
            lower, upper = (None if end is None else 1 - end for end in (upper, lower))
        return (lower is None or lower <= problem.truth * (1 + problem.error)) and (
            upper is None or upper >= problem.truth * (1 - min(problem.error, REFINED))
        )

    def __str__(self):
        line = (
            f"{self.kind:18} {self.factor:4} {self.problem.truth:11.6g} {self.status:12} "
            f"{self.seconds:6.2f} s {'RIGHT' if self.right else 'WRONG'}"
        )
        if not self.bracketed:
            line += f", the limits {self.limits} MISS the truth"
        if self.right and self.bracketed:
            return line
        return f"{line}\n\n# {self.headline}\n{self.problem.file(self.factor)}"


def claims(seed, count, kinds):
    """That many claims, as (kind, problem, factor), with the kinds taken in turn."""
    problems = ((kind, draw(seed, kind, index)) for index in itertools.count() for kind in kinds)
    each = ((kind, problem, factor) for kind, problem in problems for factor in problem.factors)
    return itertools.islice(each, count)


def decide(claim):
    _, problem, factor = claim
    start = time.process_time()
    try:
        verdict = mg.check(mg.Claim.loads(problem.file(factor)), workers=1)
    except Exception as error:  # A crash is one wrong verdict, and the others are still wanted.
        return Outcome(*claim, "error", repr(error), (None, None), time.process_time() - start)
    limits = verdict.worst_lower, verdict.worst_upper
    return Outcome(*claim, verdict.status, verdict.headline, limits, time.process_time() - start)


def outcomes(seed, count, kinds=tuple(KINDS), jobs=1):
    if jobs == 1:
        yield from map(decide, claims(seed, count, kinds))
        return
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(decide, claims(seed, count, kinds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=336, help="verdicts: about 4 to a problem")
    parser.add_argument("--kind", nargs="+", action="extend", choices=KINDS)
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    given = parser.parse_args()
    tally = {kind: Counter() for kind in [*(given.kind or KINDS), "all"]}
    for outcome in outcomes(given.seed, given.count, given.kind or KINDS, given.jobs):
        print(outcome, flush=True)
        counts = {"verdicts": 1, "right": outcome.right, "unsound": outcome.unsound}
        counts |= {"limits miss": not outcome.bracketed, "seconds": outcome.seconds}
        tally[outcome.kind].update(counts)
        tally["all"].update(counts)
    print("\n" + " " * 18 + "".join(f"{name:>12}" for name in tally["all"]))
    for kind, counts in tally.items():
        if counts:
            print(f"{kind:18}" + "".join(f"{value:12.0f}" for value in counts.values()))
    return int(tally["all"]["right"] < given.count or tally["all"]["limits miss"] > 0)


if __name__ == "__main__":
    sys.exit(main())
