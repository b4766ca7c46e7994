import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats
from selection_tables import mixed, noise
from sklearn.base import clone

import fitwell as fw
from fitwell.fitted.store import load_model
from fitwell.learn import lambda_search
from fitwell.learn.validation import FoldFits
from fitwell.table import source

REFERENCE = json.loads((Path(__file__).parent / "reference.json").read_text())
FORMULA = "y ~ a + b + c + d + f + g"
GLMNET = {
    "lasso": ("level", {}),
    "mixture": ("level", {"l1_ratio": 0.3}),
    "factors": ("level", {"penalty_factors": {"a": 0, "b": 2, "c": 0.5, "d": 1.5}}),
    "signs": ("level", {"signs": {"b": "+", "c": "-"}}),
    "poisson": ("count", {"family": "poisson", "exposure": "years", "l1_ratio": 0.7}),
    "logit": ("event", {"family": "binomial"}),
    "ridge": ("event", {"family": "binomial", "l1_ratio": 0}),
    "probit": ("event", {"family": "binomial", "link": "probit"}),
    "gamma": ("amount", {"family": "gamma", "l1_ratio": 0.5}),
    "multinomial": ("kind", {"family": "multinomial", "l1_ratio": 0.6}),
}
FAMILIES = [
    ("gaussian", None),
    ("gaussian", "log"),
    ("binomial", None),
    ("binomial", "cloglog"),
    ("binomial", "cauchit"),
    ("poisson", None),
    ("quasipoisson", None),
    ("gamma", None),
    ("gamma", "inverse"),
    ("inverse_gaussian", None),
    ("tweedie", None),
    ("negative_binomial", None),
]


@pytest.fixture(params=["gram", "columns", "sweeps"])
def solver(request, monkeypatch):
    """Send small tables through the code for wide ones too."""
    if request.param != "gram":
        monkeypatch.setattr(lambda_search, "MAX_GRAM_COLUMNS", 0)
    if request.param == "sweeps":
        monkeypatch.setattr("fitwell.engine.net.curvature._MAX_WORKING_COLUMNS", 0)


def estimates(model):
    return model.coefficients()["estimate"].to_numpy()


def violation(model, data):
    """The largest breach of the optimality conditions by the chosen fit, from the model matrix written out."""
    design, family, beta = model._result.design, model.model.task.family, estimates(model)
    x, y = design.matrix(model.training(data).frame()), data["y"].to_numpy()
    w = data[model.weights].to_numpy() if model.weights else np.ones(len(y))
    eta = x @ beta + (np.log(data[model.exposure].to_numpy()) if model.exposure else 0)
    mu, w = family.mean(eta), w / w.sum()
    slope = (w * (y - mu) * family.slope(eta) / family.variance(mu)) @ x
    deviation, worst = np.sqrt(w @ (x - w @ x) ** 2), abs(slope[0]) * design.intercept
    for label, span in design.groups.items():
        strength = model.lambda_ * (model.penalty_factors or {}).get(label, 1)
        sign = {"+": 1, "-": -1, None: 0}[(model.signs or {}).get(label)]
        for group in [list(span)] if model.grouped else [[j] for j in span]:
            b, l1 = beta[group] * deviation[group], strength * model.l1_ratio_ * len(group) ** 0.5
            assert (b * sign >= 0).all()
            rest = slope[group] / deviation[group] - strength * (1 - model.l1_ratio_) * b
            rest[(b == 0) & (rest * sign < 0)] = 0
            norm = np.linalg.norm
            worst = max(worst, norm(rest - l1 * b / norm(b)) if b.any() else norm(rest) - l1)
    return worst


@pytest.mark.parametrize("name", GLMNET)
def test_paths_agree_with_glmnet(name):
    target, options = GLMNET[name]
    model = fw.ElasticNet(f"{target} ~ a + b + c + d", weights="w", lambdas=REFERENCE["lambdas"], folds=2, **options)
    got, want = model.fit(pl.DataFrame(REFERENCE["rows"])).path()["estimate"], np.array(REFERENCE["paths"][name])
    np.testing.assert_allclose(got, want, atol=2e-5)
    assert ((got == 0).to_numpy() == (want == 0)).all()


