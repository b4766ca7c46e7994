"""An engine of a few lines, which knows only the files, rates rows as the model does."""

import csv
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from export_models import CLASSES, READABLE, hard_rows, mapped, model, training, with_blanks
from scipy.special import expit, softmax

import fitwell as fw
from fitwell.cli import app
from fitwell.design.nodes import Column
from fitwell.fitted.dimensions import number_dimension
from fitwell.fitted.plan import Plan, PlannedTable
from fitwell.fitted.tariff import Tariff

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

FIGURES = ["relativity", "odds_ratio", "effect", *(f"effect_{name}" for name in CLASSES)]


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [{name: text.removeprefix("'") for name, text in line.items()} for line in csv.DictReader(file)]


def matches(line, row, alone):
    special = f"{alone}: {line['special']}" if alone else line["special"]
    for name, value in row.items():
        start, below, level = (line.get(name + ending) for ending in ("_from", "_below", ""))
        if state := next((state for state in ("missing", "unseen") if f"{name}: {state}" in special), None):
            if (value is None) != (state == "missing"):  # a listed level has met its own line by now
                return False
        elif value is None:
            if start or below or level or name == alone:
                return False
        elif level:
            if level.lstrip("0") != value.strip().lstrip("0"):
                return False
        else:
            kind = str if isinstance(value, str) else float
            if (start and value < kind(start)) or (below and value >= kind(below)):
                return False
    return True


def rated(folder, rows):
    """Each row's linear predictors."""
    rows = rows.with_columns(pl.selectors.float().fill_nan(None))
    if "day" in rows.columns:
        parts = {f"{part}(day)": getattr(pl.col("day").dt, part)() for part in ("weekday", "month", "day")}
        rows = rows.with_columns(pl.col("day").cast(pl.String), **parts)
    eta = np.tile([float(line["linear_predictor"]) for line in read(folder / "base.csv")], (len(rows), 1))
    for path in folder.glob("tables/*.csv"):
        lines = read(path)
        names = [name for name in rows.columns if name in lines[0] or f"{name}_from" in lines[0]]
        for place, row in enumerate(rows.iter_rows(named=True)):
            own = {name: row[name] for name in names}
            line = next((line for line in lines if matches(line, own, names[0] if len(names) == 1 else None)), None)
            figures = [np.nan if line is None else float(line[name]) for name in FIGURES if name in lines[0]]
            eta[place] += np.log(figures) if {"relativity", "odds_ratio"} & lines[0].keys() else figures
    return eta


def eta_of(fitted, rows):
    return fitted.predictor.eta(fitted.rows(rows).first()).reshape(len(rows), -1)


def assert_within_the_stated_error(fitted, rows, folder, **options):
    tables = fw.to_csv(fitted, folder, **options)
    error = tables.base["largest_error"][0]
    error = np.log1p(error) if tables.base["link"][0] in ("log", "logit") else error
    np.testing.assert_allclose(rated(folder, rows), eta_of(fitted, rows), rtol=0, atol=error + 1e-9)
    return tables


@pytest.mark.parametrize("name", READABLE)
def test_the_files_rate_hard_rows_and_their_own_quotes(name, tmp_path):
    fitted = model(name)
    quotes = assert_within_the_stated_error(fitted, hard_rows(), tmp_path, tolerance=0.03).quotes.head(30)
    eta = rated(tmp_path, quotes)
    if name == "tariff of classes":
        np.testing.assert_allclose(softmax(eta, axis=1), quotes.select(pl.selectors.starts_with("probability")))
        return
    inverse = {"tariff of odds": expit, "tariff of a logarithm": lambda eta: np.exp(eta) * fitted.smearing}
    offset = quotes.get_column("shift", default=0) + np.log(quotes.get_column("years", default=1))
    np.testing.assert_allclose(inverse.get(name, np.exp)(eta[:, 0] + np.asarray(offset)), quotes["prediction"])
    np.testing.assert_allclose(quotes["model_prediction"], fitted.predict_mean(quotes))


def test_whole_numbers_days_zones_and_codes_are_exact(tmp_path):
    fitted, rows = mapped()
    assert {"place", "day", "weekday(day)", "make", "age", "large losses"} < {
        t.name for t in fitted.predictor.plan.tables
    }
    tables = assert_within_the_stated_error(fitted, rows.head(20), tmp_path)
    assert tables.base["largest_error"].item() == 0
    np.testing.assert_allclose(tables.quotes["prediction"], tables.quotes["model_prediction"], rtol=1e-12)
    assert tables.quotes["postcode"].null_count() > 0 < (tables.quotes["postcode"] == "(unseen)").sum()


