"""Sentences for a terminal."""

import textwrap
from collections.abc import Iterable

from fitwell.report.terminal import _WIDTH, _printable


def paragraphs(lines: Iterable[str]) -> str:
    """Each wrapped, and without the control characters of a user's labels."""
    return "\n".join(textwrap.fill(_printable(line), _WIDTH, subsequent_indent="  ") for line in lines)
