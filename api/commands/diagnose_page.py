"""The sentences that open the report of `diagnose`: what a user should conclude."""

from collections.abc import Iterator, Sequence

from martingauge.checks.exhibits import Text
from martingauge.checks.papers.delattre_gaiffas.diagnosis.assumption2 import Assumption
from martingauge.checks.papers.delattre_gaiffas.diagnosis.paths import Paths
from martingauge.checks.papers.delattre_gaiffas.diagnosis.rates import Comparison
from martingauge.checks.verdict import Verdict
from martingauge.reports.contents import Page
from martingauge.reports.wording import number


def page(
    title: str,
    paths: Paths,
    results: Sequence[Verdict],
    assumption: Assumption | None,
    comparison: Comparison | None,
) -> Page:
    by_id = {verdict.id: verdict for verdict in results}
    summary = [*(_noise(paths, assumption, by_id) if assumption else ())]
    summary += [_covariate(paths, comparison)] if comparison else []
    played = ", ".join(f"{role} {name}" for role, name in paths.names.items())
    played += ", scale 1" if assumption and "scale" not in paths.names else ""
    return Page(
        title=title or "Do the paper’s theorems serve this process?",
        subtitle=f"{paths.count:,} paths of {paths.n:,} steps, {paths.origin}: {played}.",
        summary=tuple(summary),
    )


def _noise(paths: Paths, assumption: Assumption, by_id: dict[str, Verdict]) -> Iterator[Text]:
    name, noise, moment = paths.names["noise"], assumption.noise, by_id["theorem2"]
    if noise is None or "refuted" in (moment.status, by_id["tail"].status):
        cause = (
            "Its paths break the bound" if noise else f"Assumption 2 is {assumption.verdict.status}"
        )
        yield Text(text=f"Do not rely on Theorem 2 for {name}. {cause}.", tone="warning")
        return
    mu, gamma = (number(noise.constants[x], 3) for x in ("mu", "gamma"))
    opening = f"Theorem 2 applies to {name}"
    opening = f"As far as the draws show, {opening}" if assumption.limits else opening
    words = f"{opening}, with α = {noise.alpha}, μ = {mu} and γ = {gamma}, "
    words += f"for λ under {number(noise.lam_max, 3)}."
    if moment.status == "supported" and moment.tightness and moment.tightness > 0:
        slack = number(1 / moment.tightness, 2)
        words += f" Its constant is about {slack} times what this process needs."
    yield Text(text=words)


def _covariate(paths: Paths, comparison: Comparison) -> Text:
    name = paths.names["covariate"]
    if comparison.verdict.status != "supported":
        words = f"Do not rely on the deterministic rate for {name}. Proposition 1 is not supported."
        return Text(text=words, tone="warning")
    row = comparison.rows[-1]
    return Text(
        text=f"The deterministic rate serves for {name}. At n = {row.n:,} it is "
        f"{number(row.rate, 3)}, and on nine paths in ten the random rate is {row.ratio_low:.2f} "
        f"to {row.ratio_high:.2f} times that."
    )
