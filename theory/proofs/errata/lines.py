"""Lines of the proofs that need a repair. In each case the conclusion stands as printed."""

from functools import partial

from martingauge.theory.proofs import alpha1, lemma2
from martingauge.theory.proofs.steps import Checked, Cited, Erratum
from martingauge.theory.prover import Substitution, variables

B1 = Erratum(
    "B1",
    "The remainder in the proof of Lemma 2",
    "Section 6.2, (34)",
    r"\mathbb{E}\,e^{m\zeta^2 + \rho\zeta} \le 1 + (\rho^2 + m)\,"
    r"\mathbb{E}\left[\zeta^2 e^{m\zeta^2 + \rho\zeta}\right]",
    "The bound exp(y) ≤ 1 + y + y²exp(y) is used at y = ρζ, and it fails for y < −1.",
    (
        Checked(
            "Take m = 0, ρ = 1, and the centred noise that is −c with probability p, and else "
            "d = cp/(1 − p).",
            "p*exp(-c) + (1 - p)*exp(d) <= 1 + p*c**2*exp(-c) + (1 - p)*d**2*exp(d)",
            variables(c="(0, oo)", p="(0, 1)"),
            let={"d": "c*p/(1 - p)"},
        ),
        lemma2.PRINTED_REMAINDER,
    ),
    r"\mathbb{E}\,e^{m\zeta^2 + \rho\zeta} \le 1 + (\rho^2 + m)\,"
    r"\mathbb{E}\left[\zeta^2 e^{m\zeta^2 + |\rho\zeta|}\right]",
    "Put |ρζ| in the remainder. The next step bounds it too, so the lemma's constant is unchanged.",
    lemma2.REMAINDER,
)

_MOMENT = (
    r"\mathbb{E}\left[e^{\pm\lambda(Y_n - Y_{n-1})} \mid \mathcal{G}_{n-1}\right] \le \exp\left("
    r"SIGN\frac{\lambda\sqrt{a} M_{n-1} s_{n-1}^2}{(a + V_n)(a + V_{n-1})}"
    r" + \frac{\mu'\lambda^2 a s_{n-1}^2}{(a + V_n)^2}\right)"
)
B2 = Erratum(
    "B2",
    "The sign of the drift for α = 1",
    "Section 5.2, after (21)",
    _MOMENT.replace("SIGN", r"\pm"),
    "The drift of Y points towards 0, so it enters with the opposite sign.",
    (alpha1.PRINTED_SIGN,),
    _MOMENT.replace("SIGN", r"\mp"),
    "Read ∓ for ± on the right. The next display already has the right signs.",
    (
        alpha1.with_signs(
            "The same case.",
            "exp(λ*D)*cosh(λ*θ) <= exp(λ*D + (exp(1) - 1)*(λ*θ)**2)",
            hints=(Substitution("d", "λ*D", "(0, oo)"), Substitution("y", "λ*θ", "(0, oo)")),
        ),
        *alpha1.MOMENT_OF_INCREMENT,
    ),
)

# A stationary chain that is in the window with probability P, and has the second eigenvalue r, has
# the autocorrelations r^k and the mixing coefficients β_k = 2P(1 − P)r^k.
BLOCKS = variables(q="2..oo", P="(0, 1)", r="(0, 1)")
as_printed = partial(Checked, over=BLOCKS, let={"q_1": "floor(q/2) + 1"})
in_halves = partial(
    Checked,
    over=variables(k="1..oo", P="(0, 1)", z="(0, 1)", J="(0, oo)"),
    let={"q": "2*k", "q_1": "q/2", "n": "J*q", "t": "J*z*P/2"},
)
B5 = Erratum(
    "B5",
    "The block length in the coupling",
    "Section 5.4, (32) and the Bernstein step",
    r"q_1 = [q/2] + 1, \quad \|Z_{j,k}\|_\infty \le \frac{1}{2}, \quad"
    r" \mathbb{E}[Z_{j,k}^2] \le \frac{P}{4}, \quad \beta_{q-q_1} + \beta_{q_1} \le 2\beta_{[q/2]}",
    "This q₁ is longer than half a block. P is the probability of the window.",
    (
        as_printed("Lemma 8 asks that q₁ ≤ q/2.", "q_1 <= q/2"),
        as_printed(
            "Z reaches q₁(1 − P)/q if the design stays in the window.", "q_1*(1 - P)/q <= 1/2"
        ),
        as_printed(
            "For q = 4 and a two-state chain with second eigenvalue r, the variance of Z is known.",
            "P*(1 - P)*(3 + 4*r + 2*r**2)/16 <= P/4",
        ),
        as_printed(
            "So are its mixing coefficients, and (32) needs β₁ + β₃ ≤ 2β₂.",
            "2*P*(1 - P)*(r + r**3) <= 2*2*P*(1 - P)*r**2",
        ),
    ),
    r"q \text{ even}, \quad q_1 = q/2",
    "Take equal halves. The printed Bernstein exponent is then exactly right.",
    (
        in_halves("The halves are equal, as Lemma 8 allows and (32) needs.", "q - q_1 == q_1"),
        in_halves("Z is at most ½ in size.", "q_1*max(P, 1 - P)/q <= 1/2"),
        Cited(
            "By Cauchy and Schwarz, a sum of q₁ indicators has a variance of at most q₁²P(1 − P)."
        ),
        in_halves(
            "This bounds the variance of Z under any dependence.", "q_1**2*P*(1 - P)/q**2 <= P/4"
        ),
        in_halves(
            "Bernstein's exponent for J blocks and a deviation t in one half is the printed one.",
            "t**2/(2*(J*P/4 + t/6)) == z**2/(2*(1 + z/3))*n*P/q",
        ),
    ),
)

too_few_points = partial(
    Checked,
    "Write L for L(h_w) and m for its mean. By Lemma 7, L < m/(1 + ε)^s where H_w is that large, "
    "as it is if no point lies within (1 + ε)h_w of x.",
    over=variables(s="(0, 1]", ε="(0, 1)", m="(0, oo)", L="[0, m/(1 + ε)**s)"),
    let={"z": "1 - 1/(1 + ε)**s"},
)
B6 = Erratum(
    "B6",
    "The direction of the deviation in Proposition 1",
    "Section 5.4, after (32)",
    r"\{H_w > (1 + \varepsilon)^s h_w\} \subset"
    r" \{L(h_w) - \mathbb{E}L(h_w) \ge z\,\mathbb{E}L(h_w)\}",
    "A large H_w means too few points, not too many.",
    (too_few_points("L - m >= z*m"),),
    r"\{H_w > (1 + \varepsilon) h_w\} \subset \{L(h_w) - \mathbb{E}L(h_w) < -z\,\mathbb{E}L(h_w)\}",
    "Reverse the deviation, and read 1 + ε for (1 + ε)^s. The two-sided bound is unaffected.",
    (Cited("Lemma 7 holds on Ω₀ for n large enough."), too_few_points("L - m < -z*m")),
)
