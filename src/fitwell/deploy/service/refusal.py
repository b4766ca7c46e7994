"""What the service refuses, and how it says so."""

from dataclasses import dataclass

from fitwell.core.errors import FitwellError


@dataclass(frozen=True)
class RequestLimits:
    """The most that one request may ask for. `seconds` is the time allowed for sending its body."""

    body_bytes: int = 8_000_000
    rows: int = 10_000
    explained_rows: int = 1_000
    seconds: float = 60


@dataclass(frozen=True)
class RowFault:
    """A fault in a row, which is counted from 1. The message never repeats a value: clients log their errors."""

    row: int
    field: str | None
    message: str


class Refusal(FitwellError):
    """A request that is not scored, with its HTTP status."""

    def __init__(self, status: int, message: str, problems: tuple[RowFault, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.problems = problems
