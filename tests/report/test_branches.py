from tree_tables import simulated

import fitwell as fw
from fitwell.report.canvas import svg


def test_the_drawing_shows_every_leaf_and_the_chosen_size():
    tree = fw.Tree("y ~ x + g", family="poisson", exposure="years", folds=3).fit(simulated(1500))
    drawing = svg(fw.plot.tree(tree))
    assert all(leaf.outcome in drawing for leaf in tree._root.leaves)
    assert "for one unit of years" in drawing
    assert "finer groups" in svg(fw.plot.tree(tree, depth=1))
    assert f"chosen: {len(tree.rules())} leaves" in svg(fw.plot.pruning(tree))
