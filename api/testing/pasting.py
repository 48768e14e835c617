"""Write the witness of a `Coverage` or a `Significance` as a test that runs when it is pasted.

One failing sample shows no fault, since some may fail. So the test is the claim itself, narrowed to
the witness's law and parameters: it fails now, and passes once the function is mended.
What the function needs is imported. What has no module to come from, such as a lambda, is copied.
"""

import ast
import dis
import inspect
import io
import linecache
import pickle
import reprlib
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.verdict import Witness
from martingauge.theory.language.tokens import plain_name

LONGEST_VALUE = 20_000  # characters in which an object is written out
OPTIONS = {"looks": "end", "takes": "sample", "vectorized": False, "symmetric": False, "let": {}}


class Script:
    """Lines of Python that give names their values."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.values: dict[str, Any] = {}

    def named(self, value: Any, stem: str) -> str:
        """An expression for the value: a literal, or a name."""
        if literal := _literal(value):
            return literal
        own = getattr(value, "__name__", "")
        stem = own if isinstance(own, str) and own.isidentifier() else stem
        while self.values.get(stem, value) is not value:
            stem += "_"
        self.bind(stem, value)
        return stem

    def bind(self, name: str, value: Any) -> None:
        if name in self.values:
            if self.values[name] is not value:
                self.lines.append(f"# Here {name} stands for two things. Rename one of them.")
            return
        self.values[name] = value
        try:
            line = self._definition(name, value)
        except Exception:  # whatever an object raises when it is looked into
            line = f"# {name} could not be written out. Define it, unless this file has it."
        self.lines.append(line)

    def _definition(self, name: str, value: Any) -> str:
        if literal := _literal(value):
            return f"{name} = {literal}"
        if inspect.ismodule(value):
            return f"import {value.__name__} as {name}".removesuffix(f" as {value.__name__}")
        if home := _home(value, name):
            return f"from {home[0]} import {home[1]}" + (f" as {name}" if home[1] != name else "")
        if isinstance(value, FunctionType):
            return self._copy(name, value)
        if inspect.ismethod(value):
            return f"{name} = {self.named(value.__self__, 'owner')}.{value.__name__}"
        if isinstance(value, partial):
            args = [self.named(x, "argument") for x in (value.func, *value.args)]
            args += [f"**{{{k!r}: {self.named(x, 'argument')}}}" for k, x in value.keywords.items()]
            return f"{name} = {self.named(partial, 'partial')}({', '.join(args)})"
        if type(value) is np.ndarray and (literal := _literal(value.tolist())):
            return f"{name} = {self.named(np.array, '')}({literal}, {value.dtype.name!r})"
        if hasattr(value, "cache_info"):
            return self._copy(name, value.__wrapped__)
        if inspect.isclass(value):
            return self._class(name, value)
        if not _home(type(value), ""):
            kind = self.named(type(value), "")
            fields = (f"{k!r}: {self.named(x, k)}" for k, x in vars(value).items())
            return f"vars({name} := object.__new__({kind})).update({{{', '.join(fields)}}})"
        _Pickler(saved := io.BytesIO()).dump(value)
        is_same = type(pickle.loads(saved.getvalue())) is type(value)  # some come back as others
        if not is_same or saved.tell() > LONGEST_VALUE:
            raise ValueError("it would not load elsewhere, or is too long")
        return f"{name} = {self.named(pickle, 'pickle')}.loads({saved.getvalue()!r})"

    def _class(self, name: str, kind: type) -> str:
        """Its source, after the names of its module that it mentions."""
        tree, known = (
            ast.parse(textwrap.dedent(inspect.getsource(kind))),
            sys.modules[kind.__module__],
        )
        for key in (x.id for x in ast.walk(tree) if isinstance(x, ast.Name)):
            if key in vars(known):
                self.bind(key, vars(known)[key])
        return ast.unparse(tree) + (f"\n{name} = {kind.__name__}" if name != kind.__name__ else "")

    def _copy(self, name: str, function: FunctionType) -> str:
        """Its source, after all that it reads. Defaults are given by value."""
        code, node = function.__code__, _source(function.__code__)
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        read = {
            k: function.__globals__[k] for k in _global_names(code) if k in function.__globals__
        }
        for key, value in (read | {key: cell.cell_contents for key, cell in cells}).items():
            self.bind(key, value)
            path = value.__name__ if inspect.ismodule(value) else ""
            for part in code.co_names if path == key else ():  # as in package.module.function
                if f"{path}.{part}" in sys.modules:
                    self.lines.append(f"import {(path := f'{path}.{part}')}")

        def default(value: Any) -> ast.expr:
            return ast.parse(self.named(value, "default"), mode="eval").body

        args, keywords = node.args, function.__kwdefaults__ or {}
        args.defaults = [*map(default, function.__defaults__ or ())]
        args.kw_defaults = [
            default(keywords[x.arg]) if x.arg in keywords else None for x in args.kwonlyargs
        ]
        if isinstance(node, ast.Lambda):
            return f"{name} = {ast.unparse(node)}"
        for arg in (x for x in ast.walk(args) if isinstance(x, ast.arg)):
            arg.annotation = None
        node.name, node.decorator_list, node.returns = name, [], None
        return ast.unparse(node)


class _Pickler(pickle.Pickler):
    """Refuses an object whose class or function could not be imported."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType) and _is_a_script(value.__module__):
            raise ValueError("it would not load elsewhere")
        return NotImplemented


