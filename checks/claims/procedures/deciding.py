"""The verdict on a `Coverage` or a `Significance`. It is never a proof: no kernel reads code."""

from collections.abc import Callable

from martingauge.checks.claims.engine import arithmetic
from martingauge.checks.claims.evaluators import Evaluators
from martingauge.checks.claims.falsify.emptiness import require_laws
from martingauge.checks.claims.procedures import describe
from martingauge.checks.claims.procedures.calls import Function, global_generators
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.procedures.search import Search
from martingauge.checks.claims.resources import Resources
from martingauge.checks.claims.space import NoPointFoundError, SearchSpace
from martingauge.checks.context import Context
from martingauge.checks.evidence import Counterexample, Evidence, Gap, Support, conclude
from martingauge.checks.verdict import Verdict
from martingauge.theory.process import Draw, Process

UNCONFIRMED = "exact arithmetic does not confirm the law of a violation; give that law as data"


def decide(
    claim: ProcedureClaim,
    context: Context,
    id: str = "claim",
    watch: Callable[[int, int], None] | None = None,
) -> Verdict:
    """`watch` is told now and then how many calls are spent, and of how many."""
    resources = Resources(context, id)
    with arithmetic(), global_generators(resources.rng("global")):
        space = SearchSpace(claim.model.domain, Evaluators(claim.statement))
        search = Search(space, Function(claim, resources, watch), resources)
        try:
            evidence = _evidence(search)
        except NoPointFoundError as error:
            evidence = [Gap(str(error))]
        conclusion = conclude(evidence)
        found = describe.fields(search, conclusion.status, conclusion.reason)
    statement = describe.restatement(claim)
    return conclusion.verdict(
        **found,
        id=id,
        title=claim.name,
        source=claim.source,
        expected=claim.expect,
        statement=statement,
    )


def _evidence(search: Search) -> list[Evidence]:
    search.space.require_points()
    classes = tuple(arm for arm in search.claim.model.arms if isinstance(arm, Draw))
    require_laws(Process(step=classes).clocked(), search.space)
    search.run()
    if (rate := search.violation) is None:
        is_blind = search.is_partial and not any(x.value for x in search.rates)
        return [*map(Gap, search.gaps()), Support(low_power=is_blind)]
    point = rate.spot.family.space.exact(rate.spot.point)
    if point is None or not all(arm.is_member(point) for arm in rate.spot.family.arms):
        return [Gap(UNCONFIRMED)]
    return [Counterexample(describe.witness_of(search, rate))]
