"""How hard the search looks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """A round crosses so many `parents` with so many `axes`, and tries the best `places` exactly. Each price gets up to
    `rounds` of them, and the `prices` are in units of the dispersion. The search reads at most `rows` rows, and its
    inner `folds` are used only until they have tested `tested` rows.
    """

    prices: tuple[float, ...]
    rounds: int
    places: int
    parents: int
    axes: int
    folds: int
    tested: int
    rows: int


EFFORTS = {
    "quick": Effort((512, 96, 24, 10, 5.5, 3.2, 1.8, 1.0), 2, 10, 32, 12, 3, 3000, 60_000),
    "normal": Effort((1024, 256, 80, 32, 16, 10, 7, 5, 3.6, 2.6, 1.8, 1.2, 0.8), 3, 14, 64, 20, 5, 30_000, 300_000),
    "thorough": Effort(
        tuple(1024 / 2**k for k in range(6)) + tuple(22 / 1.25**k for k in range(16)),
        4,
        28,
        160,
        40,
        8,
        300_000,
        500_000,
    ),
}
