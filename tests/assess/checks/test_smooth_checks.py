"""The checks of a GAM."""

import numpy as np
import polars as pl
import pytest

import fitwell as fw

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

RNG = np.random.default_rng(0)
X, Z, U = RNG.uniform(size=(3, 1200))
NOISE = RNG.normal(0, 0.5, 1200)
FIRM = np.arange(1200) // 4
TABLE = pl.DataFrame({"x": X, "my z": Z, "u": U, "near": X**2 + RNG.normal(0, 0.02, 1200), "firm": FIRM})


def checked(formula, y, family="gaussian", **options):
    data = TABLE.with_columns(y=y)
    return fw.check(fw.GAM(formula, family=family).fit(data), data, **options)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_right_model_passes_with_its_own_residuals(family):
    rng = np.random.default_rng(1)
    eta = np.sin(6 * X) + Z * U + rng.normal(0, 0.7, 300)[FIRM]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + NOISE
    diagnosis = checked("y ~ s(x) + te(`my z`, u) + (1 | firm)", y, family)
    assert not diagnosis.findings
    assert not diagnosis.notes
    assert {diagnosis[code].status for code in ("basis-size", "concurvity", "link")} == {"passed"}


@pytest.mark.parametrize(
    ("terms", "truth", "larger"),
    [
        ("s(x) + s(`my z`)", np.sin(5 * X) + np.sin(45 * Z), "s(x) + s(`my z`, k=40)"),
        ("s(x, by=u, k=4)", U * np.sin(12 * X), "s(x, by=u, k=8)"),
        ("geo(x, u, k=16)", np.sin(12 * X) * np.cos(9 * U), "geo(x, u, k=64)"),
    ],
)
def test_too_few_knots_are_found_and_more_help(terms, truth, larger):
    (trial,) = checked(f"y ~ {terms}", truth + NOISE, only="basis-size")["basis-size"].trials
    assert trial.verdict == "helps"
    assert larger in trial.code


def test_a_binding_constraint_is_no_lack_of_knots():
    assert not checked("y ~ s(x, monotone='increasing')", np.sin(5 * X) + NOISE, only="basis-size").findings


def test_confounded_smooths_are_named_and_one_can_go():
    result = checked("y ~ s(x) + s(u) + s(near)", np.sin(4 * X) + U + NOISE, only="concurvity")["concurvity"]
    assert result.finding.columns == ("near", "x")
    assert {trial.remedy: trial.verdict for trial in result.trials}["Drop `s(near)`"] == "helps"


@pytest.mark.parametrize(
    ("terms", "truth", "code", "remedy"),
    [
        ("s(x) + u", np.sin(5 * X) + np.sin(6 * U), "nonlinearity", "s(x) + s(u)"),
        ("s(x) + s(`my z`)", 5 * X * Z, "interaction", "`my z`"),
        ("s(x) + u", 3 * U * np.sin(5 * X), "interaction", "s(x, by=u)"),
        ("s(x) + s(u)", np.exp(2 * X + 2 * U), "link", "link='log'"),
    ],
)
def test_other_faults_get_remedies_in_a_gams_own_terms(terms, truth, code, remedy):
    trial = checked(f"y ~ {terms}", truth + NOISE, only=code, remedies=1)[code].trials[0]
    assert trial.verdict == "helps"
    assert "fw.GAM(" in trial.code
    assert remedy in trial.code
