"""A report: what a command found, in a form that can be saved, loaded and drawn again.

Each command returns a subclass whose own fields are that command's keys in `results.json`. What
the page shows is plain data in the same file, so that a page can be drawn with no new computation.
The ways of showing a report are imported on use, since each needs libraries of its own.
"""

import html
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, field_serializer
from pydantic_core import to_json

from martingauge.checks.exhibits import Exhibit, Record
from martingauge.checks.verdict import Outcome, Verdict
from martingauge.sim import installation


class Section(Record):
    """A part of the page. `results` names the verdicts that belong to it."""

    title: str
    exhibits: tuple[Exhibit, ...] = ()
    results: tuple[str, ...] = ()


class Page(Record):
    """`summary` opens the page, and its texts and tables are also printed in the terminal."""

    title: str
    subtitle: str = ""
    summary: tuple[Exhibit, ...] = ()
    sections: tuple[Section, ...] = ()


class Report(Record):
    """`invocation` is the command that repeats the run, and `files` are saved beside the page.

    Nothing here records when or where the run took place, so equal runs give equal JSON.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    generator: Literal["martingauge"] = Field(default="martingauge", repr=False)
    format: Literal[1] = Field(default=1, alias="schema", repr=False)
    version: str = Field(default_factory=lambda: installation.versions()["martingauge"])
    command: str
    invocation: str = ""
    seed: int | None = None
    effort: str | None = None
    versions: dict[str, str] = Field(
        default_factory=lambda: dict(installation.versions()), repr=False
    )
    files: dict[str, str | bytes] = Field(default_factory=dict, repr=False)
    page: Page = Field(repr=False)

    @property
    def outcome(self) -> Outcome:
        return "as expected"

    def to_json(self) -> str:
        """The text of `results.json`: strict JSON, with the long account of the page last."""
        keys = self.model_dump(mode="json")
        keys["page"] = keys.pop("page")
        return to_json(keys, indent=1, inf_nan_mode="null").decode() + "\n"

    def to_html(self) -> str:
        """The text of `index.html`: one page that needs no other file, script or network."""
        from martingauge.reports.page import render

        return render(self)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the page, the results and the other files. Returns the path of the page."""
        from martingauge.reports.folder import save

        return save(self, Path(folder))

    def __str__(self) -> str:
        from martingauge.reports.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        """In a notebook, the page in a frame, so that neither changes the other's styles."""
        # Without its own base, a link inside the frame would load the notebook into it.
        page = self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1)
        style = "width:100%;height:42rem;border:1px solid #ddd;resize:vertical"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
        )

    @field_serializer("files")
    def _only_names(self, files: dict[str, str | bytes]) -> list[str]:
        return list(files)


class Findings(Report):
    """The report of `verify` and of `check`."""

    results: tuple[Verdict, ...] = Field(repr=False)

    @property
    def outcome(self) -> Outcome:
        """The worst outcome among the results."""
        outcomes = {verdict.outcome for verdict in self.results}
        if "contradicted" in outcomes:
            return "contradicted"
        return "inconclusive" if "inconclusive" in outcomes else "as expected"
