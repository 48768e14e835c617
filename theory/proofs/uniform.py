"""Section 5.3.4: the proof of (28), which makes Theorem 2 uniform in a."""

from functools import partial

from martingauge.theory.proofs.steps import Checked, Cited, Proof
from martingauge.theory.prover import variables

step = partial(
    Checked,
    over=variables(
        a="(0, oo)", V="[0, oo)", M="(-oo, oo)", λ="[0, oo)", a_0="(0, oo)", y="[0, oo)"
    ),
    let={"Y": "a*M**2/(a + V)**2"},
)
SLOPE = step("It is at most Y/a in size.", "abs(derivative(Y, a)) <= Y/a")

PROOF = Proof(
    "proof-uniform-in-a",
    "Proof of (28), the bound that is uniform in a",
    "Section 5.3.4",
    (
        step("The derivative of Y in a.", "derivative(Y, a) == M**2*(V - a)/(a + V)**3"),
        SLOPE,
        step(
            "This bounds the slope of the payoff.",
            "derivative(exp(λ*Y/2), a) <= exp(λ*Y/2)*λ*Y/(2*a)",
        ),
        Cited(
            "Integrate from a₀.",
            r"\sup_{a \in [a_0, a_1]} e^{\lambda Y^a/2} \le e^{\lambda Y^{a_0}/2}"
            r" + \int_{a_0}^{a_1} \frac{\lambda Y^a}{2a}\, e^{\lambda Y^a/2}\, da",
        ),
        step("With y = λY, the first term is at most exp(y),", "exp(y/2) <= exp(y)"),
        step("and the integrand at most exp(y)/a.", "exp(y/2)*y/(2*a) <= exp(y)/a"),
        Cited(
            "Take the mean under the integral, by Tonelli's theorem, and use Theorem 2 at each a."
        ),
        step(
            "The integral of 1/a gives the logarithm in (28).", "derivative(log(a/a_0), a) == 1/a"
        ),
    ),
    SLOPE.changed("Y/a", "0.99*Y/a"),
)
