"""A claim as its author wrote it, in a file or in Python."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from martingauge.checks.claims import toml_text
from martingauge.checks.claims.elaborate import elaborate, vocabulary
from martingauge.checks.claims.files import KEYS, TABLES, file_fields, file_text
from martingauge.checks.claims.proof_table.reader import read
from martingauge.checks.claims.proof_table.scope import Scope
from martingauge.checks.claims.proof_table.writer import write
from martingauge.checks.claims.table_text import sections
from martingauge.checks.verdict import Expected
from martingauge.theory.certificate import Hint, Proof
from martingauge.theory.errors import InputError
from martingauge.theory.language import substitute
from martingauge.theory.statement import Statement

if TYPE_CHECKING:
    from martingauge.sim.simulation import Simulation


@dataclass(frozen=True)
class Claim:
    """An inequality with its quantifiers: a process, ranges of parameters, and a stop.

    The fields are the keys of a claim file, with `params` for its [for] table. Only Python has
    `functions` and `tolerance`. The functions are the user's own, callable from the claim and
    trusted to within the tolerance, relatively. `process` replaces `noise`, `scale` and `state`: it
    is a table with `start` and `step` or, in Python, also a process of `sim`.
    The `certificate` is what the `proof` table says: one proof for each noise, or a hint.
    Bad input raises `InputError` at once.
    """

    claim: str
    title: str = ""
    source: str = ""
    noise: Any = None
    scale: str | float = "1"
    stop: str | None = None
    expect: Expected = "holds"
    where: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    let: Mapping[str, Any] = field(default_factory=dict)
    state: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    tolerance: float = 1e-9
    process: Any = None
    proof: Mapping[str, Any] = field(default_factory=dict)
    statement: Statement = field(init=False, repr=False, compare=False)
    certificate: tuple[Proof, ...] | Hint | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for key in ("claim", "title", "source", "expect"):
            if not isinstance(getattr(self, key), str):
                raise InputError(f"{key}: must be text in quotes.")
        expect = self.expect.strip().lower()
        if expect not in ("holds", "refuted"):
            raise InputError(f"expect: must be 'holds' or 'refuted', not {self.expect!r}.")
        if not 0 <= self.tolerance < 0.01:
            raise InputError("tolerance: must be at least 0 and under 0.01.")
        object.__setattr__(self, "expect", expect)
        object.__setattr__(self, "title", self.title or self.claim)
        object.__setattr__(self, "statement", elaborate(self._written, isinstance(self, LeftSide)))
        object.__setattr__(self, "certificate", self._read_proof())

    @property
    def _written(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.init}

    @property
    def _scope(self) -> Scope:
        """The names that a proof may read. A step's own are those of its draws and choices."""
        drawn = (x.name for process in self.statement.processes for x in process.draws)
        chosen = (x.name for process in self.statement.processes for x in process.choices)
        step = frozenset(name.rstrip("'_") for name in (*drawn, *chosen))
        (known, lets), written = vocabulary(self._written), self.statement.written
        if written and written.plain:  # the statistics that are gone are abbreviations
            gone = {k: x for k, x in written.plain.replaced.items() if k.isidentifier()}
            known = frozenset(
                {*known, *self.statement.domain.names, *written.plain.roles} - {*gone}
            )
            lets = {**gone, **{name: substitute(x, gone) for name, x in lets.items()}}
            known -= step - self.statement.statistics
        return Scope(known, lets, step)

    def _read_proof(self) -> tuple[Proof, ...] | Hint | None:
        if self.proof is None or self.proof == {}:
            return None
        if not self.statement.terms:
            raise InputError("proof: a claim with no P or E goes to the prover. Remove [proof].")
        return read(self.proof, self._scope, len(self.statement.processes))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with file_text(path) as text:
            return cls.loads(text)

    @classmethod
    def loads(cls, text: str) -> Self:
        """Read the text of a claim file."""
        if "claim" not in (given := file_fields(text)):
            raise InputError('has no claim. Add a line such as claim = "P(M >= x) <= 0.05".')
        return cls(**given)

    def with_params(self, **params: Any) -> Claim:
        """The same claim, with other values or ranges for some parameters."""
        return replace(self, params={**self.params, **params})

    def about(self, statement: Statement) -> Claim:
        """The same text, to be decided through another statement."""
        twin = copy.copy(self)
        object.__setattr__(twin, "statement", statement)
        object.__setattr__(twin, "certificate", None)
        return twin

    def with_proofs(self, proofs: Sequence[Proof]) -> Claim:
        """The same claim, with a complete [proof] table for one proof of each noise."""
        return replace(self, proof=write(proofs, self._scope))

    def simulation(self, **params: float) -> Simulation:
        """Its process, ready to be drawn. Each parameter that it reads needs one value."""
        from martingauge.checks.claims.simulating import simulation_of  # numba is slow to load

        return simulation_of(self.statement, params)

    def model(self, **params: float) -> Any:
        """The PyMC model of its process. It needs one value for n too."""
        from martingauge.checks.claims.simulating import horizon_of

        return self.simulation(**params).model(horizon_of(self.statement, params))

    @property
    def can_be_a_file(self) -> bool:
        return not self.functions and (self.process is None or isinstance(self.process, Mapping))

    def dumps(self) -> str:
        """The text of a claim file that loads as this claim."""
        if not self.can_be_a_file:
            raise InputError("a claim with Python functions or a process cannot be a file.")
        values = {key: getattr(self, TABLES.get(key, key)) for key in KEYS}
        values |= {"scale": None} if self.process else {}
        lines = [
            toml_text.entry(key, value)
            for key, value in values.items()
            if key not in TABLES and value not in (None, "")
        ]
        for key in ("for", "let", "state"):
            if values[key]:
                lines += ["", f"[{key}]", *starmap(toml_text.entry, values[key].items())]
        if self.process:
            lines += ["", "[process]", *starmap(toml_text.lines, sections(self.process).items())]
        if self.proof:
            lines += ["", "[proof]", *toml_text.section("proof", self.proof)]
        return "\n".join(lines) + "\n"


class LeftSide(Claim):
    """What `derive` is asked about: a claim whose text is one P(…) or E(…), with no bound."""

    def _read_proof(self) -> None:
        if self.proof:
            raise InputError("proof: `derive` finds its own proofs. Remove [proof].")
