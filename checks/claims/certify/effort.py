"""The two judges of a search for a proof, floats and the prover, and the work that they may do.

Work is counted and never timed, so that a claim always gets the same search. Its unit is the
prover's, which is a microsecond or two.
"""

from contextlib import suppress
from itertools import chain

from martingauge.checks.claims.certify.screening import Sample, sample_of
from martingauge.theory.certificate import Argument
from martingauge.theory.kernel.certificates.arguments import (
    Question,
    answers,
    is_settled,
    questions,
)
from martingauge.theory.kernel.certificates.context import Context, RuleError
from martingauge.theory.language import Apply
from martingauge.theory.language.tree import walk
from martingauge.theory.prover import Finding

#: For one sample, for each operation evaluated on one, and for each that is simplified.
SAMPLE_WORK, SCREEN_WORK, ALGEBRA_WORK = 4000, 6, 60


class OutOfWorkError(Exception):
    """The search for a proof has done all the work that it may."""


class Effort:
    """`patience` is the work of one call of the prover. `was_cut_short` says that one used it up.

    `refutations` counts the questions that passed the floats and that the prover found false.
    """

    def __init__(self, work: float, patience: int) -> None:
        self.left, self.patience = work, patience
        self.was_cut_short, self.refutations = False, 0
        self._seen: set[Question | Context] = set()

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise OutOfWorkError

    def sample(self, context: Context) -> Sample:
        if context not in self._seen:
            self._seen.add(context)
            self.spend(SAMPLE_WORK)
        return sample_of(context)

    def holds(self, context: Context, claim: Apply, where_defined: bool = False) -> bool:
        """Whether floats find no fault with it.

        An equation within it, as in a factor (T == k), is seldom met by chance. So each gets
        points of its own.
        """
        context.admit(claim)
        parts = (part for side in claim.args for part in walk(side))
        equations = dict.fromkeys(x for x in parts if isinstance(x, Apply) and x.op == "==")
        for each in chain([context], map(context.assuming, equations)):
            self.spend(SCREEN_WORK * claim.size)
            if not self.sample(each).holds(claim, where_defined):
                return False
        return True

    def objection(self, context: Context, claim: Apply, argument: Argument) -> Finding | None:
        """None if the kernel accepts the argument, and else the first answer that is open."""
        with suppress(RuleError):
            for question in questions(context, claim, argument):
                self.spend(0)
                found = answers(question, self.patience)
                if question not in self._seen:
                    self._seen.add(question)
                    self.left -= sum(finding.work for finding in found)
                if not is_settled(last := found[-1]):
                    self.was_cut_short |= last.status == "inconclusive"
                    self.refutations += last.status == "refuted"
                    return last
            return None
        return Finding("inconclusive", "The argument does not fit the obligation.")

    def accepted(self, context: Context, claim: Apply, argument: Argument) -> Argument | None:
        return argument if self.objection(context, claim, argument) is None else None
