"""Section 5.1: Theorem 2 for sub-Gaussian noise. Y, M and V are the values before step n."""

from functools import partial

from martingauge.theory.proofs.steps import Checked, Cited, Proof
from martingauge.theory.proofs.weights import ONE_STEP, SUM_OF_WEIGHTS, WEIGHT
from martingauge.theory.prover import variables

LET = {
    **WEIGHT,
    "Y": "a*M**2/(a + V)**2",
    "M_n": "M + s*ζ",
    "Y_n": "a*M_n**2/(a + V_n)**2",
    "B": "a*(s**2*ζ**2 + 2*M*s*ζ)/(a + V_n)**2 - 2*a*M**2*s**2/((a + V_n)**2*(a + V))",
    "μ_n": "λ*a*s**2/(a + V_n)**2",
    "ρ_n": "2*λ*a*s*M/(a + V_n)**2",
    "δ_n": "2*λ*a*s**2*M**2/((a + V_n)**2*(a + V))",
    "F": "λ*w*(Γ + 2*M**2/(a + V)*(2*λ*Γ - 1))",
}
# Past Lemma 2 the proof uses only that Γ > 0 and 2λΓ < 1, so Γ is a variable there.
step = partial(Checked, over=ONE_STEP + variables(Γ="(0, oo)", λ="[0, 1/(2*Γ))"), let=LET)
on_constants = partial(
    Checked,
    over=variables(μ="(0, oo)", γ="(1, oo)", λ="[0, μ/(2*(1 + γ)))", m="[0, λ]", ρ="(-oo, oo)"),
    let={"Γ": "(1 + 2*γ)/(2*(μ - λ))"},
)

EXPONENT = step(
    "With Lemma 2's bound, the exponent of Hₙ can be rewritten.",
    "Γ*(ρ_n**2 + μ_n) - δ_n == λ*w*(Γ + 2*M**2*(2*λ*Γ*a/(a + V_n)**2 - 1/(a + V)))",
)

PROOF = Proof(
    "proof-theorem2-alpha2",
    "Proof of Theorem 2 for α = 2",
    "Section 5.1",
    (
        Checked(
            "Each increment of exp(λY) is a martingale increment plus a drift. Here Hₙ is the "
            "conditional mean of exp(λ(Yₙ − Y)), and Y, M, V are the values before step n.",
            "exp(λ*Y_n) - exp(λ*Y) == exp(λ*Y)*(exp(λ*(Y_n - Y)) - H_n) + exp(λ*Y)*(H_n - 1)",
            variables(λ="[0, oo)", Y="[0, oo)", Y_n="[0, oo)", H_n="(0, oo)"),
        ),
        Cited(
            "Localisation, optional stopping and Fatou's lemma reduce (14) to (19), a bound on "
            "the sum of the drifts.",
            r"\sum_{k=1}^{n} e^{\lambda Y_{k-1}} (H_k - 1) \le c_\lambda",
        ),
        step(
            "The increment of Y has two parts.",
            "Y_n - Y == a*(M_n**2 - M**2)/(a + V_n)**2"
            " + a*M**2*((a + V)**2 - (a + V_n)**2)/((a + V_n)**2*(a + V)**2)",
        ),
        step(
            "Expand both differences of squares.",
            "Y_n - Y == a*((M_n - M)**2 + 2*M*(M_n - M))/(a + V_n)**2"
            " - a*M**2*s**2*(2*a + V + V_n)/((a + V_n)**2*(a + V)**2)",
        ),
        step("V does not decrease, which bounds the increment.", "Y_n - Y <= B"),
        step("That bound is quadratic in the noise.", "λ*B == μ_n*ζ**2 + ρ_n*ζ - δ_n"),
        step("Its leading coefficient is nonnegative,", "μ_n >= 0"),
        step("and at most λ,", "μ_n <= λ"),
        on_constants("which is less than μ.", "λ < μ"),
        Cited("Lemma 2 applies to ζ, conditionally on the past, with m = μₙ and ρ = ρₙ."),
        on_constants(
            "Its exponent only grows if m is replaced by λ in the denominator.",
            "(1 + 2*γ)*(ρ**2 + m)/(2*(μ - m)) <= Γ*(ρ**2 + m)",
        ),
        on_constants("On the theorem's range of λ, Γ is positive,", "Γ > 0"),
        on_constants("and the coefficient of M² in (20) is negative.", "2*λ*Γ - 1 < 0"),
        EXPONENT,
        step("A ratio in it is bounded.", "a/(a + V_n)**2 <= 1/(a + V)"),
        step("This gives (20): Hₙ is at most exp(F).", "Γ*(ρ_n**2 + μ_n) - δ_n <= F"),
        step("Drop the negative term.", "F <= λ*Γ*w"),
        step("The weight w is at most ½.", "w <= 1/2"),
        Checked(
            "There the exponential lies under its chord, so Hₙ − 1 ≤ (exp(λΓ) − 1)·w.",
            "exp(c*x) - 1 <= (exp(c) - 1)*x",
            variables(c="[0, oo)", x="[0, 1/2]"),
        ),
        step(
            "Hₙ > 1 needs F > 0, and that needs M to be small.",
            "2*M**2/(a + V) < Γ/(1 - 2*λ*Γ)",
            where="F > 0",
        ),
        step("Y is at most M²/(a + V).", "Y <= M**2/(a + V)"),
        Checked(
            "So where Hₙ > 1, exp(λY) is bounded.",
            "exp(λ*Y) <= exp(λ*Γ/(2*(1 - 2*λ*Γ)))",
            variables(Γ="(0, oo)", λ="[0, 1/(2*Γ))", Y="[0, oo)"),
            where="2*Y < Γ/(1 - 2*λ*Γ)",
        ),
        Checked(
            "The two bounds multiply: with K = exp(λΓ/(2(1 − 2λΓ))) and C = exp(λΓ) − 1, each "
            "positive drift is at most KC·w, and KC is the theorem's constant.",
            "exp(λ*Y)*(H_n - 1) <= K*C*w",
            variables(
                λ="[0, oo)",
                Y="[0, oo)",
                C="[0, oo)",
                w="[0, oo)",
                K="[exp(λ*Y), oo)",
                H_n="(1, 1 + C*w]",
            ),
        ),
        *SUM_OF_WEIGHTS,
    ),
    EXPONENT.changed("2*λ*Γ*a", "λ*Γ*a"),
)
