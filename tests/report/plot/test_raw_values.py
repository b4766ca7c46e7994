import numpy as np
import polars as pl
import pytest

import fitwell as fw


def test_a_box_has_tukeys_whiskers_and_its_outliers():
    data = {"x": [*range(1, 10), 40, None, np.inf, 5], "g": ["a"] * 12 + [None]}
    (axes,) = fw.plot.box(data, by="g").axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "(missing)"]
    lower, upper, _, _, median, outliers = (list(line.get_xdata()) for line in axes.lines[:6])
    assert (lower, upper, median, outliers) == ([3.25, 1], [7.75, 9], [5.5, 5.5], [40])


def test_a_sampled_scatter_keeps_a_row_that_is_odd_only_in_its_pair_of_values():
    x = np.random.default_rng(0).normal(size=200_000)
    data = pl.DataFrame({"x": np.r_[x, 1], "y": np.r_[x, -1]})
    for axes in (fw.plot.scatter(data, "x", "y").axes[0], fw.plot.scatter_matrix(data).axes[2]):
        points = axes.collections[0].get_offsets().tolist()
        assert [1, -1] in points
        assert len(points) < 5200


def test_text_is_refused_on_an_axis():
    with pytest.raises(fw.FitwellError, match="Give it as `by`"):
        fw.plot.scatter({"x": [1, 2], "g": ["a", "b"]}, "g", "x")
