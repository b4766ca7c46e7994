"""Target and count encodings of the cells of factors (Micci-Barreca, 2001), learned out of fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.privacy import MIN_CELL
from fitwell.design.nodes import Lookup, Node
from fitwell.learn.trees.estimator import TreeData
from fitwell.learn.trees.objective import Objective

FOLDS = 10  # so a training row's encoding rests on nine tenths of the rows that a new row's does
PRIOR_ROWS = 2  # the credibility constant, in rows of average information; trees learn the rest from the count
MAX_CLASSES = 5  # each adds a feature for every factor or pair, so only the commonest classes are encoded
BANDS = 32  # enough to rank the cells, and too few to tell a cell's mean or count


@dataclass(frozen=True, eq=False)
class EncodedFeature:
    """`node` computes it for new rows. `values` are those of the training rows, which may be out of fold."""

    label: str
    node: Node
    values: Floats


@dataclass(frozen=True, eq=False)
class Encoder:
    """Encodes cells from the rows of an `objective`, each of which has a fold in `labels`.

    A cell's target encoding is the Newton step from the overall mean, Σ score / (Σ information + prior). That is
    Bühlmann's credibility estimate, and it honours the family, the weights, the exposure and the offset. Its count
    encoding is its share of the rows.

    A training row is encoded from the folds that would train a model for it, so never from its own group or, in time,
    from its own or a later period. `sources[f, g]` says whether fold g informs fold f, and its last row is for new
    rows. A cell with fewer than `MIN_CELL` rows is encoded as an unseen one. Of any other, only the band is kept.
    """

    objective: Objective
    labels: Ints
    sources: Mask
    classes: tuple[str, ...]

    @classmethod
    def of(cls, tree_data: TreeData, objective: Objective, train: Mask, seed: int) -> "Encoder":
        folds = tree_data.training.folds(min(FOLDS, tree_data.separate), seed)
        present, labels = np.unique(folds.of(tree_data.frame)[train], return_inverse=True)
        sources = [*(folds.trains(fold, present) for fold in present), np.ones(len(present), bool)]
        return cls(objective.take(train), labels, np.array(sources), tree_data.training.task.classes)

    def targets(self, label: str, cell: Node, keys: Floats) -> list[EncodedFeature]:
        """One feature, or one for each of the commonest classes. `keys` are the training rows' values of `cell`."""
        kept, places = _large_cells(keys)
        is_large = self._totals(places, len(kept)) >= MIN_CELL
        features = []
        for name, (score, information) in self._derivatives.items():
            total = self._totals(places, len(kept), information) + PRIOR_ROWS * information.mean()
            step = np.where(is_large, self._totals(places, len(kept), score) / total, 0)
            features.append(self._banded(f"{name} by {label}", cell, kept, places, step))
        return features

    def count(self, label: str, cell: Node, keys: Floats) -> EncodedFeature:
        kept, places = _large_cells(keys)
        counts = self._totals(places, len(kept))
        rows = np.maximum(self.sources @ np.bincount(self.labels), 1)
        share = np.where(counts >= MIN_CELL, counts / rows[:, None], 0)
        return self._banded(f"count of {label}", cell, kept, places, share)

    @property
    def width(self) -> int:
        """How many features `targets` gives."""
        return len(self._derivatives)

    @cached_property
    def _derivatives(self) -> dict[str, tuple[Floats, Floats]]:
        """Each row's score and information at the overall mean, by the name of what is encoded."""
        slope, curvature = self.objective.derivatives(self.objective.start)
        if slope.ndim == 1:
            return {"outcome": (-slope, curvature)}
        commonest = np.argsort(-self.objective.base, kind="stable")[:MAX_CLASSES]
        return {f"share of {self.classes[k]}": (-slope[:, k], curvature[:, k]) for k in commonest}

    def _totals(self, places: Ints, cells: int, values: Floats | None = None) -> Floats:
        """A row for each row of `sources`, and a column for each cell. A last column, of zeros, is for small cells."""
        folds = self.sources.shape[1]
        by_fold = np.bincount(self.labels * (cells + 1) + places, values, folds * (cells + 1)).reshape(folds, -1)
        by_fold[:, -1] = 0
        return np.asarray(self.sources @ by_fold, float)

    def _banded(self, label: str, cell: Node, kept: Floats, places: Ints, table: Floats) -> EncodedFeature:
        """Bands of equal numbers of rows, numbered from that of an unseen cell, which has a band to itself."""
        values = table[self.labels, places]
        inner = np.quantile(values[values != 0], np.arange(1, BANDS) / BANDS) if values.any() else np.zeros(0)
        breaks = np.union1d(inner, [0, np.finfo(float).tiny])
        bands = np.searchsorted(breaks, table, side="right") - np.searchsorted(breaks, 0, side="right")
        (listed,) = np.nonzero(bands[-1])
        node = Lookup(cell, tuple(kept[listed].tolist()), tuple(map(float, bands[-1, listed])), other=0.0, missing=0.0)
        return EncodedFeature(label, node, bands[self.labels, places].astype(float))


def _large_cells(keys: Floats) -> tuple[Floats, Ints]:
    """The keys that have `MIN_CELL` rows, and each row's place among them. Other rows are placed after the last."""
    distinct, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_large = (counts >= MIN_CELL) & ~np.isnan(distinct)
    return distinct[is_large], np.where(is_large, np.cumsum(is_large) - 1, is_large.sum())[places]
