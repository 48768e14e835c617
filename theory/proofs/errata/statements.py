"""Side statements that need a repair. None of them affects Theorem 1 or Theorem 2."""

from functools import partial

from martingauge.theory.proofs import lemma3
from martingauge.theory.proofs.steps import Checked, Cited, Erratum
from martingauge.theory.prover import variables

for_signs = partial(Checked, over=variables(c="(0, oo)", μ="(0, oo)"))
for_noise = partial(Checked, over=variables(μ="(0, oo)", γ="(1, oo)", ζ="(-oo, oo)"))
A3 = Erratum(
    "A3",
    "The constant that compares ⟨M⟩ with V",
    "Section 3, after Assumption 2",
    r"\langle M\rangle_n \le c_\mu V_n, \quad c_\mu = \frac{\ln 2}{\mu} \;(\alpha = 2),"
    r" \quad c_\mu = \frac{2}{\mu^2} \;(\alpha = 1)",
    "Both constants are those of the case γ = 2. Nothing later in the paper uses them.",
    (
        for_signs(
            "Noise ±c has variance c², and meets Assumption 2 for α = 2 with γ = exp(μc²).",
            "c**2 <= log(2)/μ",
        ),
        for_signs("It meets it for α = 1 with γ = exp(μc).", "c**2 <= 2/μ**2"),
    ),
    r"c_\mu = \frac{\ln\gamma}{\mu} \;(\alpha = 2), \quad"
    r" c_\mu = \frac{2(\gamma - 1)}{\mu^2} \;(\alpha = 1)",
    "Let the constants depend on γ.",
    (
        for_noise("For α = 2, a tangent.", "ζ**2 <= (log(γ) + exp(μ*ζ**2)/γ - 1)/μ"),
        for_noise("For α = 1, one term of a series.", "ζ**2 <= 2*(exp(μ*abs(ζ)) - 1)/μ**2"),
        Cited("Take the conditional mean, use Assumption 2, multiply by s² and sum."),
    ),
)

gaussian_row = partial(Checked, over=variables(μ="(0, 1/4]", c="[0, 1)"))
A4 = Erratum(
    "A4",
    "The noise level of a vector autoregression",
    "Section 1.2, Example 2",
    r"\sigma_k^2 \ge S_{j,j}(X_k)^2",
    "The noise of coordinate j involves the whole of row j of S. If the other entries depend on "
    "the state and are unbounded, no other choice of μ and γ meets Assumption 1 either.",
    (
        gaussian_row(
            "Take Gaussian noise, the row (1, c) and σ = 1. The mean of exp(με²) should be at "
            "most γ, that of one coordinate.",
            "1/sqrt(1 - 2*μ*(1 + c**2)) <= 1/sqrt(1 - 2*μ)",
        ),
    ),
    r"\sigma_k \ge \sum_{l=1}^{d} \left|S_{j,l}(X_k)\right|",
    "Use the whole row. For Gaussian noise, its Euclidean norm is enough.",
    (
        gaussian_row(
            "The same case, with σ = 1 + c.",
            "1/sqrt(1 - 2*μ*(1 + c**2)/(1 + c)**2) <= 1/sqrt(1 - 2*μ)",
        ),
        Checked(
            "In general ε/σ is an average of 0 and the ±ζ. The square is convex,",
            "(t*x + (1 - t)*y)**2 <= t*x**2 + (1 - t)*y**2",
            variables(t="[0, 1]", x="(-oo, oo)", y="(-oo, oo)"),
        ),
        Checked(
            "and so is the exponential.",
            "exp(t*u + (1 - t)*v) <= t*exp(u) + (1 - t)*exp(v)",
            variables(t="[0, 1]", u="[0, oo)", v="[0, oo)"),
        ),
        Cited("By Jensen's inequality, exp(με²/σ²) then has a conditional mean of at most γ."),
    ),
)

in_one_dimension = partial(Checked, over=variables(x="[-1, 1]", N="1..oo"))
HIT = "(min(1, x + h_0) - max(-1, x - h_0))/2"
A5 = Erratum(
    "A5",
    "A largest bandwidth that always finds data",
    "Section 1.3, Remark 3",
    r"h_0 = \sqrt{d},\; u_0 = 1 \;\Rightarrow\; \mathbb{P}\left(L(h_0)^{-1/2} \le u_0\right) = 1",
    "This is right at the centre of the cube, x = 0, but not at other points.",
    (
        in_one_dimension(
            "Take d = 1 and N uniform design points, each within h₀ of x with probability p. "
            "The event needs one such point.",
            "1 - (1 - p)**N >= 1",
            let={"h_0": "1", "p": HIT},
        ),
    ),
    r"h_0 = \sqrt{d} + |x|",
    "Add the norm of x, or take h₀ = 2√d for all x in the cube.",
    (
        in_one_dimension(
            "The same case.", "1 - (1 - p)**N >= 1", let={"h_0": "1 + abs(x)", "p": HIT}
        ),
        Checked(
            "In any dimension, a point of the cube has a norm r ≤ √d. If x has the norm t, and c "
            "is the cosine of their angle, their distance is at most h₀.",
            "r**2 + t**2 - 2*r*t*c <= (sqrt(d) + t)**2",
            variables(d="[1, oo)", r="[0, sqrt(d)]", t="[0, oo)", c="[-1, 1]"),
        ),
    ),
)

