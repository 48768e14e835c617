"""The command line. Each command is one call of the Python interface, and prints its report.

Only Typer is imported until a command runs, so that `--help` and usage errors come at once.
"""

import gc
from typing import Annotated

import typer

import martingauge as mg
from martingauge.cli import commands, saved

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    epilog="Exit status: 0 all as expected, 1 something contradicted, 2 bad input, "
    "3 something inconclusive, 4 internal error.",
)
for command in (
    commands.verify,
    commands.check,
    commands.derive,
    commands.diagnose,
    saved.catalogue,
    commands.constants,
    commands.fit,
    commands.quantile,
    commands.study,
    saved.report,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"martingauge {mg.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Is a probability inequality true, and how much slack does it have?"""


def main() -> None:
    # SymPy, numba and PyMC make very many objects that live to the end. Searching them for garbage,
    # often at first and again on leaving, would take a quarter of a short command's time.
    # So the first search waits for as many objects as most claims ever make.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(200_000))
    try:
        app(prog_name="martingauge")
    finally:
        gc.freeze()
