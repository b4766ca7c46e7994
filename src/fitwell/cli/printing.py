"""Results for programs, and steps for whoever waits."""

from typer import echo


def echo_json(value: object) -> None:
    """JSON has no NaN or infinity, so they become null."""
    from pydantic_core import to_json

    echo(to_json(value, indent=2, inf_nan_mode="null"))


def echo_step(step: str) -> None:
    echo(step, err=True)
