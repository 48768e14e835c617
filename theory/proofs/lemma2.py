"""Section 6.2: the proof of Lemma 2, with exp|ρζ| in the remainder (erratum B1)."""

from functools import partial

from martingauge.theory.proofs.steps import Checked, Cited, Proof
from martingauge.theory.prover import variables

on_half_line = partial(Checked, over=variables(y="[0, oo)"))
on_line = partial(Checked, over=variables(y="(-oo, oo)"))
step = partial(
    Checked,
    over=variables(
        m="[0, oo)",
        m_1="(m, oo)",
        μ="(m_1, oo)",
        γ="(1, oo)",
        ρ="(-oo, oo)",
        ζ="(-oo, oo)",
        ε="(0, oo)",
    ),
)
at_best_choice = partial(
    Checked,
    over=variables(m="[0, oo)", μ="(m, oo)", γ="(1, oo)", ρ="(-oo, oo)"),
    let={"m_1": "μ/(1 + 2*γ) + 2*γ*m/(1 + 2*γ)", "y": "(1 + 2*γ)*(ρ**2 + m)/(2*(μ - m))"},
)

PRINTED_REMAINDER = on_line(
    "The printed proof also uses this bound at y = ρζ, which may be negative.",
    "exp(y) <= 1 + y + y**2*exp(y)",
    erratum="B1",
)
REMAINDER = (
    on_line("With |y| in the remainder, it holds for all y.", "exp(y) <= 1 + y + y**2*exp(abs(y))"),
    step(
        "This gives the second line of the first display, with |ρζ| for ρζ in the remainder.",
        "exp(ρ*ζ) + m*ζ**2*exp(m*ζ**2 + ρ*ζ) <= 1 + ρ*ζ + (ρ**2 + m)*ζ**2*exp(m*ζ**2 + abs(ρ*ζ))",
    ),
    Cited(
        "Take the mean. The noise is centred. This is (34), repaired.",
        r"\mathbb{E}\,e^{m\zeta^2 + \rho\zeta} \le 1 + (\rho^2 + m)\,"
        r"\mathbb{E}\left[\zeta^2 e^{m\zeta^2 + |\rho\zeta|}\right]",
    ),
    step("Young's inequality bounds |ρζ| as it does ρζ.", "abs(ρ*ζ) <= ε*ρ**2/2 + ζ**2/(2*ε)"),
    step(
        "Take ε = 1/(2(m₁ − m)).",
        "exp(m*ζ**2 + abs(ρ*ζ)) <= exp(ρ**2/(4*(m_1 - m)))*exp(m_1*ζ**2)",
    ),
)
LAST = on_half_line("The lemma follows.", "1 + y*exp(y/2) <= exp(y)")

PROOF = Proof(
    "proof-lemma2",
    "Proof of Lemma 2",
    "Section 6.2",
    (
        on_half_line("A first-order bound on the exponential,", "exp(y) <= 1 + y*exp(y)"),
        on_half_line("and a second-order one.", "1 + y*exp(y) <= 1 + y + y**2*exp(y)"),
        step(
            "Use the first at y = mζ².",
            "exp(m*ζ**2 + ρ*ζ) <= exp(ρ*ζ) + m*ζ**2*exp(m*ζ**2 + ρ*ζ)",
        ),
        PRINTED_REMAINDER,
        *REMAINDER,
        step("The factor ζ² costs the rest of μ.", "ζ**2 <= exp((μ - m_1)*ζ**2)/(μ - m_1)"),
        step(
            "The two exponents add up to μζ².", "exp(m_1*ζ**2)*exp((μ - m_1)*ζ**2) == exp(μ*ζ**2)"
        ),
        Cited(
            "Take the mean, and use the assumption that exp(μζ²) has a mean of at most γ.",
            r"\mathbb{E}\left[\zeta^2 e^{m\zeta^2 + |\rho\zeta|}\right] \le"
            r" \frac{\gamma}{\mu - m_1} \exp\left(\frac{\rho^2}{4(m_1 - m)}\right)",
        ),
        step(
            "Put ρ² + m in the exponent too.",
            "1 + γ*(ρ**2 + m)/(μ - m_1)*exp(ρ**2/(4*(m_1 - m)))"
            " <= 1 + γ*(ρ**2 + m)/(μ - m_1)*exp((ρ**2 + m)/(4*(m_1 - m)))",
        ),
        at_best_choice("The chosen m₁ lies above m,", "m < m_1"),
        at_best_choice("and below μ.", "m_1 < μ"),
        at_best_choice("It balances the two factors.", "γ/(μ - m_1) == 1/(2*(m_1 - m))"),
        at_best_choice(
            "So the bound is a function of the lemma's exponent y alone,",
            "1 + γ*(ρ**2 + m)/(μ - m_1)*exp((ρ**2 + m)/(4*(m_1 - m))) == 1 + y*exp(y/2)",
        ),
        at_best_choice("which is nonnegative.", "y >= 0"),
        LAST,
    ),
    LAST.changed("y/2", "0.51*y"),
)
