"""Call the user's function, count the calls, and trust it no further than need be.

It gets a copy of each sample, on one thread. Its warnings are collected. NumPy's and Python's
global generators are seeded for it, and put back afterwards.
"""

from __future__ import annotations

import gc
import inspect
import math
import pickle
import random
import reprlib
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np

from martingauge.checks.claims.procedures import returns
from martingauge.checks.claims.procedures.claims import ProcedureClaim
from martingauge.checks.claims.resources import Resources
from martingauge.theory.errors import InputError
from martingauge.theory.language.floats import Array
from martingauge.theory.language.precision import precision_released

#: The function's arguments, each with a first axis over samples.
Arguments = Sequence[Array]
#: What counts as one call: so many samples of a vectorized function, or so many values in a sample.
SAMPLES_PER_CALL, VALUES_PER_CALL = 40, 4000
#: A function that makes over so many calls of its own, as SciPy's do, gets this share of the calls.
INNER_CALLS, COSTLY_SHARE = 60, 0.4
VERY_COSTLY, VERY_COSTLY_SHARE = 5000, 0.1  # the same again, and also for the repeats
#: A target this close to an end, relatively, is on it: both have been rounded.
TIE = 1e-14
#: Results this close, relatively, differ only as sums do when their terms come in another order.
REORDERED = 1e-9
#: The same for a sample on its own: a solver may go on until all of a batch has converged.
CONVERGED = 1e-4
#: The first table is called again at least this often, which misses a function that varies on one
#: call in a hundred with a chance under 1e-4. Up to `ALL_REPEATED` calls, every one is repeated,
#: and after that a share.
REPEATS, ALL_REPEATED, LEAST_REPEATED = 1000, 5000, 0.02
SHUFFLED = 20  # of the repeats, one in so many is also made in another order
ALONE = 8  # samples of a vectorized function's first table that are also passed on their own
ARGUMENTS = {
    "sample": 'It gets one array for each arm; for k and n, say takes="counts"',
    "counts": "It gets k and n for each arm",
}
REPORTS = 50  # of progress, over all the calls that are allowed


