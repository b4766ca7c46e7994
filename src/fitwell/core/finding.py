"""What reading, the audit, the checks and monitoring have to say."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from fitwell.core.errors import warn

Severity = Literal["info", "warning", "danger"]


@dataclass(frozen=True)
class Option:
    """An option of a study or of reading, by its keyword in Python, and the value to give it.

    The value is None if only the user can know it. Where the option lists columns, as `keep` does, the value is one
    column to add. As text, it is what one would type:

    >>> print(Option("keep", "car age"))
    `--keep 'car age'`
    """

    name: str
    value: str | None = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.flag}`"
        # shlex would quote any letter outside ASCII.
        return f"`{self.flag} {self.value if self.value.isidentifier() else shlex.quote(self.value)}`"


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed, changed or set aside.

    Attributes
    ----------
    code
        A stable name, for programs.
    severity
        "info", "warning" or "danger".
    message
        What happened, with its count.
    remedy
        What to do about it.
    columns
        The columns that it concerns.
    evidence
        The figures behind the message.
    options
        The answers that the remedy offers.

    Examples
    --------
    >>> [finding.code for finding in model.findings_ if finding.severity != "info"]
    """

    code: str
    severity: Severity
    message: str
    remedy: str = ""
    columns: tuple[str, ...] = ()
    evidence: dict[str, float] = field(default_factory=dict)
    options: tuple[Option, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def announce(findings: Iterable[Finding]) -> None:
    """Give all but the mere notes as warnings."""
    for finding in findings:
        if finding.severity != "info":
            warn(str(finding))
