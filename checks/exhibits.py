"""What a result has to show, as plain data. The report draws it and computes nothing.

Every string is text, and is escaped on the page. Only a field named `latex` is typeset.
A missing or infinite number is stored as None, and leaves a gap.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _finite(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)


def _plain(value: Any) -> Any:
    value = value.item() if hasattr(value, "item") else value
    return _finite(value) if isinstance(value, float) else value


def _column(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(map(_plain, values))


Real = Annotated[float | None, BeforeValidator(_finite)]
Cell = Annotated[bool | int | float | str | None, BeforeValidator(_plain)]
Column = Annotated[Any, BeforeValidator(_column)]  # given as any iterable, a NumPy array too


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Text(Record):
    kind: Literal["text"] = "text"
    text: str
    tone: Literal["plain", "warning", "code"] = "plain"


class Formula(Record):
    kind: Literal["formula"] = "formula"
    latex: str
    caption: str = ""


class Step(Record):
    """One line of a derivation or a proof. A `cited` step is not machine-checked."""

    text: str
    latex: str = ""
    status: Literal["derived", "proved", "supported", "refuted", "inconclusive", "cited"]
    note: str = ""


class Steps(Record):
    kind: Literal["steps"] = "steps"
    title: str
    steps: tuple[Step, ...]


class Table(Record):
    kind: Literal["table"] = "table"
    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[Cell | Formula, ...], ...]
    caption: str = ""


class Series(Record):
    """`low` and `high` are error bars on points, and a band around any other style.

    `x` holds numbers, category names, or ISO dates when the plot's `x_scale` is `date`.
    """

    label: str
    x: Column
    y: Column
    low: Column = ()
    high: Column = ()
    style: Literal["line", "dashed", "steps", "points", "cloud", "bars"] = "line"


class Field2D(Record):
    """Values on a grid, shown in colour behind a plot's series: `values[row of y][column of x]`."""

    label: str
    x: Column
    y: Column
    values: tuple[Column, ...]


class Plot(Record):
    kind: Literal["plot"] = "plot"
    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...] = ()
    field: Field2D | None = None
    x_scale: Literal["linear", "log", "category", "date"] = "linear"
    y_scale: Literal["linear", "log"] = "linear"
    caption: str = ""


Exhibit = Annotated[Text | Formula | Steps | Table | Plot, Field(discriminator="kind")]