@pytest.mark.parametrize("seed", range(12))
def test_the_stated_error_is_kept_and_is_met(seed):
    """Curves that turn, lie level and jump, at their ends too."""
    rng = np.random.default_rng(seed)
    is_whole = seed % 2
    points = np.sort(rng.choice([-40, -3, 0, 1, 2, 27, 500], 6)) * (1 if is_whole else 0.37)
    points = np.array([x for place, x in enumerate(points) if place < 2 or x != points[place - 2]], float)
    curve = number_dimension("x", Column("x"), points, True, 0.5, False, points if is_whole else None)
    effects = rng.choice([0, 0.3, 0.3, -0.5], (len(points), 1))
    tariff = Tariff(Plan((PlannedTable((curve,), np.zeros((0, 0)), (0,), (0,)),)), np.zeros(1), (effects,), (effects,))
    fitted = replace(model("counts"), predictor=tariff)
    tables = fw.to_csv(fitted, tolerance=0.01)
    lines = tables.tables["x"].filter(pl.col("special").is_null())
    starts = lines["x_from"].to_numpy()[1:].astype(float)
    x = np.arange(-50.0, 600) if is_whole else np.r_[starts, np.nextafter(starts, -np.inf), points, -1e3, 1e3]
    found = np.log(lines["relativity"].to_numpy())[np.searchsorted(starts, x, "right")]
    worst = np.expm1(np.abs(found - tariff.eta(pl.DataFrame({"x": x}))).max())
    assert worst == pytest.approx(tables.index["largest_error"].item(), abs=1e-9)
    assert worst <= 0.01 + 1e-12


@pytest.mark.parametrize(
    "estimator",
    [
        fw.GLM("count ~ bands(x, [1, 3]) * region + hinge(whole, [3])", family="poisson", preparation=fw.Preparation()),
        fw.GLM("size ~ bs(x, df=5) + poly(whole, 3)", family="gamma", link="inverse"),
        fw.GLM("kind ~ x + region", family="multinomial"),
    ],
)
def test_any_linear_model_within_its_range(estimator, tmp_path):
    fitted = estimator.fit(with_blanks()).model
    with pytest.raises(fw.FitwellError, match="training rows"):
        fw.to_csv(fitted)
    assert_within_the_stated_error(fitted, with_blanks().head(40), tmp_path, data=with_blanks())


def test_no_cell_is_a_formula(tmp_path):
    fitted = fw.Readable("size ~ .", force=["=x", "con"]).fit(training().select("size", con="region", **{"=x": "x"}))
    with pytest.warns(fw.FitwellWarning, match="apostrophe"):
        fw.to_csv(fitted, tmp_path)
    assert {path.name for path in tmp_path.glob("tables/*")} >= {"x.csv", "con_table.csv"}
    for path in tmp_path.rglob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            assert not [cell for line in csv.reader(file) for cell in line if cell.startswith("=")]


def test_a_new_export_replaces_an_old_one_and_nothing_else(tmp_path, capsys):
    model("tariff").save(saved := tmp_path / "model.json")
    fw.to_csv(mapped()[0], folder := tmp_path / "rates", tolerance=0.1)
    (folder / "notes.txt").write_text("mine")
    app(["export", str(saved), "--to", "csv", "-o", str(folder)], standalone_mode=False)
    assert "off the model's by at most" in capsys.readouterr().out
    assert {f"tables/{path.name}" for path in folder.glob("tables/*")} == {
        line["file"] for line in read(folder / "index.csv")
    }
    assert (folder / "notes.txt").exists()
    (folder / "tables" / "mine.csv").write_text("mine")
    (tmp_path / "README.txt").write_text("mine")
    for taken in (folder, tmp_path):
        with pytest.raises(fw.FitwellError, match="no part of an earlier export"):
            fw.to_csv(model("tariff"), taken)
    with pytest.raises(fw.FitwellError, match="cannot be written"):
        fw.to_csv(model("tariff"), saved)


def test_what_has_no_tables_is_refused():
    for name, options, message in [
        ("tree", {}, "Only a linear model"),
        ("curves", {"data": training()}, "smooth curve that interacts"),
        ("tariff", {"tolerance": 5}, "is a share"),
    ]:
        with pytest.raises(fw.FitwellError, match=message):
            fw.to_csv(model(name), **options)
