import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import clone

import fitwell as fw
from fitwell.fitted.store import load_model


def table(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    x, zone = rng.normal(size=rows), rng.choice(list("ab"), rows)
    kind = np.argmax(np.c_[0 * x, x - 2, -x - 3] + rng.gumbel(size=(rows, 3)), axis=1)
    y = (rng.random(rows) < expit(x + (zone == "b") - 4)).astype(int)
    return pl.DataFrame({"x": x, "zone": zone, "y": y, "kind": kind, "w": rng.uniform(0.5, 2, rows)})


@pytest.mark.parametrize("how", ["oversample", "undersample"])
@pytest.mark.parametrize(
    "inner",
    [
        fw.GLM("y ~ x + zone", family="binomial"),
        fw.GLM("y ~ 0 + x + zone", family="binomial", weights="w"),
        fw.GLM("y ~ x + zone", family="binomial", link="probit"),
        fw.GLM("y ~ x + zone", family="binomial", link="cloglog", exposure="w"),
        fw.GLM("y ~ zone", family="binomial", link="log"),
        fw.GLM("kind ~ x", family="multinomial"),
        fw.Boosting("y ~ x + zone", family="binomial", bags=2),
        fw.Boosting("y ~ x + zone", family="binomial", link="log", rounds=10),
        fw.Boosting("kind ~ x", family="multinomial", rounds=15),
        fw.Tree("y ~ x + zone", family="binomial"),
        fw.Tree("kind ~ x", family="multinomial"),
        fw.Forest("y ~ x + zone", family="binomial", trees=20),
        fw.Forest("kind ~ x", family="multinomial", trees=20),
    ],
    ids=lambda inner: f"{type(inner).__name__} {inner.formula} {inner.link}",
)
def test_the_prior_is_restored_in_the_saved_model(inner, how, tmp_path):
    data, model = table(), fw.Balanced(inner, how)
    model.fit(data).save(tmp_path / "model.json")
    saved, weights = load_model(tmp_path / "model.json"), data["w"] if inner.weights else None
    actual = np.eye(3)[data["kind"]] if inner.family == "multinomial" else data["y"].to_numpy()
    prior = np.average(actual, axis=0, weights=weights)
    assert np.average(saved.predict(data), axis=0, weights=weights) == pytest.approx(prior, rel=1e-6)
    assert saved.predict(table(seed=1)).mean(axis=0) == pytest.approx(prior, rel=0.25)
    assert np.min(model.estimator_.predict(data).mean(axis=0)) > 2 * np.min(prior)


def test_a_probit_is_stretched_as_well_as_shifted():
    data, inner = table(20_000), fw.GLM("y ~ x + zone", family="binomial", link="probit")
    balanced, plain = fw.Balanced(inner).fit(data).model.predictor, clone(inner).fit(data).model.predictor
    assert balanced.coefficients == pytest.approx(plain.coefficients, abs=0.04)


@pytest.mark.parametrize(("how", "pick"), [("oversample", max), ("undersample", min)])
def test_the_finding_gives_the_counts(how, pick):
    data = table()
    model = fw.Balanced(fw.GLM("y ~ x", family="binomial"), how).fit(data)
    (finding,) = model.findings_
    before = [4000 - data["y"].sum(), data["y"].sum()]
    assert finding.code == "resampled"
    assert list(finding.evidence.values()) == [before[0], pick(before), before[1], pick(before)]
    assert f"to {pick(before):,}" in finding.message
    assert model.estimator_.fit_.rows == (4000 if how == "oversample" else 2 * before[1])


def test_it_cross_validates_clones_and_follows_its_seed():
    data, model = table(), fw.Balanced(fw.GLM("y ~ x", family="binomial"), "undersample")
    first, again, other = (clone(model).set_params(seed=seed).fit(data).predict(data) for seed in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()
    assert fw.cutoff(model, data, "recall=0.8").value < 0.1


def test_a_target_without_classes_is_refused():
    with pytest.raises(fw.FitwellError, match="Only classes can be balanced"):
        fw.Balanced(fw.GLM("y ~ x", family="poisson")).fit(table(200))
    with pytest.raises(fw.FitwellError, match="Did you mean `oversample`"):
        fw.Balanced(fw.GLM("y ~ x", family="binomial"), "oversampled").fit(table(200))


def test_wrappers_nest_and_pass_on_what_they_are_told():
    inner = fw.GLM("y ~ x", family="binomial", cluster="firm")
    outer = fw.Balanced(fw.Tuned(estimator=inner, space={"ridge": [1]}, trials=1, folds=2, holdout=None), weights="w")
    assert {"formula": "y ~ x", "family": "binomial", "weights": "w"}.items() <= outer._shared_options().items()
    assert outer._covariance_options().cluster == "firm"
    assert inner.weights is None
    with pytest.raises(fw.FitwellError, match="Balanced wraps an estimator"):
        fw.Balanced("glm").fit(table(200))


def test_a_blend_takes_the_options_of_wrapped_members():
    glm = fw.GLM("y ~ x", family="binomial")
    tuned = fw.Tuned(estimator=glm, space={"ridge": [1]}, trials=1, folds=2, holdout=None)
    blend = fw.Blend([fw.Balanced(glm), tuned], folds=2).fit(table(600))
    assert blend.model.task.family.name == "binomial"