class Function:
    """A claim's function. Its `calls` count as `spent`, and `remarks` names odd things that it did.

    `is_random`, `is_costly` and `reads_order` are set once it has been seen to be so. `weight` is
    the number of further calls that one call makes, or is taken to.
    """

    def __init__(
        self, claim: ProcedureClaim, resources: Resources, watch: Callable[[int, int], None] | None
    ) -> None:
        self.claim, self.watch, self.rng = claim, watch, resources.rng("repeats")
        self.limit, self.spent, self.reported = resources.tuning.calls, 0.0, float(REPEATS)
        self.calls, self.tables, self.repeats = 0, 0, float(REPEATS)
        self.is_random = self.is_costly = self.reads_order = False
        self.weight = INNER_CALLS
        self.reads_counts = claim.takes == "counts" or claim.symmetric
        self.remarks: dict[str, str] = {}
        self._read = returns.interval if claim.kind == "interval" else returns.p_value
        self._generators = _generators(claim.function, 3)

    @property
    def left(self) -> float:
        return max(self.limit - self.spent, 0.0)

    def cost(self, size: int) -> float:
        """The calls that one sample counts as, with `size` values in each arm."""
        values = size * len(self.claim.model.arms) if self.claim.takes == "sample" else 0
        return max(1 / SAMPLES_PER_CALL if self.claim.vectorized else 1, values / VALUES_PER_CALL)

    def at_each_look(self, samples: Sequence[Array], sizes: Sequence[int]) -> Iterator[Arguments]:
        """Its arguments, for each arm's samples as the rows of an array."""
        if self.claim.takes == "sample":
            return ([x[:, :size] for x in samples] for size in sizes)
        for sample in samples:
            require_zero_or_one(sample)
        totals = [x.cumsum(axis=1) for x in samples]
        return (counts([x[:, size - 1] for x in totals], size) for size in sizes)

    def probe(self, args: Arguments) -> None:
        """Before its first use, see on one sample whether it is costly, or asks for a fresh seed.

        Its own calls are counted and not timed, so that a claim always gets the same search.
        """
        if self.calls:
            return
        self(args := [x[:1] for x in args])  # in which it may import or compile
        seen, before, function = list[str](), sys.getprofile(), self.claim.function

        def note(frame: Any, event: str, callee: Any) -> None:
            if event in ("call", "c_call"):
                seen.append(getattr(callee, "__name__", ""))

        if before is None or callable(before):  # cProfile's hook cannot be put back
            self.calls += 1
            once = [x[[0, 0, 0]] if self.claim.vectorized else _plain(x[0]) for x in args]
            with warnings.catch_warnings(action="ignore"), suppress(Exception):
                try:
                    sys.setprofile(note)
                    value = function(*once)
                finally:
                    sys.setprofile(before)
                if self.claim.kind == "test" and type(value) is tuple:
                    self.remarks["tuple"] = "The second item that it returns is read as its result."
        self.weight = INNER_CALLS if self.claim.vectorized else max(len(seen), INNER_CALLS)
        self.is_costly = len(seen) > INNER_CALLS and not self.claim.vectorized
        share = VERY_COSTLY_SHARE if self.is_costly and len(seen) > VERY_COSTLY else 1
        self.limit *= share * (COSTLY_SHARE if self.is_costly else 1)
        # A fresh seed only earns more repeats: SciPy's Barnard test takes one and does not use it.
        self.repeats *= 10 if "urandom" in seen and not self.is_costly else share

    def __call__(self, args: Arguments) -> Array:
        """Its results, of shape (samples, 2), as `returns` reads them."""
        return self.along([args])[0]

    def along(self, looks: Sequence[Arguments]) -> Sequence[Array]:
        """Its results at each look. One sample gets all its looks before the next, as in use.

        So a function that keeps a running minimum, and starts again at the first look, works.
        """
        with warnings.catch_warnings(record=True) as caught, precision_released():
            warnings.simplefilter("default")
            found = (
                [*map(self._at_once, looks)] if self.claim.vectorized else self._one_by_one(looks)
            )
        for warning in caught[:1]:
            self.remarks.setdefault("warning", f"It warned: {_short(str(warning.message))}.")
        for args, results in zip(looks, found, strict=True):
            self._account(args, results)
        return found

    def _account(self, args: Arguments, results: Array) -> None:
        count = len(results)
        odd = {"NaN": np.isnan(results).any(axis=1), "reversed ends": results[:, 0] > results[:, 1]}
        odd["reversed ends"] &= np.isposinf(self.ends(results)[0])  # by more than rounding
        for name, rows in odd.items():
            if rows.any() and name not in self.remarks:
                sample = shown([x[rows.argmax()] for x in args])
                self.remarks[name] = f"It returned {name} on {sample}, which counts as a failure."
        self.calls += 1 if self.claim.vectorized else count
        self.spent += count * self.cost(args[0][0].size)
        if self.watch and self.spent > self.reported:
            self.reported = self.spent + min(self.spent, self.limit / REPORTS)
            self.watch(int(min(self.spent, self.limit - 1)), int(self.limit))

    def _one_by_one(self, looks: Sequence[Arguments]) -> list[Array]:
        def calls(args: Arguments) -> Iterator[tuple[Any, ...]]:
            rows = (x.tolist() if x.ndim == 1 else map(np.ndarray.copy, x) for x in args)
            return zip(*rows, strict=True)

        function, read, results, value = self.claim.function, self._read, [], _NOTHING
        try:
            for row in chain.from_iterable(zip(*map(calls, looks), strict=True)):
                value = _NOTHING
                value = function(*row)
                results.append(read(value, None))
        except Exception as error:  # whatever the function raises
            sample, look = divmod(len(results), len(looks))
            raise self._error(error, value, shown([x[sample] for x in looks[look]])) from error
        return [*np.array(results, dtype=float).reshape(-1, len(looks), 2).swapaxes(0, 1)]

    def _at_once(self, args: Arguments) -> Array:
        """Three samples or more are passed, so that a result's shape shows which axis is which."""
        count, value = len(args[0]), _NOTHING
        rows = np.arange(max(count, 3)) % count
        try:
            value = self.claim.function(*(x[rows] for x in args))
            return np.asarray(self._read(value, len(rows))[:count])
        except Exception as error:
            for half in np.array_split(np.arange(count), 2) if count > 1 else ():
                self._at_once([x[half] for x in args])  # which names one sample, if one is at fault
            place = f"{len(rows)} samples at once, of which the first is"
            raise self._error(error, value, f"{place} {shown([x[0] for x in args])}") from error

    def _error(self, error: Exception, value: Any, sample: str) -> InputError:
        if value is _NOTHING:
            fault = f"raised {type(error).__name__}: {_short(str(error))}"
            if isinstance(error, TypeError) and "positional argument" in fault:
                fault += f". {ARGUMENTS[self.claim.takes]}"
        else:
            cause = str(error) if type(error) is ValueError else "is not made of real numbers"
            fault = f"returned {_short(repr(value))}, which {cause}"
        return InputError(f"{self.claim.kind}: on {sample}, the function {fault}.")

    def ends(self, results: Array) -> tuple[Array, Array]:
        """The least and the greatest target with which each result is no failure."""
        low, high = results[..., 0], results[..., 1]
        if self.claim.kind == "test":
            accepts = low > self.claim.level
            return np.where(accepts, -np.inf, np.inf), np.where(accepts, np.inf, -np.inf)
        size = np.nan_to_num(abs(results), posinf=0)
        slack = TIE * np.maximum(size, np.minimum(size[..., ::-1], 1))
        low, high = low - slack[..., 0], high + slack[..., 1]
        return np.where(low <= high, low, np.inf), np.where(low <= high, high, -np.inf)

    def fails(self, results: Array, target: float) -> Array:
        low, high = self.ends(results)
        return (low > target) | (high < target)

    def tested(self, args: Arguments, total: int, is_sorted: bool = False) -> Array:
        """Its results on a part of a table of `total` samples, with a test of their repeatability.

        A test that randomises does so where it turns from accepting to rejecting, so those samples
        get repeats of their own. If the samples are sorted, some are also shuffled.
        """
        before, results = _states(self._generators), self(args)
        count, extra = len(results), self.repeats / max(self.tables, 1) / total
        if (after := _states(self._generators)) != before:  # it draws, unless it seeds them itself
            _seed_globally(self.rng)
            self(args)
            self.is_random |= _states(self._generators) != after
        if self.is_random:
            return results
        share = max(extra, min(ALL_REPEATED / (self.spent + total), 1), LEAST_REPEATED)
        rows = np.resize(self.rng.permutation(count), math.ceil(share * count))
        turns = np.flatnonzero(np.diff(np.isposinf(self.ends(results)[0])))
        if len(turns) and self.claim.kind == "test":
            beside = self.rng.permutation(np.concatenate([turns, turns + 1]))
            rows = np.concatenate([rows, np.resize(beside, math.ceil(extra * count))])
        again = self(repeated := [x[rows] for x in args])
        if not agree(again, results[rows], REORDERED if self.claim.vectorized else 0):
            self._blame_the_batch(repeated, again)
        elif self.claim.vectorized:  # a mean over the whole batch survives a change of order
            for row in self.rng.permutation(count)[: ALONE if self.tables <= 1 else 1]:
                alone = [x[[row]] for x in args]
                if not agree(own := self(alone), results[[row]], CONVERGED):
                    self._blame_the_batch(alone, own)
        if is_sorted and not self.is_random:
            rows = rows[::SHUFFLED]
            self.compare_orders([self.rng.permuted(x[rows], axis=1) for x in args], results[rows])
        return results

    def _blame_the_batch(self, args: Arguments, results: Array) -> None:
        """These results differ from earlier ones. Unless they come again, it is random."""
        if self.claim.vectorized and agree(results, self(args), 0):
            fault = "the result for one sample depends on the others that are passed with it"
            raise InputError(f"vectorized: {fault}. Each row is a sample: reduce on axis=1.")
        self.is_random = True

    def compare_orders(self, args: Arguments, if_sorted: Array) -> Array:
        """Its results on these samples, which should be those on the same values in order."""
        results = self(args)
        if not agree(results, if_sorted, REORDERED):
            self.is_random |= not agree(results, self(args), REORDERED)
            self.reads_order = not self.is_random
        if self.reads_order and self.claim.symmetric:
            raise InputError("symmetric: the function's result depends on the order of the values.")
        return results

    def returned(self, result: Array) -> Any:
        """One result as it was given. JSON has no infinite numbers, so those are text."""
        if self.claim.kind == "test" and np.isinf(result[0]):
            return bool(result[0] < 0)
        ends = tuple(x if math.isfinite(x) else str(x) for x in result.tolist())
        return ends if self.claim.kind == "interval" else ends[0]


