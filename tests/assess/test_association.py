from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fitwell as fw

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


def table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=rows), rng.choice(3, rows)
    return pl.DataFrame(
        {
            "x": x + 1e6,
            "tied": np.round(x + group + rng.normal(size=rows)),
            "skewed": np.exp(x + rng.normal(size=rows)),
            "flag": x + rng.normal(size=rows) > 0.5,
            "side": np.where(x + group > 1, "up", "down"),
            "group": np.array(["a", "b", "c"])[group],
        }
    )


def check(found, **expected):
    tests = {test.test: (test.statistic, test.p_value) for test in found.significance}
    for name, peer in expected.items():
        (own,) = (value for test, value in tests.items() if test.startswith(name))
        assert own == pytest.approx((peer.statistic, peer.pvalue), rel=1e-6, abs=0)


def test_two_numbers():
    data = table()
    found = fw.association(data, "x", "tied")
    pearson, spearman = stats.pearsonr(data["x"], data["tied"]), stats.spearmanr(data["x"], data["tied"])
    assert (found.value, found.spearman) == pytest.approx((pearson.statistic, spearman.statistic))
    assert found.tests()["p_value"].to_list() == pytest.approx([pearson.pvalue, spearman.pvalue], rel=1e-6, abs=0)


def test_a_number_and_groups():
    data = table()
    found, (no, yes) = fw.association(data, "flag", "tied"), (data.filter(flag=f)["tied"] for f in (False, True))
    assert found.value == pytest.approx(stats.pointbiserialr(data["flag"].cast(int), data["tied"]).statistic)
    welch = stats.ttest_ind(yes, no, equal_var=False)
    check(found, Student=stats.ttest_ind(yes, no), Welch=welch, Kruskal=stats.kruskal(yes, no))
    found, groups = fw.association(data, "tied", "group"), [part["tied"] for part in data.partition_by("group")]
    check(found, ANOVA=stats.f_oneway(*groups), Kruskal=stats.kruskal(*groups))
    assert found.value**2 == pytest.approx(fw.GLM("tied ~ group").fit(data).score(data))


def test_two_categories():
    counts = np.array([[30, 10, 5], [10, 20, 25]])
    cells = np.repeat(np.arange(6), counts.ravel())
    found = fw.association(pl.DataFrame({"a": cells // 3, "b": np.array(["p", "q", "r"])[cells % 3]}), "a", "b")
    peer = stats.chi2_contingency(counts, correction=False)
    check(found, chi=peer)
    assert found.value == pytest.approx(np.sqrt((peer.statistic / 100 - 2 / 99) / (1 - 1 / 99)))


def test_the_corrected_v_is_near_zero_for_many_unrelated_levels():
    codes = np.random.default_rng(0).integers(15, size=(300, 8)).astype(str)
    assert np.mean(fw.associations(pl.DataFrame(codes)).values[np.triu_indices(8, 1)]) < 0.06  # uncorrected: 0.22


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_the_matrix_equals_each_pair_alone_whatever_is_missing(method):
    data, rng = table().with_columns(flat=0.1, empty=pl.lit(None, pl.String)), np.random.default_rng(1)
    data = pl.DataFrame([column.clone().scatter(rng.choice(200, 30, replace=False), None) for column in data])
    found = fw.associations(data, method=method)
    for (i, a), (j, b) in combinations(enumerate(data.columns), 2):
        alone = fw.association(data, a, b)
        value = alone.spearman if method == "spearman" and alone.spearman is not None else alone.value
        assert [found.values[i, j], found.values[j, i]] == pytest.approx([value] * 2, nan_ok=True), (a, b)
    assert found.pairs(3).height == 3


def test_goodness_of_fit():
    data = pl.DataFrame({"die": [1] * 20 + [2] * 35 + [3] * 45 + [None]})
    check(fw.goodness_of_fit(data, "die"), chi=stats.chisquare([20, 35, 45]))
    found = fw.goodness_of_fit(data, "die", {3: 8, 1.0: 4, "2": 6, 4: 2})
    check(found, chi=stats.chisquare([20, 35, 45, 0], [20, 30, 40, 10]))
    with pytest.raises(fw.FitwellError, match="lacks `3`"):
        fw.goodness_of_fit(data, "die", {1: 0.5, 2: 0.5})
    with pytest.raises(fw.FitwellError, match="above 0"):
        fw.goodness_of_fit(data, "die", {1: 1, 2: 0, 3: 1})
    with pytest.warns(fw.FitwellWarning, match="p-value is rough"):
        fw.goodness_of_fit(data.gather_every(10), "die")
