"""Trees as TreeEnsemble operators.

onnxruntime unrolls a split on a set of levels into a chain with a copy of the branch for each, which can exhaust its
memory. So each such split reads a column of its own instead, which is 1 in the rows that go right.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitwell.core.arrays import Ints
from fitwell.deploy.onnx.builder import DOUBLE, INTEGER, ML_DOMAIN, Builder, Tensor
from fitwell.fitted.trees import Nodes, TreeSum, level_counts

MAX_LEVEL_SPLITS = 250  # of the trees in one operator, whose columns then take 2 kB a row


def tree_totals(builder: Builder, trees: TreeSum, features: Sequence[Tensor]) -> list[Tensor]:
    """The sum for each class, or the only one."""
    nodes = trees.nodes
    levels = level_counts(trees.variables)
    is_leaf = nodes.feature[nodes.roots] < 0  # a tree of one leaf, which the operator cannot hold
    base = trees.base.copy()
    for root, output in zip(nodes.roots[is_leaf], nodes.outputs[is_leaf], strict=True):
        base[output : output + nodes.value.shape[1]] += nodes.value[root]
    if is_leaf.all():
        return [builder.tensor(value) for value in base.tolist()]

    numbers = builder.stacked(features)
    places = {j: _place(features[j], count) for j, count in enumerate(levels.tolist()) if count}
    total = builder.tensor(base)
    for batch in _batches(nodes):
        if (batch.feature < 0).all():
            continue
        columns = [numbers]
        feature = batch.feature.copy()
        width = len(features)
        for j, place in places.items():
            splits = np.flatnonzero(batch.feature == j)
            if len(splits):
                by_level = batch.level_right[np.arange(levels[j])[:, None] + batch.first_level[splits]]
                sides = np.vstack([by_level, batch.missing_right[splits]])
                sides, side_of = np.unique(sides, return_inverse=True, axis=1)
                columns.append(place.take(sides).cast(DOUBLE))
                feature[splits] = width + side_of
                width += sides.shape[1]
        on_numbers = replace(batch, feature=feature, threshold=np.where(batch.first_level < 0, batch.threshold, 0.5))
        x = builder.node("Concat", *columns, axis=1)
        for column in range(nodes.value.shape[1]):
            total = total + _ensemble(x, on_numbers, column, len(base))
    return builder.unstacked(total, len(base))


def _place(code: Tensor, count: int) -> Tensor:
    """A level's place, or `count` for a row that has none."""
    is_level = code.then("GreaterOrEqual", 0).then("And", code < count)
    return code.builder.by_row(is_level.choose(code, count).cast(INTEGER))


def _batches(nodes: Nodes) -> Iterator[Nodes]:
    """Runs of whole trees, each with about MAX_LEVEL_SPLITS splits on factors."""
    splits_before = np.r_[0, np.cumsum((nodes.feature >= 0) & (nodes.first_level >= 0))][nodes.roots]
    firsts = np.unique(splits_before // MAX_LEVEL_SPLITS, return_index=True)[1]
    edges = np.r_[nodes.roots, len(nodes.feature)]
    for first, after in zip(firsts, [*firsts[1:], len(nodes.roots)], strict=True):
        span = slice(edges[first], edges[after])
        yield Nodes(
            roots=nodes.roots[first:after] - span.start,
            outputs=nodes.outputs[first:after],
            feature=nodes.feature[span],
            child=nodes.child[span] - span.start,
            threshold=nodes.threshold[span],
            missing_right=nodes.missing_right[span],
            first_level=nodes.first_level[span],
            level_right=nodes.level_right,
            value=nodes.value[span],
        )


def _ensemble(x: Tensor, nodes: Nodes, column: int, width: int) -> Tensor:
    """The sum of one column of the leaves' values. The operator numbers its splits and its leaves apart."""
    is_leaf = nodes.feature < 0
    number: Ints = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    left = nodes.child[~is_leaf]
    outputs = np.repeat(nodes.outputs, np.diff(nodes.roots, append=len(is_leaf)))
    return x.then(
        "TreeEnsemble",
        domain=ML_DOMAIN,
        n_targets=width,
        tree_roots=number[nodes.roots[~is_leaf[nodes.roots]]].tolist(),
        nodes_featureids=nodes.feature[~is_leaf].tolist(),
        nodes_modes=np.zeros(len(left), np.uint8),  # BRANCH_LEQ: true for a value up to the split
        nodes_splits=nodes.threshold[~is_leaf],
        nodes_missing_value_tracks_true=(~nodes.missing_right[~is_leaf]).astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[left + 1].tolist(),
        nodes_falseleafs=is_leaf[left + 1].astype(int).tolist(),
        leaf_targetids=(outputs[is_leaf] + column).tolist(),
        leaf_weights=nodes.value[is_leaf, column],
    )
