"""What reading, the audit, the checks and monitoring have to say."""

from dataclasses import dataclass, field
from typing import Literal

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
