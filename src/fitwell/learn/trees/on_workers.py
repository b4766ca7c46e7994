"""Every row of a cluster, dealt at random into shards that one worker each can boost on."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.fitted.trees import feature_matrix
from fitwell.learn.trees.estimator import TreeData
from fitwell.table.keys import keys
from fitwell.table.scale.cluster import Remote
from fitwell.table.source import RESERVED, ROW, Local, Source

_Piece = tuple[pl.DataFrame, Floats]  # Fitwell's own columns of some rows, and their `feature_matrix`


def shards(rows: Remote[pl.DataFrame], sample: TreeData, count: int, seed: int) -> Source[tuple[int, TreeData]]:
    """So many numbered shards of the rows, encoded with the features of `sample` and kept on the workers.

    Files are often cut by year or region, and a booster of one region would know nothing of the others. So a row's
    shard follows from its number and the seed, and never from the file or the worker that holds it.
    """
    variables = sample.variables
    training = sample.training.with_rows(Local([]))  # the sample's rows need not travel

    def deal(frame: pl.DataFrame) -> list[_Piece]:
        x = feature_matrix(variables, frame)
        own = frame.select(name for name in frame.columns if name in RESERVED)
        shard = ((keys([frame[ROW]], seed) - 1) * count).astype(int)
        return [(own.filter(shard == number), x[shard == number]) for number in range(count)]

    def join(number: int, pieces: Sequence[_Piece]) -> tuple[int, TreeData]:
        frame = pl.concat((own for own, _ in pieces), rechunk=True)
        features = np.concatenate([x for _, x in pieces])
        return number, TreeData(training.with_rows(Local([frame])), variables, frame, features, [])

    return rows.map(deal).shuffle(count, join)
