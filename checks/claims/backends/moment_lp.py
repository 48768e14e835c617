"""One step from a class: the worst law of any number of atoms, by linear programming."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from martingauge.checks.claims.backends import costs
from martingauge.checks.claims.backends.base import (
    Backend,
    ErrorSource,
    Estimate,
    Growth,
    Offer,
    batch_of,
    exactly,
    points_of,
)
from martingauge.checks.claims.backends.outcomes import exact_evaluator, outcome_list
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.theory.classes import LawClass
from martingauge.theory.kernel.counterexample import PolicyTable, is_allowed
from martingauge.theory.kernel.transitions import UndecidedError
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.laws import discrete
from martingauge.theory.process import Choose, Draw, Interpreter

LEAST_MASS = 1e-14  # an atom with less is the solver's rounding error
#: Digits to which the atoms are rounded, and a factor on them: the simplest law first.
ROUNDINGS = ((3, 1.0), (5, 1.0), (12, 1.0), (5, 0.999))


class MomentLP(Backend):
    """The moment problem on a grid of atoms, for a claim that is affine in its terms."""

    method = "exact"
    error_source = ErrorSource.ROUNDING
    line_points = 7

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        law = task.policy.law
        if not task.draw or not law or not law.optimised or task.policy.picks_choices:
            return None
        linear = task.inequality.affine and not task.process.reads(task.draw.variance)
        return Offer(Growth.SLOWLY, longest=1) if linear else None

    def _after(self, point: Point, z: Array) -> Batch:
        """The statistics after one step that draws each of these values."""
        process, evaluate = self.task.process, self.evaluators

        def resolve(line: Draw | Choose, values: Batch) -> Batch:
            return {line.name: z if isinstance(line, Draw) else evaluate(line.options[0], values)}

        lines = Interpreter(process.lines, lambda node: lambda values: evaluate(node, values))
        after = lines.run(point, resolve)
        return {name: after[name] + 0 * z for name in self.task.state}

    def _worst_law(self, point: Point) -> tuple[Array, Array]:
        """Its atoms and their probabilities. Where the programme finds none, the law at 0."""
        from martingauge.theory.solvers.moment_lp import hardest_law  # SciPy's solver loads slowly

        laws, at_zero = self.task.source.draws[0].laws, (np.zeros(1), np.ones(1))
        assert isinstance(laws, LawClass)
        laws = laws.substituted(exactly({name: point[name] for name in self.task.law_parameters}))
        z, rows, ceilings = laws.constraints()
        self.work += costs.linear_programme(len(rows))
        weights = self.inequality.first_weights(point, 1)
        values = self.integrands({**point, **self._after(point, z)}, weights)
        gain = sum((weight * x for weight, x in zip(weights, values, strict=True)), start=0 * z)
        if laws.symmetric:
            gain, rows = (gain + gain[::-1]) / 2, [(row + row[::-1]) / 2 for row in rows]
        if not z.any() or (found := hardest_law(z, gain, rows, ceilings)) is None:
            return at_zero
        z, masses = found.atoms, found.chances
        if laws.symmetric:
            z, group = np.unique(np.concatenate([z, -z]), return_inverse=True)
            masses = np.bincount(group, np.tile(masses / 2, 2))
        z, masses = z[masses > LEAST_MASS], masses[masses > LEAST_MASS]
        if not z.min() < 0 < z.max():
            return at_zero
        return z * min(1.0, laws.largest(z, masses) * (1 - 2 * laws.margin)), masses

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate | None:
        def one(point: Point) -> Estimate:
            z, masses = self._worst_law(point)
            return self.mean_over(self._after(point, z), masses, batch_of(point), 1)

        return Estimate.joined(map(one, points_of(batch)))

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        """Round the law, centre it again exactly, and shrink it until it is surely in the class."""
        task, (z, probabilities) = self.task, self._worst_law(point)
        masses = [Fraction(f"{probability:.4g}") for probability in probabilities]
        for digits, factor in ROUNDINGS:
            atoms = [Fraction(f"{x * factor:.{digits}g}") for x in z]
            laws = [{task.source.draws[0].name: discrete(atoms, _centred(atoms, masses))}]
            is_close = np.allclose(np.array(atoms, dtype=float), z, rtol=1e-4)
            if is_close and is_allowed(task.source, exact, laws):
                break
        numbers: list[dict[tuple[int, ...], int]] = [{(atom,): atom for atom in range(len(z))}]
        table = PolicyTable(task.policy.options, laws, numbers, [[0]], [np.arange(len(z))[None]])
        try:
            evaluator = exact_evaluator(task, table, exact)
            terms, paths = evaluator.terms(0.0, np.inf), list(evaluator.paths())
        except UndecidedError:
            raise BudgetExceededError from None
        return self.result(exact, terms, laws, lambda: [outcome_list(task, evaluator, paths)])


def _centred(atoms: list[Fraction], masses: list[Fraction]) -> list[Fraction]:
    """Rescale the mass below 0 to balance that above, and then all of it to add up to 1."""
    below, above = (
        sum(abs(z) * p for z, p in zip(atoms, masses, strict=True) if z * s > 0) for s in (-1, 1)
    )
    balanced = [p * above / below if z < 0 else p for z, p in zip(atoms, masses, strict=True)]
    return [p / sum(balanced) for p in balanced]
