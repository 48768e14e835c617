"""A report: what a command found, in a form that can be saved, loaded and drawn again.

Each command returns a subclass whose own fields are that command's keys in `results.json`. What
the page shows is plain data in the same file, so that a page can be drawn with no new computation.
"""

from typing import Literal

from pydantic import ConfigDict, Field

from martingauge.checks.exhibits import Exhibit, Record


class Section(Record):
    """A part of the page. `results` names the verdicts that belong to it."""

    title: str
    exhibits: tuple[Exhibit, ...] = ()
    results: tuple[str, ...] = ()


class Page(Record):
    """`summary` opens the page, and its texts and tables are also printed in the terminal."""

    title: str
    summary: tuple[Exhibit, ...] = ()
    sections: tuple[Section, ...] = ()


class Report(Record):
    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    format: Literal[1] = Field(default=1, alias="schema")
    command: str
    page: Page = Field(repr=False)
    files: dict[str, str] = Field(default_factory=dict, exclude=True, repr=False)
