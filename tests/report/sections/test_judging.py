import re
from datetime import date

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.assess.explain.summary import explanations_of
from fitwell.assess.inputs import outcomes_and_means
from fitwell.report.canvas import svg
from fitwell.report.labels import Terms
from fitwell.report.page import Chart, Section, page
from fitwell.report.sections import classification, explanations, pricing


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, zone = rng.normal(size=2000), rng.choice(["$a_$", "<b>", "_c"], 2000)
    eta = x + x * (zone == "<b>")
    kind = np.array(["$x_$", "<y>", "_z"])[np.argmax(np.c_[eta, -eta, 0 * x] + rng.gumbel(size=(2000, 3)), axis=1)]
    columns = {"x": x, "zone": zone, "kind": kind, "claims": rng.poisson(np.exp(eta / 2))}
    return pl.DataFrame(columns).with_columns(day=pl.lit(date(2024, 1, 1)) + pl.duration(days=pl.int_range(2000)))


def shown(parts):
    text = page("Title", "", [Section("Section", parts)])
    assert "<b>" not in text
    assert "<y>" not in text
    assert max(len(chunk.partition("</svg>")[0]) for chunk in text.split("<svg")[1:]) < 45_000
    return " ".join(part.caption if isinstance(part, Chart) else getattr(part, "text", "") for part in parts)


def test_a_classifier_is_reported(data):
    model = fw.GLM("kind ~ x", family="binomial", positive="<y>").fit(data)
    cutoff = fw.cutoff(model, data, "recall=0.9")
    result = fw.metrics(cutoff.attach(model), data)
    text = shown(classification.classification(result.classification, cutoff))
    assert "for a recall of at least 0.9" in text
    assert "Actual against predicted" in svg(fw.plot.reliability(result))
    assert f"finds {result['sensitivity']:.1%} of `<y>`" in text


def test_more_classes_are_reported(data):
    model = fw.GLM("kind ~ x * zone", family="multinomial").fit(data)
    parts = classification.classification(fw.metrics(model, data).classification)
    assert "`_z` least well" in shown(parts + explanations.dependence(fw.dependence(model, data, "x")))


def test_prices_are_reported(data):
    full, plain = (fw.GLM(formula, family="poisson").fit(data) for formula in ("claims ~ x * zone", "claims ~ zone"))
    parts = pricing.lorenz(fw.gini(full, data)) + pricing.lift(fw.lift(full, data))
    parts += pricing.double_lift(fw.double_lift(full, plain, data), ("full", "plain"))
    parts += pricing.actual_expected(fw.actual_expected(plain, data, ["zone", "x", "day"]), ["zone"])
    text = shown(parts + explanations.segments(fw.weak_segments(plain, data, against=full), ("plain", "full")))
    assert "`full` has the lower loss" in text
    assert "of `x`." in text
    assert "Segments where `plain` has a higher loss than `full`" in text


def test_explanations_are_reported(data):
    model = fw.GLM("claims ~ x * zone + day", family="poisson").fit(data)
    frame = outcomes_and_means(model, data)[0].frame
    text = shown(explanations.explanations(explanations_of(model.model, frame, [(model.model, frame)])))
    assert "leans most on `x`" in text
    assert "`x` and `zone` interact most" in text
    assert f"Prediction {model.predict(data)[3]:.2f}" in svg(fw.plot.contributions(fw.contributions(model, data), 3))
    assert "of rows are covered" in svg(fw.plot.conformal(fw.conformal(model, data), data))


def test_only_columns_that_matter_get_charts_and_rows_are_not_called_exposure(data):
    model = fw.GLM("claims ~ x * zone + day", family="poisson").fit(data)
    frame, terms = outcomes_and_means(model, data)[0].frame, Terms.of(model.model.task)
    parts = explanations.explanations(explanations_of(model.model, frame, [(model.model, frame)]))
    parts += pricing.actual_expected(fw.actual_expected(model, data, ["x", "day"]), ["x"], terms=terms)
    parts += pricing.lift(fw.lift(model, data), terms) + pricing.lorenz(fw.gini(model, data), terms)
    captions = " ".join(part.caption for part in parts if isinstance(part, Chart))
    assert "With `x` set alike" in captions
    assert "gap by `x`" in captions
    assert "`day`" not in captions
    assert not re.search(r"(?i)exposure|\brates?\b", page("", "", [Section("", parts)]))
