"""The settings of a study's boosters. Those of different kinds err differently, so a blend gains more than tuning."""

from dataclasses import dataclass, replace

from fitwell.core.privacy import MIN_CELL
from fitwell.design.factors import MAX_LEVELS
from fitwell.design.preparation import Preparation
from fitwell.learn.trees.boosting import Boosting

MAX_UNTRIED_ROWS = 50_000  # with more, deep trees cost enough to be tried on one fold first
MAX_PAIRS = 24  # of each kind; the candidates after so many gain little
MAX_SYMMETRIC_PAIRS = 64  # over the number of outputs: a symmetric tree tries few features, and gains from more
MAX_PAIR_VALUES = 3_000_000  # rows × pairs, which keeps a large table's generated features within about 70 MB
MIN_QUICK_PAIRED_ROWS = 1000  # with fewer, the search for pairs would take longer than the boosting
MAX_ROUNDS = {"quick": 1000, "normal": 1500, "thorough": 2000}  # which bound the time, and the size of a saved model
QUICK_RATE = 0.1  # twice the usual rate, for half the rounds
SYMMETRIC_RATE = 0.07  # lower rates gained nothing for their time
MIN_LARGE_ROWS = 200_000  # from which larger steps lose nothing
LARGE_RATE = 0.15  # for those tables: about twice the usual rate, and so about half the rounds


@dataclass(frozen=True)
class Boosters:
    """For a study of so many training `rows`, whose model has so many `outputs`."""

    rows: int
    outputs: int
    effort: str
    seed: int
    preparation: Preparation

    @property
    def usual(self) -> Boosting:
        """Small trees, grown leaf by leaf. A quick study has no other booster, so unless its table is large it gets the
        deep one, which alone is the more accurate.
        """
        if self.effort != "quick":
            return self._plain
        pairs = self._paired.pairs // 2 if self.rows >= MIN_QUICK_PAIRED_ROWS else 0
        if self.rows > MAX_UNTRIED_ROWS:
            return replace(self._plain, pairs=pairs, learning_rate=QUICK_RATE)
        # With few rounds, each tree must learn more, so it sees every row and most columns.
        return replace(self.deep, pairs=pairs, learning_rate=QUICK_RATE, row_fraction=1, column_fraction=0.7)

    @property
    def symmetric(self) -> Boosting:
        rate = SYMMETRIC_RATE if self.rows < MIN_LARGE_ROWS else LARGE_RATE
        paired = self._with_pairs(max(MAX_PAIRS, MAX_SYMMETRIC_PAIRS // self.outputs))
        return replace(paired, symmetric=True, leaves=64, min_leaf=2, column_fraction=0.25, learning_rate=rate)

    @property
    def deep(self) -> Boosting:
        return replace(self._paired, extra_trees=True, leaves=64, min_leaf=3, column_fraction=0.5)

    @property
    def trials(self) -> list[Boosting]:
        """Settings for tables that the others suit less well: very noisy ones, and those with hardly any noise."""
        symmetric = self.symmetric
        settings = [
            replace(symmetric, row_fraction=0.5, l2=10),
            replace(symmetric, leaves=8),
            replace(symmetric, pairs=0, column_fraction=0.5),
            replace(symmetric, leaves=256, l2=1, learning_rate=0.1, max_rounds=symmetric.max_rounds // 2),
            replace(symmetric, leaves=32, l2=0.3, learning_rate=0.15),
            replace(self._paired, column_fraction=0.3),
            replace(self.deep, pairs=0, leaves=100, column_fraction=0.8),
            replace(self._plain, leaves=31, min_leaf=5, column_fraction=0.3),
        ]
        return [replace(one, seed=self.seed + number) for number, one in enumerate(settings, 1)]

    @property
    def _paired(self) -> Boosting:
        return self._with_pairs(MAX_PAIRS)

    def _with_pairs(self, most: int) -> Boosting:
        return replace(self._plain, pairs=min(most, MAX_PAIR_VALUES // min(self.rows, Boosting.most_rows)))

    @property
    def _plain(self) -> Boosting:
        """By default, factors keep every level that may be stored."""
        chosen = self.preparation
        preparation = replace(
            chosen,
            thin=MIN_CELL if chosen.thin == Preparation.thin else chosen.thin,
            most_levels=MAX_LEVELS if chosen.most_levels == Preparation.most_levels else chosen.most_levels,
        )
        rounds = MAX_ROUNDS[self.effort]
        return Boosting(seed=self.seed, preparation=preparation, encode=True, bags=1, max_rounds=rounds)
