"""Boosting on every row of a cluster, by `lightgbm.dask`. The rows stay where they are, and histograms travel."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import dask.array
import lightgbm
import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.trees import ABOVE_ALL, Nodes, feature_matrix, midpoints
from fitwell.learn.trees.grove import Ground
from fitwell.learn.trees.lightgbm_text import read_nodes
from fitwell.learn.trees.objective import Objective
from fitwell.table.cluster import Remote
from fitwell.table.lockstep import in_lockstep, obstacle

_BINS = 250
_BINNED_FROM, _TIMES_SEEN = 1_000_000, 20  # the rows in which a worker looks for bins, and how often it meets each

# `lightgbm.dask` prints to standard output whatever the verbosity, and warns of an `n_jobs` that it sets itself.
lightgbm.register_logger(_log := logging.getLogger("lightgbm"))
_log.addFilter(lambda record: "n_jobs will be ignored" not in record.getMessage())


@dataclass(frozen=True, eq=False)
class Workers:
    """The `rows` on a cluster, with the features of `ground`, a sample of them, and that sample's `objective`.

    LightGBM lets one worker choose each feature's bins from its own rows, and files are often cut by year or region. So
    numbers are binned beforehand, as the sample suggests, and each block gains weightless rows that show every bin.
    """

    rows: Remote[pl.DataFrame]
    ground: Ground
    objective: Objective

    @property
    def obstacle(self) -> str | None:
        return obstacle(self.rows.cluster.client)

    def boost(self, options: dict[str, Any], rounds: int) -> Nodes:
        levels, width = self.ground.levels, len(self.objective.base)
        blank = self.objective.take(np.zeros(len(self.objective.y), bool))
        options = options | {
            "objective": lambda y, score, weight: replace(
                blank, y=y.astype(float), weight=weight.astype(float)
            ).derivatives(score),
            "n_estimators": rounds,
            "max_bin": 2 * _BINS + int(levels.max()),  # so that LightGBM merges none
            "min_data_in_bin": 1,
            "subsample_for_bin": _BINNED_FROM,
            "bagging_fraction": 1,  # the rows drawn would depend on which worker holds which
        }

        def train(client: Any, blocks: list[Any]) -> str:
            def array(place: int, *columns: int) -> Any:
                parts = (dask.delayed(block)[place] for block in blocks)
                chunks = [dask.array.from_delayed(part, (np.nan, *columns), float) for part in parts]
                return dask.array.concatenate(chunks)

            fitted = lightgbm.DaskLGBMRegressor(client=client, **options).fit(
                array(0, len(levels)),
                array(1),
                sample_weight=array(2),
                init_score=array(3, *blank.start.shape[1:]),
                categorical_feature=np.flatnonzero(levels).tolist(),
            )
            return str(fitted.booster_.model_to_string())

        text = in_lockstep(train, self._encoded(blank)) if rounds else ""
        return self._unbinned(read_nodes(text, levels, width, self.objective.unit))

    @cached_property
    def _edges(self) -> dict[int, Floats]:
        """For each number, its thresholds. It is in bin k + 1 if it is above k of them."""
        return {j: _thresholds(self.ground.x[:, j]) for j in np.flatnonzero(self.ground.levels == 0).tolist()}

    def _encoded(self, blank: Objective) -> Remote[tuple[Floats, Floats, Floats, Floats]]:
        """Each block's features, target, weights and starting scores."""
        variables, task, edges = self.ground.variables, self.ground.training.task, self._edges
        scale = self.objective.weight[0] / self.ground.outcomes.weight[0]
        # A factor with no missing value would lose its rarest level to the bin that is kept for those.
        gaps = np.isnan(self.ground.x).any(axis=0) | (self.ground.levels > 0)
        bins = [
            np.r_[np.arange(len(edges[j]) + 1) + 1 if j in edges else np.arange(count), [np.nan] * int(gaps[j])]
            for j, count in enumerate(self.ground.levels)
        ]
        typical, most = self.objective.take(np.arange(len(self.objective.y)) == 0), max(map(len, bins))

        def encode(frame: pl.DataFrame) -> tuple[Floats, Floats, Floats, Floats]:
            x, rows = feature_matrix(variables, frame), Outcomes(task, frame)
            for j, its in edges.items():
                x[:, j] = np.where(np.isnan(x[:, j]), np.nan, np.searchsorted(its, x[:, j]) + 1)
            added = most * (1 + _TIMES_SEEN * len(x) // _BINNED_FROM)
            x = np.vstack([x, np.column_stack([np.resize(its, added) for its in bins])], dtype=np.float32)
            start = replace(blank, offset=np.r_[rows.offset, typical.offset.repeat(added)]).start
            y, weight = np.r_[rows.y, typical.y.repeat(added)], np.r_[scale * rows.weight, np.zeros(added)]
            return x, y, weight, start

        return self.rows.map(encode)

    def _unbinned(self, nodes: Nodes) -> Nodes:
        threshold = nodes.threshold.copy()
        for j, edges in self._edges.items():
            here, bounds = nodes.feature == j, np.r_[-ABOVE_ALL, edges, ABOVE_ALL]
            threshold[here] = bounds[np.clip(threshold[here], 0, len(bounds) - 1).astype(int)]
        return replace(nodes, threshold=threshold)


def _thresholds(x: Floats) -> Floats:
    """Between all the distinct values if they are few, and else between bins of about equal size."""
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    gaps = np.arange(len(values) - 1)
    if len(values) > _BINS:
        # A value that would fill a bin gets one to itself, and the other bins are shared among the rest.
        heap = counts >= counts.sum() / _BINS
        filled = np.cumsum(counts * ~heap)
        gaps = np.flatnonzero((np.diff(filled * (_BINS - heap.sum()) // filled[-1]) > 0) | heap[1:] | heap[:-1])
    return midpoints(values[gaps], values[gaps + 1])
