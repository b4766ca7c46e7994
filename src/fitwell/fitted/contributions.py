"""A prediction taken apart."""

from dataclasses import dataclass

from fitwell.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Contributions:
    """On the scale of the link, `base` and the `parts` (by term or column) add up to a row's η without its offset.

    `columns` lists the table's columns behind each part.
    """

    base: Floats
    parts: dict[str, Floats]
    columns: dict[str, list[str]]
