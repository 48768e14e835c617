"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

DEFAULT_OUT = Path("martingauge-report")

AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for the page and the results.")]
Effort = Annotated[
    Literal["quick", "standard", "thorough"], Option(help="How many cases and draws to spend.")
]
Seed = Annotated[
    int | None, Option(metavar="N", min=0, help="The random seed. The default one is fixed.")
]
Workers = Annotated[
    int | None, Option(metavar="N", min=1, help="Local threads. The default is one for each core.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]


def run_options(
    effort: str, seed: int | None, workers: int | None, scheduler: str | None, out: Path
) -> dict[str, Any]:
    """The shared options, as the keywords of the Python call."""
    seeded = {} if seed is None else {"rng": seed}
    return dict(effort=effort, workers=workers, client=scheduler, out=out, progress=True, **seeded)
