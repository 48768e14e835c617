"""The two runs that take no input but their settings: `verify` and `study`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from martingauge.checks.context import Context, Effort
from martingauge.checks.journal import Journal
from martingauge.checks.papers import suite
from martingauge.commands.running import Location, Rng, RunOptions, seed_of
from martingauge.commands.verify_page import summary
from martingauge.reports.contents import Page, Section
from martingauge.reports.draws import draws_file
from martingauge.reports.report import Findings
from martingauge.sim.executor import DEFAULT_SEED

if TYPE_CHECKING:
    from martingauge.commands.study import Study

TITLE = "Do the papers’ bounds hold, and by how much?"
PAPERS = (
    "Delattre and Gaïffas, “Nonparametric regression with martingale increment errors”, and the "
    "time-varying quantile estimator of Zhou, Yang and Xiang, Mathematics 10(13), 2321."
)


def verify(
    only: str | Iterable[str] | None = None,
    *,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
    out: Location | None = None,
    progress: bool = False,
    second_process: bool = False,
) -> Findings:
    """Check the papers' statements, or those whose id begins with a prefix in `only`.

    `client` is a Dask client or a scheduler's address; without one, `workers` local threads do the
    work. Given a folder `out`, the report is saved there, and an interrupted call resumes. With
    `second_process` and several workers, another process takes some of the work, as it does for
    the command. It may see nothing that was changed in this one at run time.
    """
    run = RunOptions(effort, seed_of(rng), workers, client, out, progress, second_process)
    prefixes = [only] if isinstance(only, str) else list(only or ())
    selection = suite.select(prefixes)
    sections = tuple(
        Section(title=title, results=tuple(name for entry in entries for name in entry.ids))
        for title, entries in groupby(selection, lambda entry: entry.section)
    )

    def build(context: Context, journal: Journal) -> Findings:
        verdicts = suite.run(selection, context, journal)
        return Findings(
            command="verify",
            invocation=run.invocation("verify", only=prefixes),
            results=tuple(verdicts),
            files={**draws_file(verdicts)},
            page=Page(title=TITLE, subtitle=PAPERS, summary=summary(verdicts), sections=sections),
        )

    return run.report(build, {"verify": [entry.ids for entry in selection]})


def study(
    *,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
    out: Location | None = None,
    progress: bool = False,
) -> Study:
    """Repeat the quantile paper's simulation study. The options are those of `verify`."""
    from martingauge.commands.study import run_study

    run = RunOptions(effort, seed_of(rng), workers, client, out, progress)

    def build(context: Context, journal: Journal) -> Study:
        return run_study(context, journal).model_copy(
            update={"invocation": run.invocation("study")}
        )

    return run.report(build, {"study": True})
