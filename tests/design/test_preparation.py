import tomllib

import numpy as np
import polars as pl
import pytest
from sklearn import cluster, decomposition, impute, preprocessing
from sklearn.experimental import enable_iterative_imputer  # noqa: F401

import fitwell as fw
from fitwell.design.nodes import Call
from fitwell.learn.preparing import prepared
from fitwell.table.source import Local
from fitwell.workflow.options import read_options


def table(rows=400, seed=0, gaps=True):
    rng = np.random.default_rng(seed)
    a = rng.normal(10, 2, rows)
    b, c = 3 * a + rng.normal(size=rows), rng.lognormal(size=rows)
    y = a + c + rng.normal(size=rows)
    lacking = gaps * (np.arange(rows) % 10 + 1)
    values = {"a": np.where(lacking == 1, np.nan, a), "b": np.where(lacking == 2, np.nan, b), "c": c, "y": y}
    return pl.DataFrame(values, nan_to_null=True).with_columns(g=pl.Series(rng.choice(["p", "q"], rows)))


def columns(data, formula="y ~ a + b + c", new=None, **choices):
    design = fw.GLM(formula, ridge=1, preparation=fw.Preparation(**choices)).fit(data).model.predictor.design
    return dict(zip(design.names, design.matrix(data if new is None else new).T, strict=True))


@pytest.mark.parametrize("how", ["mean", "median", 0, -2.5])
def test_fills(how):
    data = table()
    value = {"mean": data["a"].mean(), "median": data["a"].quantile(0.5, "higher")}.get(how, how)
    made = columns(data, columns={"A": {"impute": how}})
    assert made["a"] == pytest.approx(data["a"].fill_null(value).to_numpy())
    assert made["b"][1] == data["b"].quantile(0.5, "higher")
    assert made["missing(a)"].sum() == 40
    assert "missing(a)" not in columns(data, impute=how, indicators=False)


def test_iterative_fills_agree_with_scikit_learn_and_never_read_the_target():
    data = table()
    made = columns(data, impute="iterative")
    expected = impute.IterativeImputer(max_iter=50).fit_transform(data["a", "b", "c"].to_numpy())
    assert made["a"] == pytest.approx(expected[:, 0], abs=0.05)
    assert made["b"] == pytest.approx(expected[:, 1], abs=0.15)
    assert made["a"] == pytest.approx(columns(data.with_columns(pl.col("y").reverse()), impute="iterative")["a"])
    blank = data.head(1).with_columns(pl.lit(None, pl.Float64).alias(name) for name in "abc")
    assert columns(data, new=blank, impute="iterative")["a"] == pytest.approx(data["a"].mean(), abs=0.1)


def test_caps_and_scalings_are_frozen():
    data, new = table(gaps=False), table(50, 1, gaps=False).with_columns(pl.col("c") * 9)
    made = columns(data, new=new, cap=0.05, columns={"a": {"cap": [9, 11]}, "b": {"cap": 0, "scale": "range"}})
    assert made["c"] == pytest.approx(np.clip(new["c"], *np.quantile(data["c"], [0.05, 0.95])))
    assert made["a"] == pytest.approx(np.clip(new["a"], 9, 11))
    assert made["minmax(b)"] == pytest.approx(preprocessing.MinMaxScaler().fit(data[["b"]]).transform(new[["b"]])[:, 0])
    scaled = columns(data, "y ~ a + log(c)", new, scale="standard")
    assert scaled["scale(a)"] == pytest.approx(((new["a"] - data["a"].mean()) / data["a"].std()).to_numpy())
    assert scaled["log(c)"] == pytest.approx(np.log(new["c"].to_numpy()))
    assert columns(data, "y ~ cap(c, 0.05)", new)["cap(c, 0.05)"] == pytest.approx(made["c"])


def test_capping_counts_its_changes_and_spares_a_rare_flag():
    data = table(gaps=False).with_columns(flag=(pl.int_range(400) < 3).cast(int))
    assert columns(data, "y ~ flag + c", cap=0.05)["flag"].sum() == 3
    (finding,) = fw.GLM("y ~ flag + c", preparation=fw.Preparation(cap=0.05)).fit(data).findings_
    assert (finding.code, finding.evidence) == ("values-capped", {"c": 40})


def test_dropped_rows_are_not_learned_from_but_are_scored():
    data = table()
    model = fw.GLM("y ~ a + c", preparation=fw.Preparation("drop_rows")).fit(data)
    plain = fw.GLM("y ~ a + c").fit(data.drop_nulls("a"))
    assert model.coefficients()["estimate"].to_numpy() == pytest.approx(plain.coefficients()["estimate"].to_numpy())
    assert np.isfinite(model.predict(data)).all()
    assert "40 rows" in model.findings_[0].message


@pytest.mark.parametrize("choices", [{"impute": "drop_column"}, {"most_missing": 0.05}])
def test_columns_are_dropped_by_the_rows_of_each_fit(choices):
    model = fw.GLM("y ~ a * g + c", preparation=fw.Preparation(**choices))
    training = model.training(table())
    assert model.refit(training).model.columns == training.design(model.preparation).columns == ["g", "c"]
    assert "a" in model.refit(training.where(lambda frame: frame["a"].is_not_null().to_numpy())).model.columns


