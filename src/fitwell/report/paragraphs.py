"""Sentences for a terminal."""

from collections.abc import Iterable

from fitwell.report.terminal import filled


def paragraphs(lines: Iterable[str]) -> str:
    """Each wrapped, and without the control characters of a user's labels."""
    return "\n".join(map(filled, lines))
