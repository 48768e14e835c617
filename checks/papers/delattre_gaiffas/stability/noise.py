"""A noise under Assumption 2, with its constants and what each theorem makes of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from martingauge.theory.language.exact import Exact, to_float
from martingauge.theory.language.floats import Array, evaluate
from martingauge.theory.laws import Law
from martingauge.theory.paper import moments, theorem2
from martingauge.theory.worst import sharper
from martingauge.theory.worst.theorem2 import normal, worst_rule

from .envelopes import Tail, exponential_tail, gaussian_tail

WORST_STEP = 0.04  # in log(a + V). The solver's rule then comes within about 1% of the supremum


@dataclass(frozen=True)
class Noise:
    """`factor` times a draw from `law`, whose moments bound the noise's conditional ones."""

    law: Law
    alpha: int
    factor: float = 1.0

    @property
    def _unit(self) -> float:
        """What μ and λ are multiplied by, to become those of `law`."""
        return float(self.factor**self.alpha)

    @cached_property
    def constants(self) -> dict[str, float]:
        """The μ and γ that suit Theorem 2 best."""
        mu = moments.best_mu(self.law, self.alpha) / self._unit
        return {"mu": mu, "gamma": self.moment(mu)}

    def moment(self, mu: float) -> float:
        """γ(μ) = E exp(μ|ζ|^α)."""
        return moments.moment(self.law, self.alpha, mu * self._unit)

    @cached_property
    def lam_max(self) -> float:
        return theorem2.lam_max(self.alpha, **self.constants)

    @cached_property
    def sd(self) -> float:
        return self.factor * math.sqrt(evaluate(self.law.variance, {}))

    @cached_property
    def _sigma2(self) -> Exact:
        return sharper.law_sigma2(self.law)

    def envelope(self, lam: float) -> Tail:
        """A bound on what clipping cuts off Theorem 2's payoff."""
        return (gaussian_tail if self.alpha == 2 else exponential_tail)(self.law, lam * self._unit)

    def sharpened(self, lam: float) -> float:
        """The sharper theorem's c, for a λ in the paper's range."""
        if self.alpha == 1:
            return sharper.C_ALPHA1(lam=lam, **self.constants)
        return sharper.constant(lam * self._unit, self._sigma2)

    def sharpened_tail(self, x: float) -> float:
        """The sharper theorem's bound on the probability that Z ever reaches x."""
        if self.alpha == 2:
            return min(sharper.TAIL(x=x / self.factor, sigma2=to_float(self._sigma2)), 1.0)
        lams = np.linspace(0, self.lam_max, 100, endpoint=False)
        c = evaluate(sharper.C_ALPHA1.tree, {"lambda": lams, **self.constants})
        with np.errstate(over="ignore"):
            return float(np.min((1 + c) / np.cosh(lams * x)))

    def worst(self, lam: float) -> float:
        """A c that some scales and stop reach: by the solver's rule, or by many small steps."""
        laws = (self.law, normal(self.sd / self.factor))
        return max(worst_rule(self.alpha, lam * self._unit, x, WORST_STEP).value for x in laws)

    def worst_tail(self, x: Array) -> Array:
        """The probability that many small steps ever take Z to x, which is Kolmogorov's law."""
        return np.asarray(special.kolmogorov(x / self.sd))
