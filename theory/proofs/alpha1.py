"""Section 5.2: Theorem 2 for sub-exponential noise. Y, M and V are the values before step n."""

from functools import partial

from martingauge.theory.proofs.steps import Checked, Cited, Proof
from martingauge.theory.proofs.weights import ONE_STEP, SUM_OF_WEIGHTS, WEIGHT
from martingauge.theory.prover import variables

LET = {
    **WEIGHT,
    "Y": "sqrt(a)*M/(a + V)",
    "Y_n": "sqrt(a)*(M + s*ζ)/(a + V_n)",
    "D": "sqrt(a)*M*s**2/((a + V_n)*(a + V))",
    "θ": "sqrt(a)*s/(a + V_n)",
    "η": "s**2/(a + V_n)",
    "A": "B*a/(a + V_n)",
}
step = partial(Checked, over=ONE_STEP + variables(λ="(-oo, oo)", B="[0, oo)"), let=LET)

#: Rademacher noise has μ = 1 and γ = e, and one step of size M leads to the state (M, M²).
with_signs = partial(
    Checked,
    over=variables(a="(0, oo)", s="(0, oo)", M="(0, oo)", λ="(0, 1)"),
    let={"V": "M**2", **LET},
)
PRINTED_SIGN = with_signs(
    "The printed bound has ± before the drift. Take its lower sign, and Rademacher noise, for "
    "which μ = 1 and γ = e and the mean on the left is known.",
    "exp(λ*D)*cosh(λ*θ) <= exp(-λ*D + (exp(1) - 1)*λ**2*w)",
    erratum="B2",
)
INCREMENT = step("The increment of Y is a drift towards 0 plus noise.", "Y_n - Y == -D + θ*ζ")
MOMENT_OF_INCREMENT = (
    INCREMENT,
    step("The noise's factor is at most 1 in size, so (21) applies at ±λθ.", "θ**2 <= 1"),
    step("Its square is the weight w.", "θ**2 == w"),
    Cited(
        "Apply (21) conditionally on the past. The drift enters with ∓. From here on, B = μ′λ².",
        r"\mathbb{E}\left[e^{\pm\lambda(Y_n - Y)} \mid \mathcal{G}_{n-1}\right]"
        r" \le \exp(\mp\lambda D + \mu'\lambda^2 w)",
    ),
)
RECOMBINED = step(
    "With both bounds, the two halves form a cosh again.",
    "exp(λ*Y - λ*D + B*w)/2 + exp(-λ*Y + λ*D + B*w)/2 == exp(B*w)*cosh((1 - η)*λ*Y)",
)

PROOF = Proof(
    "proof-theorem2-alpha1",
    "Proof of Theorem 2 for α = 1",
    "Section 5.2",
    (
        Checked(
            "The paper states (21) without proof. It follows from this, with t = λ/μ and y = μζ.",
            "exp(t*y) <= 1 + t*y + t**2*(exp(abs(y)) - 1)",
            variables(t="(-1, 1)", y="(-oo, oo)"),
        ),
        Cited(
            "Take the conditional mean. The noise is centred, and μ′ = (γ − 1)/μ².",
            r"\mathbb{E}\left[e^{\lambda\zeta} \mid \mathcal{G}\right] \le 1 + \mu'\lambda^2",
        ),
        Checked("This gives (21).", "1 + x <= exp(x)", variables(x="[0, oo)")),
        Cited(
            "Localisation, optional stopping and Fatou's lemma reduce (15) to a bound on the sum "
            "of the drifts of cosh(λY). Y, M and V are the values before step n."
        ),
        *MOMENT_OF_INCREMENT[:-1],
        PRINTED_SIGN,
        MOMENT_OF_INCREMENT[-1],
        Checked(
            "Write the cosh as two exponentials.",
            "cosh(λ*Y_n) == exp(λ*Y)*exp(λ*(Y_n - Y))/2 + exp(-λ*Y)*exp(-λ*(Y_n - Y))/2",
            variables(λ="(-oo, oo)", Y="(-oo, oo)", Y_n="(-oo, oo)"),
        ),
        RECOMBINED,
        step("The share η is nonnegative,", "η >= 0"),
        step("and at most 1.", "η <= 1"),
        step("The exponent is Aη,", "A*η == B*w"),
        step("where A is at most B.", "A <= B"),
        Checked(
            "cosh is even, so Lemma 3 applies with z = |λY|. Its proof is checked on its own.",
            "cosh((1 - η)*y) == cosh((1 - η)*abs(y))",
            variables(η="[0, 1]", y="(-oo, oo)"),
        ),
        Checked(
            "Lemma 3's bound grows with A, so each drift is at most a constant times w.",
            "exp(A*η)*cosh(2*log(2) + 2*A) <= exp(B)*cosh(2*log(2) + 2*B)",
            variables(A="[0, oo)", B="[A, oo)", η="[0, 1]"),
        ),
        Checked(
            "That constant is the one printed.",
            "B*exp(B)*cosh(2*log(2) + 2*B)"
            " == (γ - 1)*λ**2*exp((γ - 1)*λ**2/μ**2)*cosh(2*log(2) + 2*(γ - 1)*λ**2/μ**2)/μ**2",
            variables(μ="(0, oo)", γ="(1, oo)", λ="(-μ, μ)"),
            let={"B": "(γ - 1)/μ**2*λ**2"},
        ),
        *SUM_OF_WEIGHTS,
    ),
    RECOMBINED.changed("1 - η", "1 + η"),
)
