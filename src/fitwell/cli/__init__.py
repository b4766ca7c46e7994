"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from fitwell.cli import explore, export, fit, monitor, predict, rate_change, review, revise, serve, study, whatif
from fitwell.core.errors import FitwellError, FitwellWarning
from fitwell.core.garbage import seldom_collected
from fitwell.core.outputs import forget_inputs

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    study.demo,
    study.study,
    revise.revise,
    review.review,
    study.finalize,
    study.runs,
    predict.predict,
    export.export,
    serve.serve,
    monitor.monitor,
    whatif.whatif,
    rate_change.rate_change,
    fit.fit,
    explore.explore,
):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fitwell {version('fitwell')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version and exit.")] = False,
) -> None:
    """Give Fitwell a table and a target, and get a model that you can defend. Start with `fitwell demo`."""
    forget_inputs()  # of any earlier command in this process


@seldom_collected()
def main() -> None:
    atexit.register(gc.freeze)  # so that the collector does not walk every object once more on the way out
    usual = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *place: (
        f"Warning: {message}\n" if issubclass(category, FitwellWarning) else usual(message, category, *place)
    )
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Left to fetch the arguments, Typer would expand patterns on Windows, even quoted ones, and the ~ of a formula.
    arguments = [os.path.expanduser(word) if word.startswith(("~/", "~\\")) else word for word in sys.argv[1:]]  # noqa: PTH111
    try:
        app(arguments, prog_name="fitwell")
    except FitwellError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
