import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from portfolios import estimator, rows

import fitwell as fw

TABLE = rows(3000, 5)


@pytest.fixture(scope="module")
def rival():
    return fw.GLM("y ~ age", family="poisson", exposure="years").fit(TABLE)


def test_a_column_of_predictions_is_its_model(rival):
    table = TABLE.with_columns(theirs=rival.predict(TABLE))
    model = estimator()
    assert_frame_equal(fw.double_lift("theirs", model, table).table(), fw.double_lift(rival, model, table).table())
    assert str(fw.weak_segments(model, table, against="theirs")) == str(fw.weak_segments(model, table, against=rival))
    assert_frame_equal(fw.whatif(model, table, against="theirs").rows(), fw.whatif(model, table, against=rival).rows())
    loss = fw.compare({"ours": model, "vendor": "theirs"}, table, folds=2).loss("vendor").value
    assert loss == pytest.approx(fw.metrics(rival, table).table().row(0)[1])


@pytest.mark.parametrize("per", [1, TABLE["years"].to_numpy()])
def test_a_premium_is_judged_by_its_shape_whatever_its_loading_and_basis(per):
    table = TABLE.with_columns(premium=900 * estimator().predict(TABLE) / per)
    table[0, "premium"] = 0
    with pytest.warns(fw.FitwellWarning) as caught:
        result = fw.double_lift(estimator(), "premium", table)
    np.testing.assert_allclose(result.first.expected, result.second.expected)
    assert result.first.rows.sum() == len(table) - 1
    assert len(caught) == 2 + np.ndim(per)


def test_what_cannot_stand_for_a_model_is_refused():
    for first, second, message in [
        ("age", "tenure", "One must be"),
        (estimator(), "motor", "no folder or file has that name"),
        (estimator(), "region", "does not hold numbers"),
    ]:
        with pytest.raises(fw.FitwellError, match=message):
            fw.double_lift(first, second, TABLE)
    with pytest.raises(fw.FitwellError, match="needs an estimator"):
        fw.compare(["age", "tenure"], TABLE)
    with pytest.raises(fw.FitwellError, match="in every row"):
        fw.double_lift(estimator(), "none", TABLE.with_columns(none=pl.lit(0)))
