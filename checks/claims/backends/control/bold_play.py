"""Bold play: at each step a small loss, or a long shot that just brings the event about.

The name is that of Dubins and Savage ("How to Gamble If You Must") for aiming at the goal at once.
It suits a class that allows any long shot, and an event that reads the variance. No grid follows
its ever larger atoms precisely, but its paths form one chain. The losses are a geometric sequence,
whose start and ratio are optimised, and each long shot is found by bisection.
"""

from __future__ import annotations

import math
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
from martingauge.checks.claims.backends.control import witness
from martingauge.checks.claims.backends.control.plans import dynamics_of, given_scales
from martingauge.checks.claims.evaluators import Batch, Point
from martingauge.checks.claims.resources import BudgetExceededError
from martingauge.checks.claims.results import CaseResult
from martingauge.checks.claims.task import Task
from martingauge.checks.claims.tuning import Tuning
from martingauge.theory.classes import LawClass
from martingauge.theory.language.domain import ExactPoint
from martingauge.theory.language.floats import Array
from martingauge.theory.solvers.control import Dynamics, Layer, Moves, Strategy
from martingauge.theory.solvers.state_graph import STOP

LONGEST = 200  # steps, by which all but a few percent of the limit is reached
#: The first loss in powers of ten, and how many powers the losses gain over the horizon.
FIRST_LOSSES, RISES = np.arange(-9.0, 9.1), np.array([-1.0, 0.0, 1.0, 3.0])
NEARBY = np.linspace(-1, 1, 5)
SHOTS = np.geomspace(1e-9, 1e9, 37)  # times the last one, among which the next is first sought
BISECTION = np.linspace(0, 1, 17)[1:]


def _rounded(sizes: Array, digits: int) -> Array:
    """Away from 0, to so many significant digits."""
    unit = 10.0 ** (np.floor(np.log10(np.abs(sizes))) - digits + 1)
    return np.asarray(np.sign(sizes) * np.ceil(np.abs(sizes) / unit) * unit)


