"""What a task knows of a target that is the total of some claims."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Claims:
    """The column `count` has each row's number of claims.

    With a `cap`, no claim counts for more than that, and the capped total is multiplied by the `loading`, which is the
    training rows' whole cost over their capped cost.
    """

    count: str
    cap: float | None = None
    loading: float = 1.0
