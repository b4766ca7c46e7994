import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitwell as fw
from fitwell.fitted.store import load_model

pytestmark = pytest.mark.filterwarnings("error")


def multinomial(formula, **options):
    return fw.GLM(formula, family="multinomial", **options)


def test_agrees_with_nnet(data, r):
    model, want = multinomial("kind ~ x + z + g", weights="w").fit(data), r["multinomial"]
    table = model.coefficients()
    assert table["class"].to_list() == ["q"] * 5 + ["r"] * 5
    for column in ("estimate", "std_error"):
        assert_allclose(table[column], want[column], 1e-4)
    assert_allclose([model.statistics()[name] for name in ("deviance", "aic")], [want["deviance"], want["aic"]])
    assert_allclose(model.predict(data)[:3], want["fitted"], 1e-5)
    assert_allclose(model.drop1(data)["p_value"], want["drop1"], 1e-3)
    assert model.wald("x|q").p_value == pytest.approx(table["p_value"][1])
    assert model.wald("g").df == 4
    assert len(model.odds_ratios()) == 12
    assert "each against `p`" in model.summary()
    assert model.likelihood_ratio(multinomial("kind ~ x + z", weights="w").fit(data), data).p_value == pytest.approx(
        want["drop1"][2], rel=1e-3
    )


@pytest.mark.parametrize("ridge", [0, 2])
def test_two_classes_are_logistic(data, ridge):
    logistic = fw.GLM("side ~ x + g", family="binomial", ridge=ridge).fit(data)
    model = multinomial("side ~ x + g", ridge=ridge).fit(data)
    assert_allclose(model.coefficients().drop("class", "term"), logistic.coefficients().drop("term"), 1e-6)


def test_ridge_favours_no_class(data):
    renamed = data.with_columns(pl.col("kind").replace("p", "z"))
    first, second = (multinomial("kind ~ x + g", ridge=5).fit(rows).predict(data) for rows in (data, renamed))
    assert_allclose(first[:, [1, 2, 0]], second)


def test_many_coefficients_reach_the_same_fit_without_the_information(data, monkeypatch):
    want = multinomial("kind ~ x + z + g", ridge=1).fit(data).predict(data)
    monkeypatch.setattr("fitwell.engine.multinomial._MAX_FOR_NEWTON", 0)
    assert_allclose(multinomial("kind ~ x + z + g", ridge=1).fit(data).predict(data), want, 1e-3)


def test_the_intercept_alone_gives_the_shares(data):
    shares = data["kind"].value_counts().sort("kind")["count"] / len(data)
    assert_allclose(multinomial("kind ~ 1").fit(data).predict(data)[0], shares)


def test_saving_changes_no_prediction(data, tmp_path):
    model = multinomial("kind ~ x + g").fit(data)
    model.save(tmp_path / "model.json")
    assert_allclose(load_model(tmp_path / "model.json").predict(data), model.predict(data))


def test_an_empty_cell_and_an_aliased_column(data):
    with pytest.warns(fw.FitwellWarning):
        model = multinomial("kind ~ x + I(2 * x) + g").fit(data.filter((pl.col("g") != "c") | (pl.col("kind") != "r")))
    assert [finding.code for finding in model.findings_] == ["aliased", "separation"]
    invalid = model.coefficients().filter(pl.col("p_value").is_null()).select("class", "term").rows()
    assert invalid == [("q", "I(2 * x)"), ("r", "I(2 * x)"), ("r", "g[T.c]")]


@pytest.mark.parametrize("absent", [0, 2])
def test_a_fold_may_lack_a_class(data, absent):
    model = multinomial("kind ~ x + g", ridge=1, preparation=fw.Preparation())
    fold = model.training(data).where(lambda frame: frame["kind"].to_numpy() != "pqr"[absent])
    probabilities = model.refit(fold).predict(data)
    assert np.all((probabilities[:, absent] > 0) & (probabilities[:, absent] < 1e-6))


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cov": "HC2"}, {"cov": "HC3"}, {"cluster": "id"}, {"lags": 2}])
def test_robust_errors_and_influence_of_two_classes_are_the_logistic_ones(data, options):
    data = data.with_columns(id=pl.int_range(pl.len()) % 25)
    logistic = fw.GLM("side ~ x + g", family="binomial", weights="w", **options).fit(data)
    model = multinomial("side ~ x + g", weights="w", **options).fit(data)
    assert_allclose(model.covariance()[:, 1:], logistic.covariance()[:, 1:], 1e-6)
    assert model.fit_.overall.p_value == pytest.approx(logistic.fit_.overall.p_value, rel=1e-5)
    names = ["pearson_residual", "deviance_residual", "leverage", "cooks_distance"]
    assert_allclose(model.influence(data)[names], np.abs(logistic.influence(data)[names].to_numpy()), 1e-6)


def test_the_sandwich_of_three_classes_has_its_closed_form(data):
    model = multinomial("kind ~ x + z", cov="HC0").fit(data)
    x = np.c_[np.ones(len(data)), data["x", "z"]]
    mu = model.predict(data)[:, 1:]
    residuals = (data["kind"].to_numpy()[:, None] == ["q", "r"]) - mu
    scores = np.array([np.kron(r, row) for r, row in zip(residuals, x, strict=True)])
    information = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row)) for p, row in zip(mu, x, strict=True))
    bread = np.linalg.inv(information)
    assert model.covariance().columns[:3] == ["term", "Intercept|q", "x|q"]
    assert_allclose(model.covariance()[:, 1:], bread @ scores.T @ scores @ bread, 1e-6)
    assert model.influence(data)["leverage"].sum() == pytest.approx(6)


def test_the_checks_find_the_class_whose_odds_bend():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1500))
    utilities = np.c_[np.ones(1500), z, x**2 - 2] + rng.gumbel(size=(1500, 3))
    data = pl.DataFrame({"x": x, "z": z, "y": np.array(["a", "b", "c"])[utilities.argmax(axis=1)]})
    straight = multinomial("y ~ x + z").fit(data)
    bend = fw.check(straight, data, only="nonlinearity")["nonlinearity"]
    assert bend.finding.columns == ("x",)
    assert bend.message.startswith("For `c` against `a`")
    assert fw.check(straight.model, data, only="underfitting").findings
    assert not fw.check(multinomial("y ~ x + I(x**2) + z").fit(data), data).findings