class BoldPlay(Backend):
    """For one event at any stopping time, and a heavy-tailed class whose variance is read."""

    method = "exact"
    error_source = ErrorSource.ROUNDING
    line_points = 7

    @classmethod
    def offer(cls, task: Task, tuning: Tuning) -> Offer | None:
        draw, policy = task.draw, task.policy
        if not draw or not policy.picks_laws or policy.picks_choices or not task.may_stop:
            return None
        laws = draw.laws
        if not isinstance(laws, LawClass) or laws.symmetric or laws.iid:
            return None
        has_light_tails = laws.moments == math.inf
        if (
            has_light_tails
            or not task.process.reads(draw.variance)
            or not task.inequality.adverse_event
        ):
            return None
        return Offer(Growth.LINEARLY, longest=LONGEST)

    def _shots(self, dynamics: Dynamics, losses: Array) -> tuple[Array, Array]:
        """The long shots against `losses[step, policy]`, and each policy's chance of the event.

        Where the class has no law for a step, the shot is NaN, and the policy has ended.
        """
        laws = self.task.source.draws[0].laws
        assert isinstance(laws, LawClass) and self.inequality.adverse_event is not None
        given = {name: dynamics.parameters[name] for name in self.task.law_parameters}
        laws, event = laws.substituted(exactly(given)), self.inequality.adverse_event
        low, high = map(laws.value, laws.support)
        state, shots, missed = dynamics.start, [], np.zeros(losses.shape[1])
        rows, shot = np.arange(losses.shape[1]), -np.sign(losses[0])
        for t, loss in enumerate(losses[:, :, None]):
            below, tried = 0 * shot, shot[:, None] * SHOTS
            for _ in range(4):
                after = dynamics.after(t, state, 0.0, tried, -loss * tried)
                wins = self.evaluators(event, {**dynamics.parameters, **after}) + 0 * tried == 1
                first = wins.argmax(axis=1)
                shot = np.where(wins.any(axis=1), tried[rows, first], np.nan)
                below = np.where(first > 0, tried[rows, first - 1], below)
                tried = below[:, None] + (shot - below)[:, None] * BISECTION
            shot = _rounded(shot, 5)
            atoms, chance = np.stack([loss[:, 0], shot]), loss[:, 0] / (loss[:, 0] - shot)
            lost, won = np.split(laws.constraints(np.nan_to_num(atoms).ravel(), 1), 2, axis=1)
            fits = ((low <= atoms) & (atoms <= high)).all(axis=0)
            fits &= (lost * (1 - chance) + won * chance < 1).all(axis=0)
            shots.append(shot := np.where(fits, shot, np.nan))
            missed += np.log1p(-np.where(fits, chance, 0.0))
            after = dynamics.after(t, state, 0.0, loss, -loss * shot[:, None])
            state = {name: after[name] for name in dynamics.statistics}
        self.work += costs.bold_play(*losses.shape) * self.task.bulk
        return np.array(shots), -np.expm1(missed)

    def _best(self, dynamics: Dynamics) -> Array:
        """The best policy's `atoms[step, outcome]`: its loss, and its long shot."""
        steps = np.linspace(0, 1, dynamics.horizon)[:, None]
        tried = [-1.0, 1.0], FIRST_LOSSES, RISES
        for width in (0.6, 0.15, 0.04, 0.0):
            sign, first, rise = (x.ravel() for x in np.meshgrid(*tried))
            losses = _rounded(sign * 10 ** (first + rise * steps), 2)
            shots, chances = self._shots(dynamics, losses)
            best = int(chances.argmax())
            tried = [sign[best]], first[best] + width * NEARBY, rise[best] + width * NEARBY
        atoms = np.stack([losses[:, best], shots[:, best]], axis=1)
        return np.array([[float(f"{z:.5g}") for z in x] for x in atoms if np.isfinite(x).all()])

    def _strategy(self, point: Point) -> tuple[Dynamics, Strategy | None]:
        """After each step the first state has lost and goes on, and the second has won."""
        dynamics = dynamics_of(self.task, point, given_scales(self.task))
        if not len(atoms := self._best(dynamics)):
            return dynamics, None
        chances = atoms[:, ::-1] * [1, -1] / np.diff(atoms)
        state, masses, layers, both = dynamics.start, np.ones(1), [], np.array([[0, 1], [0, 0]])
        for t, (z, p) in enumerate(zip(atoms, chances, strict=True)):
            rows = slice(len(masses))
            going = np.array([t, STOP])[rows], both[rows], np.array([p, 0 * p])[rows], both[rows]
            layers.append(Layer(state, masses, *going, masses < 0))
            after = dynamics.after(t, {k: x[0] for k, x in state.items()}, 0.0, z, -z.prod())
            state, masses = {k: after[k] + 0 * z for k in dynamics.statistics}, masses[0] * p
        none = np.zeros_like(both)
        layers.append(Layer(state, masses, np.full(2, STOP), none, none, none, masses < 0))
        return dynamics, Strategy(Moves(np.zeros(1), atoms, chances, chances), layers)

    def estimate(self, process: Point, batch: Batch, count: int) -> Estimate:
        def one(point: Point) -> Estimate:
            self.laws_near(point)  # refuses a class that does not exist there
            dynamics, strategy = self._strategy(point)
            if strategy is None:  # the law at 0 does as little
                idle = dynamics.after(0, dynamics.start, 0.0, 0.0, 0.0)
                ends = {name: np.ravel(x) for name, x in idle.items()}
                return self.mean_over(ends, np.ones(1), batch_of(point), 1)
            return self.mean_over(*strategy.ends, batch_of(point), 1)

        return Estimate.joined(map(one, points_of(batch)))

    def confirm(self, point: Point, exact: ExactPoint, apparent_violation: bool) -> CaseResult:
        dynamics, strategy = self._strategy(point)
        if strategy is None:
            raise BudgetExceededError
        fractions = {z: Fraction(repr(z)) for z in strategy.moves.atoms.ravel().tolist()}
        scales = given_scales(self.task)
        return witness.confirmed(self, exact, dynamics, strategy, scales, fractions)