def _is_a_script(module: str) -> bool:
    last = module.rpartition(".")[2]
    return last.startswith(("__main__", "test_", "conftest")) or last.endswith("_test")


def _literal(value: Any) -> str:
    """Text that Python reads as this very value, if it is short. Otherwise none."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    with suppress(ValueError, SyntaxError, TypeError):
        written = repr(value)
        if len(written) < LONGEST_VALUE and type(ast.literal_eval(written)) is type(value):
            return written
    return ""


def _home(value: Any, name: str) -> tuple[str, str] | None:
    """The module that has it, and its name there. A script or a test file cannot be imported."""
    module = getattr(value, "__module__", None) or getattr(type(value), "__module__", "")
    own, parts = getattr(value, "__name__", name), str(module).split(".")
    if _is_a_script(str(module)):
        return None
    homes = (".".join(parts[: k + 1]) for k in range(len(parts)))
    found = (x for x in homes if getattr(sys.modules.get(x), own, _home) is value)
    return next(((x, own) for x in found if sys.modules[x].__spec__), None)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        yield from _global_names(inner) if isinstance(inner, CodeType) else ()


def _source(code: CodeType) -> ast.Lambda | ast.FunctionDef:
    """Of several lambdas on a line, the last to start whose body has all the instructions."""
    places = [(a, c or 0) for a, _, c, d in code.co_positions() if a and d]

    def fits(node: ast.Lambda | ast.FunctionDef) -> bool:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(x.lineno for x in node.decorator_list)])
            return (node.name, first) == (code.co_name, code.co_firstlineno)
        body = node.body
        start, end = (
            (body.lineno, body.col_offset),
            (body.end_lineno or 0, body.end_col_offset or 0),
        )
        is_there = (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
        return is_there and all(start <= place <= end for place in places)

    tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    return [x for x in ast.walk(tree) if isinstance(x, ast.Lambda | ast.FunctionDef) and fits(x)][
        -1
    ]


def as_test(claim: ProcedureClaim, witness: Witness, options: Mapping[str, Any]) -> str:
    """`options` are those with which the claim was checked."""
    script = Script()
    function = script.named(claim.function, f"the_{claim.kind}")
    given = claim.data if isinstance(claim.data, list | tuple) else [claim.data]
    arms = [
        repr(law) if isinstance(arm, str) else _distribution(script, arm, law)
        for arm, law in zip(given, witness.law.split("; "), strict=True)
    ]
    keys: dict[str, Any] = {
        "params": {name: witness.parameters[plain_name(name)] for name in claim.params}
    }
    keys["params"]["n"] = witness.parameters["n"]
    own = ("target", "confidence") if claim.kind == "interval" else ("alpha",)
    keys |= {key: getattr(claim, key) for key in own}
    keys |= {key: x for key, usual in OPTIONS.items() if (x := getattr(claim, key)) != usual}
    if not isinstance(claim.looks, str):
        keys["looks"] = [*claim.sizes(int(keys["params"]["n"]))]
    args = [function, f"data={arms[0] if len(arms) == 1 else '[' + ', '.join(arms) + ']'}"]
    args += (f"{key}={script.named(x, key)}" for key, x in keys.items())
    effort = f", effort={options['effort']!r}" if "effort" in options else ""
    brief = reprlib.Repr()
    brief.maxlist = 200
    lines = [
        f"from martingauge import {type(claim).__name__}",
        "from martingauge.testing import assert_holds",
        "",
        *script.lines,
        f"# It returned {witness.returned!r} on {brief.repr(witness.sample)}.",
        f"worst_case = {type(claim).__name__}(",
        *(f"    {x}," for x in args),
        ")",
        f"assert_holds(worst_case{effort})",
    ]
    return "def test_the_worst_case():\n" + textwrap.indent("\n".join(lines), "    ")


def _distribution(script: Script, given: Any, written: str) -> str:
    """SciPy's call that makes it, where that is known."""
    if not written.startswith("scipy.stats."):
        return script.named(given, "data")
    script.lines.append("import scipy.stats")
    return written
