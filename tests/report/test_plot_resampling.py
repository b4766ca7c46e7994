import pytest
from resampling_tables import linear

import fitwell as fw
from fitwell.report.canvas import svg

DATA, MODEL = linear().rename({"x": "$x^$"}), fw.GLM("y ~ `$x^$` + g")
CHARTS = {
    "cross_validation": (lambda: fw.cross_validate(MODEL, DATA, folds=3), "3 stratified folds"),
    "comparison": (lambda: fw.compare({"$a^$": MODEL, "b": fw.GLM("y ~ 1")}, DATA, folds=2), "$a^$"),
    "bootstrap": (lambda: fw.bootstrap(MODEL, DATA, replicates=48), "$x^$"),
    "permutation_test": (lambda: fw.permutation_test(MODEL, DATA, permutations=9), "p = 0.10"),
    "learning_curve": (lambda: fw.learning_curve(MODEL, DATA, shares=[0.5, 1], folds=2), "Training rows"),
    "bias_variance": (lambda: fw.bias_variance(MODEL, DATA, replicates=30), "Bias² + noise"),
    "tuning": (lambda: fw.tune(MODEL, DATA, space={"ridge": [0.1, 100]}, method="grid", folds=2), "ridge"),
}


@pytest.mark.parametrize("name", CHARTS)
def test_each_chart_draws_with_its_labels_as_text(name):
    result, words = CHARTS[name]
    assert words in svg(getattr(fw.plot, name)(result()))
