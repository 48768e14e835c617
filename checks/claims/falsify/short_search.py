"""The search that follows a proof. It looks only for the tightness, and stops early.

A bound on a tail is often tightest after a few steps, whose points are also the cheapest, so those
get work of their own. The costly backends reach longer horizons and richer policies, at
several times the cost of the proof, and seldom add much.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from martingauge.checks.claims.falsify.candidates import IN_LOGS, IN_THE_TAIL, TIGHTNESS, Candidate
from martingauge.checks.claims.falsify.falsifier import SHARING, DecidedCase, Falsifier
from martingauge.checks.claims.falsify.line_search import LineSearch
from martingauge.checks.claims.falsify.scheduler import Round, rigorous_backends
from martingauge.checks.claims.falsify.second_look import ALL_BUT_TIGHT, closest_cases

FEW_STEPS = 3
TIGHT = 0.998  # no score of a proved claim is over 1, so one over this has converged
SHORT = 0.25  # the share of a polish that shows whether a lead is worth more


def short_search(falsifier: Falsifier) -> Iterator[DecidedCase]:
    """The closest cases of a proved claim. Costly rounds go on until one is `tight_enough`."""
    tuning, processes = falsifier.resources.tuning, falsifier.inequality.statement.processes
    headline = IN_THE_TAIL if falsifier.inequality.bounds_a_probability else TIGHTNESS
    # For the headline's case, several leads get a short polish, and then the best a long one.
    polishes = (headline, tuning.leads, SHORT), (headline, 1, 1.0), (TIGHTNESS, 1, 1.0)

    def reaches(objective: int, level: float) -> bool:
        leads = [_leads(falsifier.of(process), objective)[:1] for process in processes]
        return all(leads) and max(x.scores[objective] for ((x, _),) in leads) >= level

    first, *later = (round for round in falsifier.scheduler.rounds() if round.support)
    searches = _explored(falsifier, replace(first, longest=FEW_STEPS))
    for round in (first, *later):
        is_cheap = round.backends is rigorous_backends
        if reaches(headline, ALL_BUT_TIGHT) or (
            not is_cheap and reaches(TIGHTNESS, tuning.tight_enough)
        ):
            break
        searches += _explored(falsifier, round)
        for objective, count, share in polishes:
            for lead, search in _leads(searches, objective)[:count]:
                if not reaches(objective, ALL_BUT_TIGHT):
                    deque(
                        search.polish(lead, objective, share * tuning.polish, share > SHORT),
                        maxlen=0,
                    )
        searches = []
    return chain.from_iterable(closest_cases(falsifier, process) for process in processes)


def _explored(falsifier: Falsifier, round: Round) -> list[LineSearch]:
    """The round's searches. They pursue what the verdict shows, until that can get no higher."""
    searches, is_tail = (
        falsifier.scheduler.schedule(round),
        falsifier.inequality.bounds_a_probability,
    )
    for search in searches:
        share = (2.0 if search.task.policy.priority else 0.5) / len(searches) ** SHARING
        search.objectives = (IN_THE_TAIL, TIGHTNESS) if is_tail else (TIGHTNESS, IN_LOGS)
        for _ in search.explore(share * falsifier.resources.tuning.explore):
            if search.incumbents.highest[list(search.objectives)].min() > TIGHT:
                break
    return searches


def _leads(searches: list[LineSearch], objective: int) -> list[tuple[Candidate, LineSearch]]:
    leads = [(lead, search) for search in searches for lead in search.incumbents.top(objective)]
    return sorted(leads, key=lambda lead: -lead[0].scores[objective])