_NOTHING: Any = object()


def _plain(row: Array) -> Any:
    return row.copy() if row.ndim else row.item()


def counts(totals: Sequence[Array], size: int) -> Arguments:
    """The arguments k and n for each arm."""
    return [x for k in totals for x in (np.rint(k).astype(np.int64), np.full(len(k), size))]


def require_zero_or_one(values: Array) -> None:
    if len(others := values[(values != 0) & (values != 1)]):
        raise InputError(f'takes: "counts" is for data of 0 or 1, but these can be {others[0]}.')


def agree(first: Array, second: Array, tolerance: float) -> bool:
    """Up to a share of the larger end, since the other may be all rounding error."""
    size = np.where(np.isfinite(first), abs(first), 0).max(axis=1, keepdims=True)
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return bool((same | (abs(first - second) <= tolerance * size)).all())


def shown(row: Sequence[Array]) -> str:
    """One call's arguments, with long samples cut short."""
    brief = reprlib.Repr()
    brief.maxlist = 50
    written = ", ".join(brief.repr(x.tolist()) for x in row)
    return f"the sample {written}" if row[0].ndim else f"the counts ({written})"


def _short(text: str) -> str:
    line = " ".join(text.split()).rstrip(".")
    return line if len(line) <= 200 else f"{line[:200]}…"