def test_components_match_scikit_learn_and_replace_their_columns():
    data = table(gaps=False)
    x = data["a", "b", "c"].to_numpy()
    scores = decomposition.PCA(2).fit_transform((x - x.mean(axis=0)) / x.std(axis=0, ddof=1))
    made = columns(data, "y ~ a + b + c + g", components=2)
    assert list(made) == ["Intercept", "g[T.q]", "component(1)", "component(2)"]
    assert np.c_[made["component(1)"], made["component(2)"]] == pytest.approx(scores)
    assert columns(data, "y ~ component(2, a, b, c)")["component(2, a, b, c)"] == pytest.approx(scores[:, 1])
    assert {"a", "c"} < columns(data, components=1, combine=["a", "b"], keep_combined=True).keys()


@pytest.mark.parametrize("k", [2, 5, 8])
def test_cluster_labels_name_the_nearest_centre(k):
    data, new = table(gaps=False), table(2000, 3, gaps=False)
    far = columns(data, new=new, clusters=k, cluster_features="distances")
    distances = np.column_stack([far[f"distance({j + 1}, {k})"] for j in range(k)])
    x = data["a", "b", "c"].to_numpy()
    centre, spread = x.mean(axis=0), x.std(axis=0, ddof=1)
    peer = cluster.KMeans(k, n_init=10, random_state=0, tol=1e-6).fit((x - centre) / spread)
    assert np.sort(distances) == pytest.approx(
        np.sort(peer.transform((new["a", "b", "c"].to_numpy() - centre) / spread))
    )
    made = columns(data, new=new, clusters=k)
    assert (sum(j * made[f"cluster({k})[T.{j + 1}]"] for j in range(1, k)) == distances.argmin(axis=1)).all()


def test_long_sums_stay_shallow():
    def depth(node):
        return 1 + max(map(depth, node.arguments)) if isinstance(node, Call) else 0

    x = np.random.default_rng(0).normal(size=(200, 120))
    model = fw.GLM(preparation=fw.Preparation(components=1)).fit(x, x[:, 0] + x[:, 1])
    assert depth(model.model.predictor.design.terms[0].variables[0].nodes[0]) <= 10


EVERYTHING = {"impute": "iterative", "cap": 0.01, "scale": "standard", "components": 1, "combine": ["a", "b"]}


@pytest.mark.parametrize("name", ["GLM", "Stepwise", "Tree", "Boosting", "Readable"])
def test_every_kind_of_model_honours_the_choices_and_saves_them(name, tmp_path):
    data, options = table(), {"Readable": {"force": ["component(1)"]}, "Boosting": {"bags": 1}}.get(name, {})
    data = data.with_columns(pl.col("y") * 3)
    model = getattr(fw, name)("y ~ .", preparation=fw.Preparation(**EVERYTHING, clusters=3), **options).fit(data)
    model.save(tmp_path / "model.json")
    assert fw.load(tmp_path / "model.json").predict(data) == pytest.approx(model.predict(data))
    high, higher = (model.predict(data.with_columns(c=pl.lit(value))) for value in (1e3, 1e6))
    assert high == pytest.approx(higher)
    assert "component(1)" in (tmp_path / "model.json").read_text()


def test_trees_keep_their_own_way_with_missing_values_unless_told():
    data = table().with_columns(y=pl.col("a").is_null() * 5.0 + pl.col("c") / 100)
    probe = pl.DataFrame({"a": [None, 10.0]})
    own = fw.Tree("y ~ a", preparation=fw.Preparation(cap=0.01, scale="range")).fit(data)
    assert own.predict(probe) == pytest.approx([5, 0], abs=0.1)
    assert own.trees_.variables[0].label == "a"
    assert np.ptp(fw.Tree("y ~ a", preparation=fw.Preparation(10)).fit(data).predict(probe)) == 0


def test_preparing_twice_or_in_other_blocks_changes_nothing():
    chosen = fw.Preparation(**EVERYTHING, clusters=3)
    data = table()
    once = prepared(fw.GLM("y ~ .", preparation=chosen).training(data), chosen)
    twice = prepared(once, chosen)
    assert (twice.formula, twice.findings) == (once.formula, once.findings)
    parted = once.with_rows(Local(list(once.frame().iter_slices(70))))
    assert parted.design(chosen).matrix(data) == pytest.approx(once.design(chosen).matrix(data))


def test_a_study_takes_it_from_the_config_and_records_it(tmp_path):
    config = tmp_path / "study.toml"
    config.write_text('[preparation]\nimpute = "mean"\nclusters = 3\n[preparation.columns.c]\ncap = [0, 2]\n')
    options = read_options({"target": "y"}, config)
    assert read_options(tomllib.loads(options.toml())) == options
    fw.study(table(200), "y", out=tmp_path / "study", config=config, effort="quick")
    for name in ("glm", "readable", "boosting"):
        model = fw.load(tmp_path / "study", model=name)
        assert model.predict(table().with_columns(c=2.0)) == pytest.approx(model.predict(table().with_columns(c=5.0)))


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"impute": "meen"}, "Did you mean `mean`"),
        ({"cap": 0.5}, "share of each tail"),
        ({"cap": [2, 1]}, "rising limits"),
        ({"clusters": 1}, "from 2 to 20"),
        ({"columns": {"a": {"fill": 0}}}, "no choice for a column called `fill`"),
        ({"columns": {"zz": {"impute": 0}}}, "no column `zz`"),
        ({"columns": {"g": {"impute": 0}}}, "`g` is text"),
        ({"combine": ["a", "g"], "clusters": 2}, "`g` is text"),
        ({"components": 4}, "3 columns of numbers"),
        ({"impute": "none"}, "`a` is missing in 40 rows"),
    ],
)
def test_bad_choices_are_refused(choices, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.GLM("y ~ .", preparation=fw.Preparation(**choices)).fit(table())