@pytest.mark.parametrize(("family", "link"), FAMILIES)
def test_fits_meet_the_optimality_conditions(family, link, solver):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        data = mixed(seed, "gamma" if (family, link) == ("gaussian", "log") else family, 150)
        if link == "inverse":
            data = data.with_columns(pl.col("y") ** 0.3)
        model = fw.ElasticNet(
            FORMULA + " - 1" * (seed == 3 and link is None),
            family=family,
            link=link,
            weights="w",
            exposure="years" if family == "poisson" else None,
            lambdas=10 ** rng.uniform(-3, -1),
            l1_ratio=[1, 0.5, 0, 0.9][seed],
            grouped=seed % 2 == 1,
            signs={"a": "+", "f": "-"} if seed in (1, 2) else None,
            penalty_factors={"b": 0, "f": 2} if seed < 2 else None,
        )
        model._fit_training(model.training(data))
        assert model.statistics()["converged"]
        assert violation(model, data) < 1e-6 * max(1, data["y"].std())


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"relax": True}),
        ("gaussian", {"time": "t"}),
        ("poisson", {"exposure": "years", "time": "t"}),
        ("poisson", {"exposure": "years", "group": "t", "l1_ratio": 0.5}),
        ("binomial", {"grouped": True}),
        ("multinomial", {}),
    ],
)
def test_the_curve_is_that_of_refitting_without_each_fold(family, options, solver, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_ROWS", 70)
    monkeypatch.setattr(source, "_SMALLEST_BLOCK", 70)
    data = mixed(5, family.replace("multinomial", "poisson"), 200).with_columns(t=np.arange(200) % 17)
    if family == "multinomial":
        data = data.with_columns(pl.col("y").clip(0, 2).cast(pl.String))
    model = fw.ElasticNet(FORMULA, family=family, weights="w", lambdas=[0.1, 0.02], folds=3, **options).fit(data)
    training = model.training(data)
    folds, rows = training.folds(3), training.frame()
    label, w = folds.of(rows), rows[source.WEIGHT].to_numpy()
    for strength, loss, se in model.cv().select("lambda", "loss", "se").rows():
        means = FoldFits.of(clone(model).set_params(lambdas=strength, folds=None), training, folds).mean(rows)
        losses = training.task.family.loss(rows[source.Y].to_numpy(), means)
        shares = np.array([w[label == k].sum() for k in range(3)]) / w[label >= 0].sum()
        each = np.array([np.average(losses[label == k], weights=w[label == k]) for k in range(3)])
        assert loss == pytest.approx(shares @ each, rel=1e-3)
        assert se == pytest.approx(np.sqrt(shares @ (each - shares @ each) ** 2 / 2), rel=0.02)


def test_the_rules_choose_the_least_loss_or_the_largest_lambda_near_it():
    data = mixed(2, rows=200)
    least, simple = (fw.ElasticNet(FORMULA, l1_ratio=[0.2, 1], rule=rule).fit(data) for rule in ("min", "1se"))
    best = least.cv().sort("loss").row(0, named=True)
    assert (least.lambda_, least.l1_ratio_) == (best["lambda"], best["l1_ratio"])
    near = least.cv().filter(pl.col("loss") <= best["loss"] + best["se"], l1_ratio=best["l1_ratio"])
    assert simple.lambda_ == near["lambda"].max() > least.lambda_
    assert least.cv().filter(l1_ratio=1)["nonzero"][:2].to_list() == [0, 1]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_automatic_path_serves_any_units(l1_ratio, unit):
    data = mixed(2, rows=200)
    moved = data.with_columns(pl.col("y") * unit, pl.col("a") + 1e9)
    plain, scaled = (fw.ElasticNet(FORMULA, l1_ratio=l1_ratio).fit(d).statistics()["cv_loss"] for d in (data, moved))
    assert scaled / unit**2 == pytest.approx(plain, rel=0.02)


def test_a_weight_of_two_is_a_repeated_row():
    data = mixed(1, "poisson")
    repeated = data[np.repeat(np.arange(len(data)), data["w"].cast(int))]
    model = fw.ElasticNet(FORMULA, family="poisson", lambdas=0.02, l1_ratio=0.5)
    np.testing.assert_allclose(
        estimates(clone(model).set_params(weights="w").fit(data)), estimates(model.fit(repeated)), atol=1e-6
    )


def test_no_penalty_or_a_full_relaxing_gives_the_glm():
    data, task = mixed(3, "poisson", 200), {"family": "poisson", "exposure": "years"}
    free = fw.ElasticNet(FORMULA, lambdas=0, **task).fit(data)
    np.testing.assert_allclose(estimates(free), estimates(fw.GLM(FORMULA, **task).fit(data)), atol=1e-5)
    relaxed = fw.ElasticNet(FORMULA, lambdas=0.15, relax=True, grouped=True, **task).fit(data)
    assert 0 < len(relaxed.selected_) < 6
    glm = fw.GLM("y ~ " + " + ".join(relaxed.selected_), **task).fit(data)
    np.testing.assert_allclose(relaxed.predict(data), glm.predict(data), rtol=1e-5)
    for name in ("deviance", "null_deviance"):
        assert relaxed.statistics()[name] == pytest.approx(glm.statistics()[name])


def test_the_group_lasso_keeps_a_factor_or_a_spline_whole():
    model = fw.ElasticNet("y ~ bs(a, df=4) + b + f", grouped=True, folds=3).fit(mixed(4, rows=200))
    for span in model._result.design.groups.values():
        assert set(np.count_nonzero(model._result.coefficients[:, span], axis=1)) == {0, len(span)}


def test_theta_is_the_likeliest_at_the_fit():
    data = mixed(0, "negative_binomial", 300)
    model = fw.ElasticNet(FORMULA, family="negative_binomial", exposure="years", lambdas=0.02).fit(data)
    mu = model.predict(data)
    best = optimize.minimize_scalar(lambda t: -stats.nbinom.logpmf(data["y"], t, t / (t + mu)).sum(), bounds=(0.1, 50))
    assert model.statistics()["theta"] == pytest.approx(best.x, rel=1e-3)


def test_leave_one_out_is_exact(solver):
    data, lambdas = mixed(6, rows=40), [3, 0.2, 0.01]
    options = {"l1_ratio": 0, "weights": "w", "lambdas": lambdas, "penalty_factors": {"a": 0, "f": 3}}
    model = fw.ElasticNet(FORMULA, folds="loo", **options).fit(data)
    folded = fw.ElasticNet(FORMULA, folds=2, **options).fit(data)
    np.testing.assert_allclose(model.path()["estimate"], folded.path()["estimate"], atol=1e-7)
    x, y, w = model._result.design.matrix(data), data["y"].to_numpy(), data["w"].to_numpy() / data["w"].sum()
    penalty = np.diag(w @ (x - w @ x) ** 2 * [0, 0, 1, 1, 1, 3, 3, 3, 1])
    for strength, loss in zip(lambdas, model.cv()["loss"], strict=True):
        fits = [np.linalg.solve(x.T * v @ x + strength * penalty, x.T * v @ y) for v in w * (1 - np.eye(40))]
        assert loss == pytest.approx(w @ (y - np.vecdot(x, fits)) ** 2)


def test_more_columns_than_rows():
    data = noise(60, 1500).with_columns(y=pl.col("y") / 2 + 2 * pl.col("x7") - 2 * pl.col("x1400"))
    model = fw.ElasticNet("y ~ .", rule="1se", folds=4).fit(data)
    assert {"x7", "x1400"} <= set(model.selected_)
    assert len(model.selected_) < 20
    assert violation(model, data) < 1e-7


def test_a_factor_of_ten_thousand_levels():
    rng = np.random.default_rng(0)
    level = np.arange(20_000) % 10_000
    y = rng.poisson(np.exp(rng.normal(0, 1, 10_000))[level])
    data = pl.DataFrame({"f": [f"{i:05}" for i in level], "y": y})
    model = fw.ElasticNet("y ~ C(f)", family="poisson", lambdas=0.01).fit(data)
    slope = np.bincount(level, y - model.predict(data))[1:] / len(y) / np.sqrt(1e-4 * (1 - 1e-4))
    beta = estimates(model)[1:]
    assert np.count_nonzero(beta) > 2000
    assert np.where(beta == 0, np.abs(slope) - 0.01, np.abs(slope - 0.01 * np.sign(beta))).max() < 1e-5


def test_the_lasso_finds_no_skill_in_noise():
    model = fw.ElasticNet("y ~ .", folds=5)
    training = model.training(noise(200, 500))
    rows, folds = training.frame(), training.folds(5)
    y, label = rows["y"].to_numpy(), folds.of(rows)
    baseline = np.array([y[label != k].mean() for k in range(5)])[label]
    gain = (y - baseline) ** 2 - (y - FoldFits.of(model, training, folds).mean(rows)) ** 2
    assert gain.mean() <= 2 * stats.sem(gain)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_separation_is_held_by_the_penalty_and_named_without_one(family):
    data = noise(80, 3).with_columns(
        y=pl.col("x0").ceil().cast(int).clip(0, 1 + (family != "binomial")).cast(pl.String)
    )
    model = fw.ElasticNet("y ~ .", family=family, folds=4, preparation=fw.Preparation()).fit(data)
    assert not [finding for finding in model.findings_ if finding.severity != "info"]
    assert (np.array(model.classes_)[model.predict_proba(data).argmax(axis=1)] == data["y"].to_numpy()).mean() > 0.95
    with pytest.warns(fw.FitwellWarning, match="separation.*x0"):
        fw.ElasticNet("y ~ .", family=family, lambdas=0.1, penalty_factors={"x0": 0}).fit(data)


def test_multinomial_tables_give_the_probabilities():
    data = pl.DataFrame(REFERENCE["rows"])
    model = fw.ElasticNet("kind ~ a + b + c + d", family="multinomial", grouped=True, lambdas=0.05).fit(data)
    table = model.coefficients()
    assert table["class"].to_list() == list("aaaaabbbbbccccc")
    beta = table["estimate"].to_numpy().reshape(3, 5)
    assert set(np.count_nonzero(beta, axis=0)) == {0, 3}
    eta = beta[:, 0] + data.select("a", "b", "c", "d").to_numpy() @ beta[:, 1:].T
    np.testing.assert_allclose(model.predict(data), special.softmax(eta, axis=1))


@pytest.mark.parametrize("family", ["gaussian", "poisson", "binomial"])
def test_constant_copied_and_nearly_empty_columns_and_a_lone_event(family, solver):
    lone = pl.Series(np.arange(30) == 3).cast(float)
    data = noise(30, 2).with_columns(flat=0.1, copy="x0", rare=lone.reverse(), y=lone)
    model = fw.ElasticNet("y ~ .", family=family, folds=3).fit(data)
    assert "flat" not in model.selected_
    assert model.predict(data).mean() == pytest.approx(1 / 30, rel=1e-4)
    assert model._result.path.converged.all()


def test_defaults_serve_few_rows_few_groups_and_no_terms():
    data = mixed(0, rows=60).with_columns(team=np.arange(60) % 4)
    assert fw.ElasticNet("y ~ a").fit(data.head(6))._result.folds == 6
    assert fw.ElasticNet("y ~ a", group="team").fit(data)._result.folds == 4
    assert estimates(fw.ElasticNet("y ~ 1").fit(data)) == pytest.approx([data["y"].mean()])


def test_scoring_needs_only_the_selected_terms(tmp_path):
    data = noise(100, 5).with_columns(y=pl.col("y") + 3 * pl.col("x2"))
    model = fw.ElasticNet("y ~ .", lambdas=0.8).fit(data)
    assert model.selected_ == ["x2"]
    model.save(tmp_path / "model.json")
    want = model._result.design.matrix(data) @ estimates(model)
    np.testing.assert_allclose(load_model(tmp_path / "model.json").predict(data.select("x2")), want)
    assert len(fw.ElasticNet("y ~ .", lambdas=99).fit(data).predict(data)) == 100


def test_no_p_value_is_shown_and_the_summary_says_why():
    model = fw.ElasticNet(FORMULA).fit(mixed(0))
    assert model.coefficients()["p_value"].is_null().all()
    assert "too small" in " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "from 0 to 1"),
        ({"lambdas": [1, -1]}, "0 or more"),
        ({"lambdas": []}, "0 or more"),
        ({"lambdas": "auto"}, "0 or more"),
        ({"lambdas": float("nan")}, "0 or more"),
        ({"rule": "best"}, "no rule"),
        ({"folds": 1}, "at least 2"),
        ({"folds": "loo"}, "for ridge"),
        ({"folds": "loo", "l1_ratio": 0, "group": "w"}, "groups"),
        ({"relax": 2}, "from 0 to 1"),
        ({"penalty_factors": {"z": 1}}, "`z`, which is not a term"),
        ({"penalty_factors": {"a": -1}}, "factor of `a`"),
        ({"penalty_factors": [1, 2]}, "dictionary"),
        ({"signs": {"a": "up"}}, "sign of `a`"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.ElasticNet(FORMULA, **options).fit(mixed(0))


@pytest.mark.parametrize(("family", "link"), [("poisson", "identity"), ("binomial", "log")])
def test_a_minimum_on_the_edge_of_the_possible_means_is_reported(family, link):
    data = noise(100, 1).with_columns(y=(pl.col("x0") > 0).cast(float))
    with pytest.warns(fw.FitwellWarning, match="smaller lambdas could not be chosen"):
        model = fw.ElasticNet("y ~ x0", family=family, link=link, folds=3).fit(data)
    assert violation(model, data) < 1e-6
    with pytest.warns(fw.FitwellWarning, match="optimality conditions failed"):
        fw.ElasticNet("y ~ x0", family=family, link=link, lambdas=1e-3).fit(data)


def test_a_dominant_column_does_not_hide_a_small_one():
    data = noise(200, 4).with_columns(y=1e5 * pl.col("x0") + pl.col("x1") + pl.col("y") / 10)
    assert estimates(fw.ElasticNet("y ~ .", folds=3).fit(data))[2] == pytest.approx(1, abs=0.05)


def test_columns_as_alike_as_a_spectrum_converge():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 40)).cumsum(axis=1).cumsum(axis=1).cumsum(axis=1) + 1e3 * rng.normal(size=(80, 1))
    data = pl.DataFrame(x).with_columns(y=x[:, 20] - x[:, 21] + rng.standard_normal(80))
    model = fw.ElasticNet("y ~ .", lambdas=1e-4).fit(data)
    assert violation(model, data) < 1e-8 * data["y"].std()


def test_a_shorter_path_takes_every_few_of_the_same_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 6))
    y = x[:, 0] - x[:, 1] + rng.normal(size=300)
    usual, short = (fw.ElasticNet(path_length=length).fit(x, y).cv()[["lambda", "loss"]] for length in (100, 34))
    np.testing.assert_allclose(short[:10], usual[:30:3], rtol=1e-3)
    with pytest.raises(fw.FitwellError, match="path_length"):
        fw.ElasticNet(path_length=3).fit(x, y)
