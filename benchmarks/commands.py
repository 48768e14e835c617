"""The commands as a user meets them: start-up, `constants`, and the whole of `verify`.

A cold run has an empty kernel cache, with Python's bytecode already compiled.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Cost, Figure, command_cost, python_cost

#: Groups of checks that have a time of their own, with the seconds that each may take.
FROM_COLD = (
    "lemma2", "theorem2-alpha2", "theorem2-alpha1", "tail", "uniform-in-a", "remark8", "lemma1",
    "proposition1",
)  # fmt: skip
ADDED = {("sharpened", "proof", "erratum"): 30, ("theorem1", "corollary1"): 20, ("quantile",): 20}


def measure() -> Iterator[Figure]:
    yield from start_up()
    with tempfile.TemporaryDirectory() as folder:
        cache, out = str(Path(folder, "cache")), str(Path(folder, "report"))
        yield from whole_verify(cache, out)
        yield from parts_of_verify(cache, out)
        yield from constants(cache)


def start_up() -> Iterator[Figure]:
    def shortest(*arguments: str) -> float:
        return min(python_cost(arguments).seconds for _ in range(7))

    bare = shortest("-c", "pass")
    starts = {
        "import martingauge": ("-c", "import martingauge"),
        "--help": ("-m", "martingauge", "--help"),
    }
    for name, arguments in starts.items():
        extra = shortest(*arguments) - bare
        yield Figure(name, extra, "s", at_most=0.3, peer=f"beyond Python's own {bare:.3f} s")


def verify(cache: str | None, out: str, *options: str, only: tuple[str, ...] = ()) -> Cost:
    prefixes = [word for prefix in only for word in ("--only", prefix)]
    return command_cost(["verify", "--out", out, *options, *prefixes], cache)


def whole_verify(cache: str, out: str) -> Iterator[Figure]:
    cold, warm = verify(cache, out), verify(cache, out)
    yield Figure("verify, cold", cold.seconds, "s", at_most=120)
    yield Figure("verify, warm", warm.seconds, "s", at_most=60)
    yield Figure("verify, peak memory", max(cold.megabytes, warm.megabytes), "MB", at_most=1500)
    figures = Path(out, "index.html").read_text(encoding="utf-8").count("<svg viewBox")
    redrawn = command_cost(["report", out], cache).seconds
    yield Figure(
        f"report, a page of {figures} figures", redrawn, "s", at_most=3 * max(figures / 50, 1)
    )
    verify(cache, out, "--effort", "quick")  # in case it has kernels of its own
    yield Figure("verify, quick and warm", verify(cache, out, "--effort", "quick").seconds, "s", 20)


def parts_of_verify(cache: str, out: str) -> Iterator[Figure]:
    first = verify(None, out, only=FROM_COLD)
    name = "verify of Lemma 2, Theorem 2 and Proposition 1, cold"
    yield Figure(name, first.seconds, "s", at_most=60)
    yield Figure(f"{name}, peak memory", first.megabytes, "MB", at_most=1000)
    for prefixes, limit in ADDED.items():
        alone = verify(cache, out, only=prefixes).seconds
        yield Figure(f"verify of {', '.join(prefixes)}, warm, with start-up", alone, "s", limit)


def constants(cache: str) -> Iterator[Figure]:
    questions = (
        "--lam 0.02 --noise normal",
        "--lam 0.02 --mu 0.25 --gamma 1.5",
        "--lam 0.1 --alpha 1 --noise laplace(1)",
        "--m 0.05 --rho 1 --mu 0.25 --gamma 1.5",
    )
    for options in questions:
        _, warm = (command_cost(["constants", *options.split()], cache) for _ in range(2))
        yield Figure(f"constants {options}, warm", warm.seconds, "s", at_most=3)
