import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW, Local, collect, rows_of
from fitwell.table.splits.seal import Seal, learn_seal
from fitwell.table.value_counts import ValueCounts, quantiles


def table(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows), "who": rng.integers(0, 150, rows)}
    return pl.DataFrame(columns | {"day": rng.integers(0, 200, rows), "y": (rng.random(rows) < 0.05).astype(int)})


def sealed(frame, seal=None, **options):
    if seal is None:
        columns = (options["group"],) if "group" in options else tuple(frame.columns)
        seal = learn_seal(rows_of(frame), Seal(0.2, 0, "y", columns, **options))[0]
    keyed = collect(seal.keyed(rows_of(frame)))
    return seal, keyed.with_columns(sealed=seal.holds(keyed))


def test_keys_never_change():
    """Saved seals depend on these very numbers."""
    frame = pl.DataFrame({"n": [3, None], "t": ["é", None]})
    assert keys(frame, 7).tolist() == [1.3760069413870455, 1.479243315804864]


def test_keys_ignore_column_order_and_storage():
    frame = table(50)
    stored = frame[:, ::-1].cast({"who": pl.Float64, "g": pl.Enum(["b", "a"]), "y": pl.Boolean})
    np.testing.assert_array_equal(keys(frame, 1), keys(stored, 1))
    assert not np.isin(keys(frame, 1), keys(frame, 2)).any()


@pytest.mark.parametrize("parts", [1, 7])
def test_quantiles_are_exact_beyond_the_limit_on_distinct_values(parts):
    x, shares = np.random.default_rng(0).lognormal(size=150_000) - 1, np.array([0, 0.1, 1 / 3, 0.5, 1])
    blocks = Local(np.array_split(x, parts))
    np.testing.assert_allclose(quantiles(blocks, lambda block: block, shares), np.quantile(x, shares), rtol=1e-14)
    np.testing.assert_array_equal(blocks.reduce(ValueCounts.of).values, ValueCounts.of(x).values)


def test_the_seal_meets_its_share_in_each_stratum():
    shares = sealed(table())[1].group_by("y").agg(gap=pl.col("sealed").sum() - 0.2 * pl.len())
    assert shares["gap"].abs().max() <= 0.5


@pytest.mark.parametrize("options", [{}, {"group": "who"}, {"time": "day"}])
def test_reordering_and_new_rows_and_columns_unseal_nothing(options):
    seal, before = sealed(table(), **options)
    grown = pl.concat([table(), table(300, seed=1)]).sample(fraction=1, shuffle=True, seed=0).with_columns(new=1)
    after = sealed(grown, seal)[1].join(before, on="x")
    assert len(after) == 1000
    assert after["sealed"].equals(after["sealed_right"])
    assert 0.17 < before["sealed"].mean() < 0.23


def test_groups_are_sealed_whole_and_time_seals_the_latest():
    assert sealed(table(), group="who")[1].group_by("who").agg(pl.col("sealed").n_unique())["sealed"].max() == 1
    late = sealed(table(), time="day")[1]
    assert late.filter("sealed")["day"].min() > late.filter(~pl.col("sealed"))["day"].max()


def test_with_groups_and_time_no_group_is_split_and_no_late_row_trains():
    frame = table().with_columns(day=pl.col("who") + pl.col("day") % 10)
    seal, rows = sealed(frame, group="who", time="day")
    assert rows.group_by("who").agg(pl.col("sealed").n_unique())["sealed"].max() == 1
    assert rows.filter(~pl.col("sealed"))["day"].max() < seal.start


def test_a_panel_is_split_by_time_alone():
    seal, rows = sealed(table(), group="who", time="day")
    assert seal.times_by_group is False
    assert 0.17 < rows["sealed"].mean() < 0.23


def test_copies_stay_together_but_lookalikes_do_not():
    copies = sealed(pl.concat([table(300)] * 3))[1]
    assert copies.group_by("x").agg(pl.col(KEY).n_unique())[KEY].max() == 1
    coarse = sealed(table(4000).select("g", "y", band=pl.col("day") % 20))[1]
    assert coarse.group_by("g", "band").agg(pl.col("sealed").mean())["sealed"].is_between(0.05, 0.4).all()


def labelled(count, **options):
    training = fw.GLM("y ~ x", family="binomial", **options).training(table())
    folds, frame = training.folds(count), training.frame()
    return folds, frame.with_columns(fold=folds.of(frame))


def test_folds_share_out_each_class_evenly():
    sizes = labelled(7)[1].group_by("y", "fold").len().group_by("y").agg(pl.col("len").max() - pl.col("len").min())
    assert sizes["len"].max() <= 1
    assert labelled(1000)[1].group_by("fold").agg(pl.col(ROW).len())[ROW].to_list() == [1] * 1000


def test_folds_keep_groups_whole_and_time_in_order():
    assert labelled(5, group="who")[1].group_by("who").agg(pl.col("fold").n_unique())["fold"].max() == 1
    folds, rows = labelled(4, time="day")
    for fold in range(4):
        train = rows.filter(folds.trains(fold, rows["fold"].to_numpy()))
        assert train["day"].max() < rows.filter(pl.col("fold") == fold)["day"].min()


def test_more_folds_than_groups_are_refused():
    with pytest.raises(fw.FitwellError, match="only 150"):
        labelled(200, group="who")


def with_profile(share, event_rate, rows=3000):
    """Some of the rows have the same codes in every predictor."""
    rng = np.random.default_rng(0)
    shared = rng.random(rows) < share
    x = np.where(shared[:, None], -9, rng.normal(size=(rows, 3)))
    return pl.DataFrame(x, schema=list("abc")).with_columns(y=rng.random(rows) < np.where(shared, event_rate, 0.3))


@pytest.mark.parametrize(("share", "event_rate"), [(0.33, 0), (0.06, 0.5), (0.01, 0.5), (0.02, 1)])
def test_rows_that_share_a_profile_are_split_singly_while_copies_stay_together(share, event_rate):
    frame = with_profile(share, event_rate)
    copied = frame.filter(pl.col("a") > 1)
    seal, rows = sealed(pl.concat([frame, copied, copied]))
    assert len(seal.shared_profiles) == 1
    assert rows.filter(a=-9)[KEY].is_unique().all()
    assert rows.filter(pl.col("a") != -9).group_by("a").agg(pl.col(KEY).n_unique())[KEY].max() == 1
    assert rows["sealed"].mean() == pytest.approx(0.2, abs=0.003)


@pytest.mark.parametrize("copies", [3, 12, 60])
def test_a_rare_class_that_was_copied_on_purpose_is_no_shared_profile(copies):
    frame = table()
    seal, _ = sealed(pl.concat([frame, *[frame.filter(y=1)] * copies]))
    assert not seal.shared_profiles
    assert not seal.separate_copies


def test_rows_of_one_moment_get_folds_at_random():
    training = fw.GLM("y ~ x", family="binomial", time="day").training(table().with_columns(day=2020))
    assert not training.folds(4).forward
