"""The commands about inequalities: `verify`, `check` and `constants`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import martingauge as mg
from martingauge.cli.options import (
    DEFAULT_OUT,
    AsJson,
    Effort,
    Out,
    Scheduler,
    Seed,
    Workers,
    run_options,
)
from martingauge.cli.output import answer


def verify(
    only: Annotated[
        list[str] | None,
        Option(metavar="PREFIX", help="Run only the checks whose id begins so. May be repeated."),
    ] = None,
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Check the papers' bounds, proofs and rates."""
    options = run_options(effort, seed, workers, scheduler, out)
    answer(lambda: mg.verify(only, **options), as_json, out)


def check(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[FILE|FOLDER]...", help="Claim files, or folders.")
    ] = None,
    catalogue: Annotated[
        bool, Option("--catalogue", help="Check the catalogue of classical bounds.")
    ] = False,
    sharpest: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Find the value of this parameter at which a claim turns false."
        ),
    ] = None,
    effort: Effort = "standard",
    out: Out = DEFAULT_OUT,
    as_json: AsJson = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Decide your own claims: their slack, or a counterexample."""
    options = run_options(effort, seed, workers, scheduler, out)
    options.update(catalogue=catalogue, sharpest=sharpest)
    answer(lambda: mg.check_all(paths or (), **options), as_json, out)


def constants(
    lam: Annotated[float | None, Option(help="Theorem 2's lambda.")] = None,
    alpha: Annotated[
        int | None, Option(metavar="1|2", help="The noise's tail; 2 by default.")
    ] = None,
    mu: Annotated[float | None, Option(help="mu in E exp(mu |noise|^alpha) <= gamma.")] = None,
    gamma: Annotated[float | None, Option(help="gamma in the same assumption.")] = None,
    noise: Annotated[
        str | None, Option(metavar="LAW", help="One law, such as normal, in place of --gamma.")
    ] = None,
    m: Annotated[float | None, Option(help="Lemma 2's m.")] = None,
    rho: Annotated[float | None, Option(help="Lemma 2's rho.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give the paper's, the sharpened and the true constant.

    \b
    Theorem 2:  --lam L [--alpha 1|2] (--mu MU --gamma G | --noise LAW [--mu MU])
    Lemma 2:    --m M --rho RHO --mu MU --gamma G
    """
    options: dict[str, Any] = {"lam": lam, "alpha": alpha, "mu": mu, "gamma": gamma}
    options.update(noise=noise, m=m, rho=rho)
    answer(lambda: mg.constants(**options), as_json)
