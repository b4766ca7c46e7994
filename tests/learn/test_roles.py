"""Roles that are given as values, as a pandas index or in the formula act as a named column does."""

import numpy as np
import pandas as pd
import pytest

import fitwell as fw

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=80), "t": RNG.uniform(0.5, 2, 80), "w": RNG.integers(1, 4, 80)})
DATA["y"] = RNG.poisson(DATA["t"] * np.exp(1 + 0.4 * DATA["x"]))
DATES = pd.date_range("2024-01-01", periods=80)[RNG.permutation(80)]
NAMED = fw.GLM("y ~ x", family="poisson", exposure="t", weights="w").fit(DATA)
VALUES = {"family": "poisson", "offset": np.log(DATA["t"]), "weights": DATA["w"].to_numpy()}


def estimates(model):
    return model.coefficients()["estimate", "std_error"].to_numpy()


@pytest.mark.parametrize("formula", ["y ~ x + offset(log(t))", "y ~ . + offset(np.log(t))"])
def test_an_offset_in_the_formula_is_the_exposure(formula):
    model = fw.GLM(formula, family="poisson", weights="w").fit(DATA)
    assert model.model.task == NAMED.model.task
    np.testing.assert_allclose(estimates(model), estimates(NAMED))


def test_a_plain_offset_in_the_formula_is_taken_from_the_target():
    model = fw.GLM("y ~ x + offset(t)").fit(DATA)
    np.testing.assert_allclose(estimates(model), estimates(fw.GLM("I(y - t) ~ x").fit(DATA)))


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (fw.GLM("y ~ x + offset(log(t))"), "pass its values as `offset`"),
        (fw.GLM("y ~ x + offset(t)", offset="w"), "a second offset"),
        (fw.GLM("cbind(y, w - y) ~ x", family="binomial"), r"I\(y / w\) on the left.*weights='w'"),
        (fw.GLM("cbind(y, w) ~ x", family="binomial"), r"holds y \+ w, and write I\(y / trials\)"),
        (fw.GLM("y ~ x", weights=[1, 2]), "`weights` has 2 values for 80 rows"),
        (fw.GLM("y ~ x", offset=3), "one value for each row"),
    ],
)
def test_what_cannot_be_taken_is_refused_with_its_spelling(estimator, words):
    with pytest.raises(fw.FitwellError, match=words):
        estimator.fit(DATA)


def test_weights_and_offsets_may_be_arrays():
    model = fw.GLM("y ~ x", **VALUES).fit(DATA)
    np.testing.assert_allclose(estimates(model), estimates(NAMED))
    np.testing.assert_allclose(model.predict(DATA[:5], offset=VALUES["offset"][:5]), NAMED.predict(DATA[:5]))
    np.testing.assert_allclose(model.drop1(DATA)["p_value"], NAMED.drop1(DATA)["p_value"])
    losses = [fw.cross_validate(one, DATA, folds=2).loss.value for one in (model, NAMED)]
    assert losses[0] == pytest.approx(losses[1])
    with pytest.raises(fw.FitwellError, match="the model's offset"):
        model.predict(DATA)


def test_estimators_that_fit_others_take_arrays():
    inner = fw.GLM("y ~ x", **VALUES)
    for outer in (fw.Blend([inner, inner], folds=2), fw.Tuned(estimator=inner, space={"ridge": [0]}, method="grid")):
        np.testing.assert_allclose(outer.fit(DATA).predict(DATA, offset=VALUES["offset"]), NAMED.predict(DATA))


def test_values_that_are_a_column_of_the_table_are_known_by_its_name():
    model = fw.GLM("y ~ .", family="poisson", exposure=DATA["t"], weights=DATA["w"]).fit(DATA)
    assert model.model.task == NAMED.model.task
    assert model.model.columns == ["x", "t"]


@pytest.mark.parametrize(("index", "time"), [(DATES, "index"), (DATES.rename("day"), "day"), (DATES, DATES)])
def test_a_datetime_index_can_be_the_time(index, time):
    indexed = DATA.set_index(index)
    expected = fw.cross_validate(fw.GLM("y ~ x"), DATA.assign(day=DATES), folds=3, time="day")
    assert fw.cross_validate(fw.GLM("y ~ x"), indexed, folds=3, time=time).predictions().equals(expected.predictions())
    model = fw.GLM("y ~ x", time=time).fit(indexed).model
    assert model.task.time in model.inputs.read(indexed).columns
