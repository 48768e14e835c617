"""Decide users' claims: one, many, or the sharpest value of a constant in one.

A claim's id is its file's name. All claims are read and validated before any is run, so a slip in
the last file does not cost the wait for the others.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from martingauge.checks import catalogue as entries
from martingauge.checks.claims.claim import Claim
from martingauge.checks.claims.engine import Slack, decide, slack_if_proved
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.sharpest import Sharpest
from martingauge.checks.claims.sharpest import sharpest as find_sharpest
from martingauge.checks.context import Context, Effort
from martingauge.checks.exhibits import Text
from martingauge.checks.forked import Forked
from martingauge.checks.guarantees import CLAIM_ERROR, ErrorBudget
from martingauge.checks.journal import Finished, Journal, Progress
from martingauge.checks.verdict import Verdict
from martingauge.commands.running import Location, Rng, RunOptions, as_unicode, seed_of
from martingauge.reports.contents import Page
from martingauge.reports.draws import draws_file
from martingauge.reports.report import Findings
from martingauge.sim.cluster import ClusterError
from martingauge.sim.executor import DEFAULT_SEED
from martingauge.theory.errors import InputError

Answer = TypeVar("Answer")
AnyClaim = Claim | ProcedureClaim
Given = AnyClaim | Location


class SharpestFindings(Findings):
    """The report of `check --sharpest`. `sharpest` has an entry for each result."""

    sharpest: tuple[dict[str, Any], ...]


def check(
    claim: Given,
    *,
    search: bool = True,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
    progress: bool = False,
) -> Verdict:
    """The verdict on a `Claim`, a `Coverage` or a `Significance`, or on the claim in a file.

    Without `search`, only its own [proof] is checked, and no counterexample is sought. `progress`
    shows a bar, which counts the calls of a user's interval or test.
    """
    run = RunOptions(effort, seed_of(rng), workers, client)
    if not progress:
        return _ask(partial(_verdict, search=search), claim, run)
    from martingauge.reports import terminal

    with terminal.progress_bar() as watch:
        return _ask(partial(_verdict, search=search, watch=watch), claim, run)


def sharpest(
    claim: Given,
    name: str,
    *,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
) -> Sharpest:
    """The value of the parameter `name` at which a claim turns false."""
    return _ask(
        partial(_sharpest_in, name), claim, RunOptions(effort, seed_of(rng), workers, client)
    )


def check_all(
    claims: Given | Iterable[Given] = (),
    *,
    catalogue: bool = False,
    sharpest: str | None = None,
    search: bool = True,
    effort: Effort = "standard",
    rng: Rng | None = DEFAULT_SEED,
    workers: int | None = None,
    client: Any = None,
    out: Location | None = None,
    progress: bool = False,
    second_process: bool = False,
) -> Findings:
    """A report on claims, claim files, folders of them, and the `catalogue` if asked for.

    With `sharpest`, that parameter is sought in each. `search` is as in `check`, and the other
    options are those of `verify`.
    """
    if sharpest is not None and not search:
        raise InputError("--sharpest is a search, so it cannot go with --no-search. Drop one.")
    given = [claims] if isinstance(claims, AnyClaim | str | PathLike) else list(claims)
    named = _gather(given, catalogue)
    in_files = not any(isinstance(item, AnyClaim) for item in given)
    shared = second_process and in_files  # a user's own objects stay in this process
    run = RunOptions(effort, seed_of(rng), workers, client, out, progress, shared)
    options = {"catalogue": catalogue, "sharpest": sharpest, "no-search": not search}
    invocation = run.invocation("check", *given, **options)

    def build(context: Context, journal: Journal) -> Findings:
        if sharpest is None:
            question = partial(_verdict, search=search, ahead=ahead, watch=journal.watch)
            work = {k: partial(_decided, question, k, x, context) for k, x in named.items()}
            units = journal.each(Finished, work)
            report = _findings([verdict for unit in units for verdict in unit.restored()])
        else:
            find = partial(_answer, partial(_sharpest_in, sharpest), context=context)
            searches = {name: partial(find, name, item) for name, item in named.items()}
            report = _sharpest_findings(journal.each(Sharpest, searches))
        return report.model_copy(update={"invocation": invocation if in_files else ""})

    # A claim made in Python may hold functions, whose saved work nothing could tell apart.
    # A single claim has nothing to resume from.
    written = {name: claim for name, claim in named.items() if isinstance(claim, Claim)}
    resumable = in_files and len(named) > 1
    texts = {name: claim.dumps() for name, claim in written.items()} if resumable else None
    settings = {"check": texts, "sharpest": sharpest, "search": search} if texts else None
    # Several claims share the cores among them. One has its short search made beside its proof.
    ahead = _begun(named, run) if len(named) == 1 and search and sharpest is None else None
    try:
        return run.report(build, settings)
    finally:
        if ahead:
            ahead.cancel()


def _verdict(
    claim: AnyClaim,
    context: Context,
    id: str,
    search: bool,
    ahead: Forked[Slack] | None = None,
    watch: Callable[[Progress], None] = lambda progress: None,
) -> Verdict:
    if isinstance(claim, Claim):
        return decide(claim, context, id, search=search, ahead=ahead)
    if not search:
        raise InputError("an interval or a test has no proof to check. Leave out search=False.")
    from martingauge.checks.claims.procedures import deciding

    label = f"{id}: calls"
    return deciding.decide(claim, context, id, lambda k, most: watch(Progress(label, k, most, 0)))


def _begun(named: Mapping[str, AnyClaim], run: RunOptions) -> Forked[Slack] | None:
    ((name, claim),) = named.items()
    if not run.shares_work or not isinstance(claim, Claim) or not claim.statement.terms:
        return None
    with run.context() as context:
        return Forked(partial(_answer, slack_if_proved, name, claim, context), _prepare_the_page)


def _prepare_the_page() -> None:
    from martingauge.reports import page

    page.prepare()


def _ask(question: Callable[..., Answer], item: Given, run: RunOptions) -> Answer:
    name, claim = _read(item)
    with run.context() as context:
        return _answer(question, name, claim, context)


def _answer(
    question: Callable[..., Answer], name: str, claim: AnyClaim, context: Context
) -> Answer:
    try:
        return question(claim, replace(context, error_budget=ErrorBudget(CLAIM_ERROR)), id=name)
    except ClusterError as error:
        raise ClusterError(f"{name}: {error}") from error
    except InputError as error:
        cause = error.__cause__ if isinstance(claim, ProcedureClaim) else None  # in the user's code
        raise InputError(f"{name}: {error}") from cause


def _decided(
    question: Callable[..., Verdict], name: str, claim: AnyClaim, context: Context
) -> Finished:
    return Finished.of([_answer(question, name, claim, context)])


def _sharpest_in(name: str, claim: AnyClaim, context: Context, id: str) -> Sharpest:
    if not isinstance(claim, Claim):
        raise InputError(
            "sharpest takes a Claim. For an interval or a test, check gives its worst rate."
        )
    return find_sharpest(claim, name, context, id=id)


def _read(item: Given) -> tuple[str, AnyClaim]:
    if isinstance(item, AnyClaim):
        return "claim", item
    return as_unicode(Path(item).stem), Claim.load(Path(item))


def _gather(given: Iterable[Given], catalogue: bool) -> Mapping[str, AnyClaim]:
    """The claims by id. Every file that cannot be read is named in one message."""
    found, errors = [], []
    for item in _opened(given):
        try:
            found.append(_read(item))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    found += [(name, entries.load(name)) for name in entries.names()] if catalogue else []
    if not found:
        raise InputError("Nothing to check. Name a claim file or a folder of them, or --catalogue.")
    named: dict[str, AnyClaim] = {}
    for name, claim in found:
        named[_unused(name, named)] = claim
    return named


def _opened(given: Iterable[Given]) -> Iterator[Given]:
    """Folders give way to the .toml files that lie directly in them."""
    for item in given:
        if isinstance(item, AnyClaim) or not Path(item).is_dir():
            yield item
            continue
        paths = sorted(Path(item).glob("[!.]*.[tT][oO][mM][lL]"))
        if not paths:
            raise InputError(f"{item}: holds no claim file. Their names end in .toml.")
        yield from paths


def _findings(verdicts: list[Verdict]) -> Findings:
    return Findings(
        command="check",
        results=tuple(verdicts),
        files={**_claim_files(verdicts), **draws_file(verdicts)},
        page=Page(title=_title(verdicts)),
    )


def _sharpest_findings(answers: list[Sharpest]) -> SharpestFindings:
    verdicts = [answer.verdict for answer in answers]
    beyond = [answer.beyond for answer in answers if answer.beyond is not None]
    summary = tuple(
        Text(text=f"{each.verdict.title}: {each.headline}" if len(answers) > 1 else each.headline)
        for each in answers
    )
    return SharpestFindings(
        command="check",
        results=tuple(verdicts),
        files={**_claim_files(verdicts + beyond)},
        page=Page(title=_title(verdicts), summary=summary),
        sharpest=tuple({"id": a.verdict.id, **a.model_dump(exclude={"verdict"})} for a in answers),
    )


def _title(verdicts: list[Verdict]) -> str:
    return verdicts[0].title if len(verdicts) == 1 else "Do these claims hold?"


def _claim_files(verdicts: list[Verdict]) -> dict[str, str]:
    """The files that repeat each refutation and each proof, by name."""
    texts: dict[str, str] = {}
    for verdict in verdicts:
        stem = re.sub(r"\W+", "-", verdict.id.lower()).strip("-")[:50] or "claim"
        if verdict.witness is not None and verdict.witness.claim_file:
            texts[_unused(f"{stem}-witness", texts)] = verdict.witness.claim_file
        if verdict.proof_file:
            texts[_unused(f"{stem}-proof", texts)] = verdict.proof_file
    return {f"{name}.toml": text for name, text in texts.items()}


def _unused(name: str, taken: Mapping[str, object]) -> str:
    candidates = (f"{name}-{count}" if count > 1 else name for count in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)