on_the_event = partial(
    Checked,
    "Write L for L(h₀) and W for W̄(h₀).",
    over=variables(L="(0, oo)", W="(0, oo)"),
    where="L**(-1/2) <= W",
)
A6 = Erratum(
    "A6",
    "The occupation time on the event Ω′",
    "Section 2, Remark 6",
    r"L(h_0)^{-1/2} \le \overline{W}(h_0) \;\Rightarrow\; L(h_0) \ge \overline{W}(h_0)^{2}",
    "The exponent has lost its sign.",
    (on_the_event("L >= W**2"),),
    r"L(h_0) \ge \overline{W}(h_0)^{-2}",
    "Read −2 for 2.",
    (on_the_event("L >= W**(-2)"),),
)

A7 = Erratum(
    "A7",
    "The supremum over η in Lemma 3",
    "Section 5.2, Lemma 3",
    r"\sup_{\eta \in [0,1]} \sup_{z \ge 0} \left(e^{A\eta}\cosh((1-\eta)z) - \cosh z\right)"
    r" \le A\eta e^{A\eta}\cosh(2\log 2 + 2A)",
    "η is bound on the left and free on the right.",
    (
        Checked(
            "The supremum is at least exp(A) − 1, whatever η is on the right.",
            "exp(A) - 1 <= A*η*exp(A*η)*cosh(2*log(2) + 2*A)",
            variables(A="(0, oo)", η="(0, 1]"),
        ),
    ),
    r"\sup_{z \ge 0} \left(e^{A\eta}\cosh((1-\eta)z) - \cosh z\right)"
    r" \le A\eta e^{A\eta}\cosh(2\log 2 + 2A)",
    "State it for each η in [0, 1]. That is the form which the paper proves and uses.",
    lemma3.PROOF.steps,
)

# One point at distance 0.9 from x, with h₀ = σ = u₀ = 1 and q = ½: the grid is {h₀}, and L = ψ = 1.
# With f = 0 and W = 1 the error is |ε|. Z(h₀, a) = √a|ε|/(a + 1) is largest at a = 1, so π(0, u) is
# the chance that |ε|/2 > u if 1 is in I(h₀) = [1, δ₀⁻²], and it is 0 if that interval is empty.
one_point = partial(Checked, claim="2*Phi(-t) <= J*2*Phi(1 - t)", let={"J": "δ_0 <= 1"})
clipped = partial(
    Checked,
    over=variables(u_0="(0, oo)", δ_0="(0, u_0]", r="(0, 1]", W="[0, oo)"),
    let={"U": "min(max(W, δ_0*r), u_0)"},
)
A8 = Erratum(
    "A8",
    "A condition that Lemma 4 needs",
    "Section 5.3.2, (24) to (26)",
    r"\mathbb{P}'\left[\overline{W}(H^*)^{-1} \left|\hat{f}(H^*) - f(x)\right| > t\right]"
    r" \le \pi(0, (t - 1)/2)",
    "If δ₀ > u₀, the interval I(h) is empty for large h. Theorem 1 is not affected.",
    (
        one_point(
            "Take one point at distance 0.9 from x, standard normal noise, f = 0, q = ½ and "
            "h₀ = σ = u₀ = W = 1. Then π is 0 unless δ₀ ≤ 1.",
            over=variables(δ_0="(0, oo)", t="(1, oo)"),
        ),
    ),
    r"\delta_0 \le u_0",
    "Assume this, as Assumption 4 already does, or let I(h) always contain its left end.",
    (
        one_point("The same case, for any t.", over=variables(δ_0="(0, 1]", t="(-oo, oo)")),
        clipped(
            "In general, with r = (h/h₀)^α₀ and U = W̄(h), U⁻² lies above the left end of I(h),",
            "U**(-2) >= u_0**(-2)",
        ),
        clipped("and below its right end.", "U**(-2) <= (δ_0*r)**(-2)"),
        Checked(
            "At H*, where L ≥ ψ/U², this gives (26) with a = U⁻².",
            "abs(M)/(U*L) <= 2*sqrt(a*ψ)*abs(M)/(a*ψ + L)/sqrt(ψ)",
            variables(ψ="[1, oo)", U="(0, oo)", L="[ψ/U**2, oo)", M="(-oo, oo)"),
            let={"a": "U**(-2)"},
        ),
        Cited(
            "The bias is at most W̄(H*), so the event in (24) lies inside that of π(0, (t − 1)/2)."
        ),
    ),
)
