import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.engine.leaf_masks import added_by_masks
from fitwell.engine.traversal import add_leaves
from fitwell.fitted.trees import feature_matrix, level_counts


@pytest.mark.parametrize(("target", "leaves"), [("y", 2), ("y", 64), ("y", 65), ("kind", 9)])
def test_masks_find_the_leaves_that_going_down_the_trees_does(target, leaves):
    rng, size = np.random.default_rng(leaves), 20_000
    a, b, level = rng.normal(size=size), rng.integers(0, 5, size), rng.integers(0, 40, size)
    y = np.sin(3 * a) * b + level % 3 + rng.normal(size=size)
    frame = pl.DataFrame({"a": np.where(y > 5, np.nan, a), "b": b, "level": level.astype(str), "y": y})
    frame = frame.with_columns(kind=pl.format("k{}", pl.col("y").cast(int).clip(0, 2)))
    family = "gaussian" if target == "y" else "multinomial"
    trees = fw.Boosting(f"{target} ~ a + b + level", family=family, rounds=35, leaves=leaves).fit(frame[:3000]).trees_
    nodes, x, levels = trees.nodes, feature_matrix(trees.variables, frame), level_counts(trees.variables)
    on_edges = nodes.threshold[nodes.feature == 0]
    x[: len(on_edges) + 2, 0] = [*on_edges, np.inf, -np.inf]
    x[rng.random(x.shape) < 0.05] = np.nan
    got, want = np.zeros((2, size, len(trees.base)))
    add_leaves(want, x, nodes.roots, nodes.outputs, nodes.splits, nodes.value)
    assert added_by_masks(got, x, levels, nodes.roots, nodes.outputs, nodes.splits, nodes.value) == (leaves <= 64)
    np.testing.assert_array_equal(got, want * (leaves <= 64))
