"""What holds for every public name. A new function, estimator or chart needs a line in one of the tables here."""

import ast
import inspect
import pickle
import re
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from polars.testing import assert_frame_equal
from sklearn.linear_model import Ridge

import fitwell as fw
from fitwell.core.display import Result
from fitwell.learn.conventions import SklearnConventions
from fitwell.learn.estimator import Estimator
from fitwell.table.reading.options import ReadOptions
from fitwell.workflow.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

ROOT = Path(__file__).parents[2]
MARKUP = "<b>$x_$"  # a level that must stay text, in a notebook and in a chart
FORMULA = "y ~ x + z + g"
CLASSES = {"formula": "sold ~ x + g", "family": "binomial"}
MAX_REPR = 3000  # letters: about a screenful


def simulated(rows=150):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, rows))
    columns = {"x": x, "z": z, "i": x + rng.normal(size=rows), "g": rng.choice(["a", "b", MARKUP], rows)}
    return pl.DataFrame(columns | {"y": 9 + x + noise, "sold": (x + noise > 0).astype(int)})


PLACES = pl.DataFrame({"lon": np.arange(400) % 5, "lat": np.arange(400) // 80, "y": np.arange(400) % 5 + 0.5})
DATA = simulated()
GLM = fw.GLM(FORMULA)

ESTIMATORS = {
    "Balanced": lambda: fw.Balanced(fw.GLM(**CLASSES)),
    "BestSubset": lambda: fw.BestSubset(FORMULA),
    "Blend": lambda: fw.Blend([GLM, fw.Tree(FORMULA, cp=0.1)], folds=2),
    "Boosting": lambda: fw.Boosting(FORMULA, rounds=3),
    "Cox": lambda: fw.Cox("y ~ x + g", event="sold"),
    "ElasticNet": lambda: fw.ElasticNet(FORMULA, folds=3),
    "Forest": lambda: fw.Forest(FORMULA, trees=5),
    "GAM": lambda: fw.GAM("y ~ s(x) + (1 | g)"),
    "GLM": lambda: fw.GLM(FORMULA),
    "Hurdle": lambda: fw.Hurdle("I(pmax(floor(y) - 8, 0)) ~ x | g"),
    "ZeroInflated": lambda: fw.ZeroInflated("I(sold * floor(y)) ~ x | g"),
    "Hierarchical": lambda: fw.Hierarchical(most_clusters=3),
    "IV": lambda: fw.IV("y ~ x", endogenous="x", instruments="i"),
    "KMeans": lambda: fw.KMeans(most_clusters=3),
    "Network": lambda: fw.Network(FORMULA, max_steps=20, bags=1, width=4),
    "PCA": lambda: fw.PCA(),
    "PCR": lambda: fw.PCR(FORMULA, folds=3),
    "PLS": lambda: fw.PLS(FORMULA, folds=3),
    "Readable": lambda: fw.Readable("y ~ x", effort="quick"),
    "Sklearn": lambda: fw.Sklearn(Ridge(), formula=FORMULA),
    "Stepwise": lambda: fw.Stepwise(FORMULA),
    "Tree": lambda: fw.Tree(FORMULA, folds=3),
    "Tuned": lambda: fw.Tuned(estimator=GLM, space={"ridge": [0, 1]}, method="grid", folds=2),
}
# Each takes a model of two classes, and a table.
OF_A_MODEL = {
    "actual_expected": fw.actual_expected,
    "check": fw.check,
    "conformal": fw.conformal,
    "contributions": fw.contributions,
    "cutoff": fw.cutoff,
    "dependence": lambda model, data: fw.dependence(model, data, data.columns[0]),
    "double_lift": lambda model, data: fw.double_lift(model, second=model, data=data),
    "gini": fw.gini,
    "importance": fw.importance,
    "interactions": lambda model, data: fw.interactions(model, data, rows=20),
    "lift": fw.lift,
    "marginal_effects": fw.marginal_effects,
    "metrics": fw.metrics,
    "monitor": lambda model, data: fw.monitor(model, data, reference=data),
    "rate_change": lambda model, data: fw.rate_change(model, data.with_columns(paid=9.0), "paid", limit=0.1),
    "simulate": fw.simulate,
    "to_csv": lambda model, data: fw.to_csv(model, data=data),
    "to_onnx": lambda model, data: fw.to_onnx(model).hex(),
    "to_sql": lambda model, data: fw.to_sql(model),
    "weak_segments": lambda model, data: fw.weak_segments(model, data, against=model),
    "whatif": lambda model, data: fw.whatif(model, data, f"more: {data.columns[0]} += 1", against=model, draws=100),
}
OTHER_RESULTS = {
    "association": lambda: fw.association(DATA, "g", "sold"),
    "associations": lambda: fw.associations(DATA),
    "augment": lambda: fw.augment(DATA, DATA["x"]),
    "bias_variance": lambda: fw.bias_variance(GLM, DATA, replicates=10),
    "bootstrap": lambda: fw.bootstrap(GLM, DATA, replicates=50),
    "compare": lambda: fw.compare([GLM, fw.GLM("y ~ x")], DATA, folds=2),
    "cross_validate": lambda: fw.cross_validate(GLM, DATA, folds=2),
    "goodness_of_fit": lambda: fw.goodness_of_fit(DATA, "g"),
    "learning_curve": lambda: fw.learning_curve(GLM, DATA, shares=(0.5, 1), folds=2),
    "permutation_test": lambda: fw.permutation_test(GLM, DATA, permutations=19, folds=2),
    "selection_frequency": lambda: fw.selection_frequency(fw.Stepwise(FORMULA), DATA, 10),
    "split": lambda: fw.split(DATA, "sold"),
    "split_intervals": lambda: fw.split_intervals(fw.Stepwise(FORMULA), DATA),
}
# These give a study, a model, an estimator, a frame or nothing. An exploration's page has tests of its own.
TESTED_APART = {"Study", "explore", "finalize", "load", "read", "resources", "study", "to_xlsx", "tune", "plot"}
TESTED_APART |= {"Draft", "demo_data", "revise", "to_docx"}
PLAIN_VALUES = {"Finding", "FitwellError", "FitwellWarning", "Preparation"}

CHARTS = {
    **dict.fromkeys(["acf", "influence", "observed_predicted", "qq", "residual_histogram"], ("GLM", DATA)),
    **dict.fromkeys(["residuals", "residuals_by", "scale_location"], ("GLM", DATA)),
    **dict.fromkeys(["confusion", "cutoffs", "precision_recall", "reliability", "roc"], ("metrics",)),
    "decision_curve": ("metrics",),
    **dict.fromkeys(["coefficient_paths", "penalty_curve"], ("ElasticNet",)),
    **dict.fromkeys(["random_effects", "smooths"], ("GAM",)),
    **dict.fromkeys(["loadings", "scree"], ("PCA",)),
    **dict.fromkeys(["pruning", "tree"], ("Tree",)),
    "biplot": ("PCA", DATA, np.arange(len(DATA)) % 2),
    "box": (lambda: DATA,),
    "scatter": (lambda: DATA, "x", "y"),
    "scatter_matrix": (lambda: DATA["x", "y"],),
    "coefficients": ("GLM",),
    "comparison": ("compare",),
    "conformal": ("conformal", DATA),
    "criteria": ("Stepwise",),
    "cross_validation": ("cross_validate",),
    "dendrogram": ("Hierarchical",),
    "elbow": ("KMeans",),
    "lorenz": ("gini",),
    "rating_table": (lambda: made("Readable").tables(DATA).tables[0],),
    "zone_map": (lambda: fw.Readable("y ~ .").fit(PLACES).tables(PLACES).table("place"),),
    "size_curve": (lambda: made("Readable").sizes(),),
    "survival": (lambda: fw.metrics(made("Cox"), DATA),),
    "tuning": ("Tuned",),
}

# The names that the manual gave before there was a convention, by the result that has them.
OLDER_NAMES = {
    "BestSubset": {"se"},
    "ElasticNet": {"se", "cv_se"},
    "Forest": {"oob_se"},
    "PCR": {"se", "cv_se"},
    "PLS": {"se", "cv_se"},
    "Readable": {"se"},
    "Stepwise": {"se"},
    "Study": {"cv_se"},
    "Tree": {"cv_se"},
    "conformal": {"low", "high"},
    "importance": {"se"},
    "whatif": {"change_low", "change_high", "outcome_low", "outcome_high"},
}
OLDER_REPEATS = {
    ("compare", "repeats"),
    ("cross_validate", "repeats"),
    ("importance", "shuffles"),
    ("permutation_test", "permutations"),
    ("selection_frequency", "resamples"),
    ("simulate", "draws"),
    ("whatif", "draws"),
}


@cache
def classifier():
    return fw.GLM(**CLASSES).fit(simulated(400))


@cache
def made(name):
    if name in ESTIMATORS:
        return ESTIMATORS[name]().fit(DATA)
    return OF_A_MODEL[name](classifier().model, DATA) if name in OF_A_MODEL else OTHER_RESULTS[name]()


def chart_arguments(name):
    first, *others = CHARTS.get(name, (name,))
    return first() if callable(first) else made(first), *others


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A study of claim counts, and new rows for it."""
    folder = tmp_path_factory.mktemp("public")
    with ZipFile(ROOT / "tests/workflow/format-1.zip") as archive:
        archive.extractall(folder)
    study = fw.Study.open(folder / "study")
    new = pl.read_parquet(folder / "new.parquet")
    return study, new.select("age", pl.exclude("age"))


def test_every_public_name_is_walked():
    assert {*ESTIMATORS, *OF_A_MODEL, *OTHER_RESULTS, *TESTED_APART, *PLAIN_VALUES} == set(fw.__all__)
    functions = {name: getattr(fw, name) for name in fw.__all__ if inspect.isfunction(getattr(fw, name))}
    firsts = {name: next(iter(inspect.signature(function).parameters)) for name, function in functions.items()}
    assert {name for name, first in firsts.items() if first == "model"} <= {*OF_A_MODEL, "to_xlsx"}


def test_every_public_function_can_be_sent_to_another_process():
    named = [getattr(module, name) for module in (fw, fw.plot) for name in module.__all__ if name != "plot"]
    assert pickle.loads(pickle.dumps(named)) == named


def test_the_stub_names_what_the_package_loads():
    stub = ast.parse(Path(fw.__file__).with_suffix(".pyi").read_text())
    imports = {(alias.asname, line.module) for line in stub.body for alias in line.names}
    assert imports == {("plot", "fitwell.api"), *((name, f"fitwell.{home}") for name, home in fw._HOMES.items())}


def test_a_study_shows_its_options_in_its_signature():
    options = {*Options.model_fields, *(field.name for field in fields(ReadOptions))} - {"reading", "seal"}
    assert options <= inspect.signature(fw.study).parameters.keys()
    explored = inspect.signature(fw.explore).parameters.keys() - {"data", "out", "config", "others"}
    assert explored - options == {"clusters", "linkage"}
    documented = re.findall(r"^\w[\w, ]*$", inspect.getdoc(fw.study), re.MULTILINE)
    assert options <= {name for line in documented for name in line.split(", ")}


def test_a_public_name_documents_its_parameters_and_has_an_example():
    public = {name: getattr(fw, name) for name in fw.__all__ if name != "plot"}
    public |= {f"plot.{name}": getattr(fw.plot, name) for name in fw.plot.__all__}
    for name, value in public.items():
        text = inspect.getdoc(value)
        assert "Examples\n--------" in text, name
        if inspect.isfunction(value):
            assert all(re.search(rf"\b{one}\b", text) for one in inspect.signature(value).parameters), name


@pytest.mark.parametrize("name", OF_A_MODEL)
def test_whatever_takes_a_model_takes_its_file(name, tmp_path):
    classifier().save(path := tmp_path / "model.json")
    assert str(OF_A_MODEL[name](path, DATA)) == str(made(name))


@pytest.mark.parametrize("name", sorted(OF_A_MODEL.keys() - {"cutoff"}))
def test_whatever_takes_a_model_takes_a_study(name, stored):
    study, new = stored
    assert str(OF_A_MODEL[name](study, new)) == str(OF_A_MODEL[name](str(study.path), new))


def test_charts_exports_and_loading_take_a_study(stored, tmp_path):
    study, new = stored
    assert fw.plot.residuals(study, new).axes
    assert fw.plot.coefficients(study.path).axes
    fw.to_xlsx(study, tmp_path / "tables.xlsx")
    assert fw.load(study, "best").name == "best"


def test_a_frozen_model_is_checked_on_rows_without_its_time_and_group():
    model = fw.GLM("y ~ x", time="z", group="g").fit(DATA).model
    assert "table's order" in fw.check(model, DATA["x", "y"])["autocorrelation"].message
    assert "`z`" in fw.check(model, DATA)["autocorrelation"].message


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_has_a_summary_and_saves_a_model_with_one(name, tmp_path):
    fitted = made(name)
    assert repr(fitted.summary()) == str(fitted.summary())
    if not isinstance(fitted, Estimator) or name == "Sklearn":
        return
    fitted.save(tmp_path / "first.json")
    model = fw.load(tmp_path / "first.json")
    model.save(tmp_path / "second.json")
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()
    assert f"`{model.task.target}`" in model.summary()
    assert hasattr(fitted, "coefficients") == (name not in ("Blend", "Boosting", "Forest", "Network", "Tree"))
    if not hasattr(fitted, "coefficients"):
        with pytest.raises(fw.FitwellError, match="no coefficients"):
            model.coefficients()
        return
    own = fitted.coefficients().filter(pl.col("estimate") != 0)
    saved = model.coefficients().filter(pl.col("term").is_in(own["term"].implode()))
    if name == "GAM":  # whose tests take Satterthwaite's degrees of freedom
        assert not saved["p_value"].count()
        saved = saved["term", "estimate", "std_error"]
    assert_frame_equal(saved, own[saved.columns])


def test_a_saved_model_keeps_the_caveat_about_selected_terms(tmp_path):
    made("Stepwise").save(tmp_path / "model.json")
    with pytest.warns(fw.FitwellWarning, match="selected on these same rows"):
        fw.load(tmp_path / "model.json").coefficients()


def test_a_model_of_a_study_saves_as_a_file_of_its_own(stored, tmp_path):
    study, new = stored
    study.load().save(tmp_path / "model.json")
    np.testing.assert_array_equal(fw.load(tmp_path / "model.json").predict(new), study.predict(new))
    assert str(study.path) not in (tmp_path / "model.json").read_text()


def assert_shows_well(result):
    assert len(repr(result)) < MAX_REPR
    assert "array(" not in repr(result)
    assert MARKUP not in result._repr_html_()


@pytest.mark.parametrize("name", [*ESTIMATORS, *OF_A_MODEL, *OTHER_RESULTS])
def test_every_result_has_a_short_repr_and_a_notebook_view(name):
    result = made(name)
    if isinstance(result, str | pl.DataFrame):
        return
    assert_shows_well(result)
    assert isinstance(result, SklearnConventions) or type(result)._repr_html_ is Result._repr_html_
    if isinstance(result, Estimator):
        assert_shows_well(result.model)


def test_a_study_its_record_and_its_models_show_well(stored):
    study, _ = stored
    for result in (study, study.record, study.load(), study.load("best")):
        assert len(repr(result)) < MAX_REPR
        assert result._repr_html_()


@pytest.mark.parametrize("name", fw.plot.__all__)
def test_every_chart_draws_on_given_axes_and_leaves_the_rest_of_the_figure(name):
    chart = getattr(fw.plot, name)
    figure = Figure()
    other, given = figure.subplots(1, 2)
    assert "ax" in inspect.signature(chart).parameters
    assert chart(*chart_arguments(name), ax=given) is figure
    assert any(axes.has_data() or axes.texts for axes in figure.axes)
    assert not any([other.has_data(), other.get_legend(), figure.legends, figure.texts])


def test_a_chart_on_given_axes_takes_no_dollar_sign_for_mathematics():
    model = fw.GLM("`$y_$` ~ x").fit(DATA.rename({"y": "$y_$"}))
    fw.plot.residuals(model, DATA.rename({"y": "$y_$"}), ax=Figure().add_subplot()).draw_without_rendering()


@pytest.mark.parametrize("name", fw.plot.__all__)
def test_every_chart_refuses_a_wrong_argument(name):
    chart = getattr(fw.plot, name)
    first, *others = chart_arguments(name)
    parameters = list(inspect.signature(chart).parameters.values())[1 + len(others) :]
    wrong = [{"colour": "red"}, *({parameter.name: object()} for parameter in parameters)]
    wrong += [{parameter.name: -1000} for parameter in parameters if parameter.annotation in (int, int | None)]
    for options in wrong:
        with pytest.raises(fw.FitwellError):
            chart(first, *others, **options)
    for arguments in [(), (None, *others), ([1], *others)]:
        with pytest.raises(fw.FitwellError):
            chart(*arguments)
    if isinstance(first, SklearnConventions):
        with pytest.raises(fw.FitwellError, match="not been fitted"):
            chart(ESTIMATORS[type(first).__name__](), *others)


@pytest.mark.parametrize("name", [*ESTIMATORS, "Draft", "Model", "Preparation", "Study"])
def test_every_method_in_view_is_in_the_manual(name):
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    kind = type(classifier().model) if name == "Model" else getattr(fw, name)
    hidden = getattr(kind, "_internal", ())
    options = {field.name for field in fields(kind)} if is_dataclass(kind) else set()
    own = {member for base in kind.__mro__ if base.__module__.startswith("fitwell") for member in vars(base)}
    shown = {
        member
        for member in own - options - set(hidden)
        if not re.match(r"_|\w+_$|set_\w+_request|get_feature_names_out", member)
    }
    assert {member for member in shown if not re.search(rf"[`.]{member}\b", manual)} == set()


def names_in(result):
    """The columns and keys of whatever its methods give without an argument, or with a table."""
    for member in (getattr(result, name, None) for name in dir(result) if not name.startswith("_")):
        if not inspect.ismethod(member) or re.match("fit|set_|save|finalize", member.__name__):
            continue
        needed = [p.name for p in inspect.signature(member).parameters.values() if p.default is p.empty]
        try:
            value = member() if not needed else member(DATA) if needed == ["data"] else None
        except fw.FitwellError:
            continue
        yield from value.columns if isinstance(value, pl.DataFrame) else value if isinstance(value, dict) else ()


@pytest.mark.parametrize("name", [*ESTIMATORS, *OF_A_MODEL, *OTHER_RESULTS, "Study"])
def test_bounds_and_errors_follow_the_convention(name, stored):
    result = stored[0] if name == "Study" else made(name)
    names = set() if isinstance(result, str | pl.DataFrame) else set(names_in(result))
    odd = {column for column in names if re.search(r"(^|_)(low|high|lo|hi|se|stderr|ci)$", column)}
    assert odd - {"conf_low", "conf_high"} <= OLDER_NAMES.get(name, set())


def test_repeats_are_called_replicates():
    synonyms = r"(n_)?(repeats|resamples|draws|shuffles|permutations|simulations|samples|iterations|reps|times)"
    callables = [name for name in fw.__all__ if name not in PLAIN_VALUES and callable(getattr(fw, name))]
    parameters = {(name, option) for name in callables for option in inspect.signature(getattr(fw, name)).parameters}
    assert {pair for pair in parameters if re.fullmatch(synonyms, pair[1])} == OLDER_REPEATS