def _generators(value: Any, depth: int) -> list[Any]:
    """The random generators that a function names, or that an object holds, a few levels deep."""
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return [] if isinstance(value, random.SystemRandom) else [value]
    if not depth or inspect.ismodule(value) or inspect.isclass(value):
        return []
    held = gc.get_referents(value)[:100]
    if inspect.isfunction(value):
        named = (value.__globals__.get(name) for name in value.__code__.co_names)
        cells = gc.get_referents(*value.__closure__ or ())
        held = [*named, *cells, *(value.__defaults__ or ()), value.__kwdefaults__]
    return [found for each in held for found in _generators(each, depth - 1)]


def _states(generators: Sequence[Any]) -> bytes:
    """Of these, and of NumPy's and Python's global ones."""
    return pickle.dumps((np.random.get_state(), random.getstate(), generators))  # noqa: NPY002


def _seed_globally(rng: np.random.Generator) -> None:
    np.random.seed(seed := int(rng.integers(2**32)))  # noqa: NPY002
    random.seed(seed)


@contextmanager
def global_generators(rng: np.random.Generator) -> Iterator[None]:
    """Seed the generators that a careless function draws from, and then put their states back."""
    restore: list[tuple[Callable[[Any], None], Any]] = [(random.setstate, random.getstate())]
    restore.append((np.random.set_state, np.random.get_state()))  # noqa: NPY002
    _seed_globally(rng)
    try:
        yield
    finally:
        for put, state in restore:
            put(state)
