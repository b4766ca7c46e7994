"""What reading, the audit, the checks and monitoring have to say."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from fitwell.core.errors import warn

Severity = Literal["info", "warning", "danger"]


@dataclass(frozen=True)
class Finding:
    """One thing that was noticed, changed or set aside.

    `code` is stable, for programs. `message` says what happened, with its count, and `remedy` what to do about it or
    which option overrides it. `evidence` holds the figures behind the message.
    """

    code: str
    severity: Severity
    message: str
    remedy: str = ""
    columns: tuple[str, ...] = ()
    evidence: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def announce(findings: Iterable[Finding]) -> None:
    """Give all but the mere notes as warnings."""
    for finding in findings:
        if finding.severity != "info":
            warn(str(finding))
