"""Section 6.3: the proof of Lemma 3, for each η, with exp(zx/2) in the auxiliary function."""

from functools import partial

from martingauge.theory.proofs.steps import Checked, Proof
from martingauge.theory.prover import Substitution, variables

LET = {
    "G": "exp(A*η)*cosh((1 - η)*z) - cosh(z)",
    "R": "cosh(z)/cosh((1 - η)*z)",
    "Z": "2*log(2) + 2*A",
}
step = partial(Checked, over=variables(A="(0, oo)", η="[0, 1]", z="[0, oo)"), let=LET)
AWAY_FROM_ZERO = variables(A="(0, oo)", η="(0, 1]", z="[0, oo)")
LARGE_Z = variables(η="[0, 1/2]", x="[0, 1/2]", z="[log(3), oo)")

SLOPE = Checked(
    "For η < ½ and z ≥ log 3, an auxiliary function does not increase. The paper prints "
    "exp(ηx/2) in it; the next line needs exp(zx/2).",
    "derivative(cosh((1 - x)*z)*exp(z*x/2), x) <= 0",
    LARGE_Z,
)

PROOF = Proof(
    "proof-lemma3",
    "Proof of Lemma 3",
    "Section 6.3",
    (
        step(
            "At η = 0 the left side G is 0, and there is nothing to prove.",
            "G == 0",
            where="η == 0",
        ),
        step("Nor is there where G is negative.", "A*η*exp(A*η)*cosh(Z) >= 0"),
        step(
            "G ≥ 0 means that the ratio R is at most exp(Aη).",
            "G == cosh((1 - η)*z)*(exp(A*η) - R)",
        ),
        step("That ratio is at least half an exponential.", "R >= exp(η*z)/2"),
        Checked(
            "The two together bound z.",
            "z <= log(2)/η + A",
            AWAY_FROM_ZERO,
            where="exp(η*z)/2 <= exp(A*η)",
        ),
        step("For η ≥ ½ this gives (35): z ≤ Z.", "log(2)/η + A <= Z", where="η >= 1/2"),
        SLOPE,
        Checked("So the ratio has a better bound there,", "R >= exp(η*z/2)", LARGE_Z, let=LET),
        Checked(
            "which bounds z again.", "z <= 2*A", AWAY_FROM_ZERO, where="exp(η*z/2) <= exp(A*η)"
        ),
        step("So (35) holds for η < ½ too.", "max(log(3), 2*A) <= Z"),
        step("Now bound G itself,", "G <= cosh(z)*(exp(A*η) - 1)"),
        Checked(
            "and use (35).",
            "cosh(z)*(exp(A*η) - 1) <= A*η*exp(A*η)*cosh(Z)",
            variables(A="(0, oo)", η="[0, 1]", Z="(0, oo)", z="[0, Z]"),
            hints=(Substitution("y", "A*η", "[0, oo)"),),
        ),
    ),
    SLOPE.changed("z*x/2", "0.51*z*x"),
)
