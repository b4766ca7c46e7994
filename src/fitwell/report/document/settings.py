"""A run's options, one to a line."""

from collections.abc import Iterator
from typing import Any

from fitwell.workflow.options import Options


def settings_of(options: Options) -> dict[str, str]:
    """Those that are not at their defaults, as text, by names such as `readable.monotone.age`."""
    given = options.model_dump(mode="json", exclude_defaults=True, exclude_none=True, exclude={"final", "seal"})
    return dict(_flattened(given, ""))


def _flattened(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, ", ".join(map(str, value)) if isinstance(value, list) else str(value)
