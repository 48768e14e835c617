"""A verdict: what was found about one statement, how, and in which cases."""

from typing import Any, Literal, NoReturn, Self

from pydantic import Field, model_validator

from martingauge.checks.exhibits import Cell, Exhibit, Real, Record

Status = Literal["proved", "supported", "refuted", "inconclusive"]
Method = Literal["symbolic", "interval", "exact", "numeric", "monte-carlo"]
Expected = Literal["holds", "refuted"]
Outcome = Literal["as expected", "contradicted", "inconclusive"]


class Case(Record):
    """Both sides in one setting. A side's error is how far from it its true value may lie.

    For a case `of_table`, the `law` and the `scale` are the draws and the choices of its [process].
    """

    parameters: dict[str, Cell] = Field(default_factory=dict)
    law: str = ""
    scale: str = ""
    stop: str = ""
    left: Real = None
    right: Real = None
    left_error: Real = None
    right_error: Real = None
    tightness: Real = None
    note: str = ""
    of_table: bool = False


class Witness(Case):
    """A case that violates the statement. `claim_file` is a claim that repeats the refutation.

    For a user's interval or test, `sample` is one data set on which it fails: the values, a list of
    them for each arm, or the counts. `returned` is what it gave there, with "nan" or "inf" as text.
    """

    claim_file: str | None = None
    sample: list[Any] | None = Field(default=None, repr=False)
    returned: bool | float | str | tuple[float | str, float | str] | None = None


class Verdict(Record):
    """`statement` restates what is claimed, and `headline` says what was found, in plain words.

    `left`, `right` and `tightness` belong to the case closest to violation. `tail_tightness` is
    the tightness among the cases in which a bound on a probability is at most 0.1. `low_power`
    marks support from a check that could hardly have failed, and `assumes` lists the steps of a
    proof that are only cited. A proof for every horizon is told in `proof_text`, and `proof_file`
    is the claim's file with its complete [proof] table. `open_obligation` says why the author's own
    table failed, if it did. `draws` holds one-dimensional samples for the netCDF file, and is no
    part of the JSON. A verdict is made by `evidence.conclude`.

    In the `headline_case`, `worst_lower` and `worst_upper` are valid limits for the worst that an
    adversary can make of the side with P or E: its supremum or, if the claim bounds it from below,
    its infimum. `searched` says that the adversary has freedom there that was only searched.
    """

    id: str
    title: str
    status: Status
    expected: Expected = "holds"
    method: Method
    statement: str = ""
    headline: str
    left: Real = None
    right: Real = None
    tightness: Real = None
    tail_tightness: Real = None
    headline_case: Case | None = Field(default=None, repr=False)
    worst_lower: Real = None
    worst_upper: Real = None
    searched: bool = False
    vacuous: bool = False
    low_power: bool = False
    assumes: tuple[str, ...] = ()
    proof_text: str = Field(default="", repr=False)
    proof_file: str | None = Field(default=None, repr=False)
    open_obligation: str = Field(default="", repr=False)
    witness: Witness | None = None
    cases: tuple[Case, ...] = Field(default=(), repr=False)
    source: str = ""
    exhibits: tuple[Exhibit, ...] = Field(default=(), repr=False)
    draws: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @model_validator(mode="after")
    def _follows_the_rules(self) -> Self:
        if (self.status == "refuted") != (self.witness is not None):
            raise ValueError("a verdict has a witness exactly when it is a refutation")
        if self.status == "proved" and self.method in ("numeric", "monte-carlo"):
            raise ValueError("floats and draws prove nothing")
        return self

    @property
    def outcome(self) -> Outcome:
        if self.status == "inconclusive":
            return "inconclusive"
        agrees = (self.status == "refuted") == (self.expected == "refuted")
        return "as expected" if agrees else "contradicted"

    def __bool__(self) -> NoReturn:
        raise TypeError("A verdict is not true or false. Look at its .status.")
