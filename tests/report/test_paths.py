import numpy as np
import pytest
from selection_tables import mixed, noise

import fitwell as fw
from fitwell.report.canvas import svg


def test_paths_are_drawn_per_deviation_and_named_as_written():
    data = mixed(2, rows=200).rename({"a": "_$a$"})
    model = fw.ElasticNet("y ~ `_$a$` + b", lambdas=[0.1, 0.01, 0]).fit(data)
    figure = fw.plot.coefficient_paths(model)
    names = [text.get_text() for text in figure.legends[0].texts]
    want = model.path().filter(term="b")["estimate"] * data["b"].std(ddof=0)
    np.testing.assert_allclose(figure.axes[0].lines[names.index("b")].get_ydata(), want)
    assert "_$a$" in svg(figure)


def test_the_curve_marks_both_rules():
    model = fw.ElasticNet("y ~ a + b + c + d + f", l1_ratio=[0.5, 1]).fit(mixed(2, rows=200))
    marks = [line.get_xdata()[0] for line in fw.plot.penalty_curve(model).axes[0].lines[-2:]]
    assert marks == [model.statistics()["lambda_min"], model.statistics()["lambda_1se"]]


def test_many_paths_make_a_small_chart():
    model = fw.ElasticNet("y ~ .", l1_ratio=0, folds="loo").fit(noise(50, 300))
    assert len(svg(fw.plot.coefficient_paths(model))) < 60_000


def test_other_models_are_refused():
    with pytest.raises(fw.FitwellError, match="must be ElasticNet, not GLM"):
        fw.plot.penalty_curve(fw.GLM("y ~ a").fit(mixed(0)))
