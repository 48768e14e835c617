"""Run the benchmarks, and print every figure beside its peer and its target.

    python benchmarks/run.py                    # all of them
    python benchmarks/run.py commands reports   # some

Each module runs in a process of its own, so that none inherits another's imports or compiled code.
The exit status is 1 if a target is missed or a module fails.
"""

import argparse
import importlib
import os
import platform
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from harness import Figure


def modules() -> list[str]:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in sources if "\ndef measure(" in path.read_text(encoding="utf-8")]


def row(figure: Figure) -> str:
    """A line of a Markdown table."""
    limits = {"≥": figure.at_least, "≤": figure.at_most}
    target = ", ".join(f"{sign} {limit:g}" for sign, limit in limits.items() if limit is not None)
    met = ("yes" if figure.met else "**no**") if target else ""
    value = f"{figure.value:,.0f}" if abs(figure.value) >= 1000 else f"{figure.value:.3g}"
    return f"| {figure.name} | {value} {figure.unit} | {figure.peer} | {target} | {met} |"


def print_figures(name: str) -> bool:
    """Print a module's figures as they come, and say whether all meet their targets."""
    print(f"\n## {name}\n\n| Figure | Measured | Peer | Target | Met |\n|---|---|---|---|---|")
    all_met = True
    for figure in importlib.import_module(name).measure():
        print(row(figure), flush=True)
        all_met &= figure.met
    return all_met


def passes(name: str) -> bool:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
        try:
            return process.submit(print_figures, name).result()
        except Exception:
            traceback.print_exc()
            return False


def main() -> None:
    from martingauge.sim.installation import versions

    parser = argparse.ArgumentParser(description="Run all of the benchmarks, or those named.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(modules()))
    names = parser.parse_args().names or modules()
    if unknown := set(names) - set(modules()):
        parser.error(f"no benchmark is named {min(unknown)!r}; there are {', '.join(modules())}")
    software = ", ".join(f"{name} {version}" for name, version in versions().items())
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores; {software}", flush=True
    )
    failed = [name for name in names if not passes(name)]
    print(
        f"\nMissed a target or failed: {', '.join(failed)}" if failed else "\nEvery target is met."
    )
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
