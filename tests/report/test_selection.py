import polars as pl
import pytest
from selection_tables import noise

import fitwell as fw
from fitwell.assess.resampling.selection import SelectionFrequency
from fitwell.report.page import Section, page
from fitwell.report.sections.selection import frequency_parts, steps_parts

DATA = noise(100, 4).with_columns(y=pl.col("y") + 2 * pl.col("x3")).rename({"x3": "$<b>$"})


@pytest.mark.parametrize(
    ("estimator", "title"),
    [(fw.BestSubset("y ~ ."), "Mallows' Cp"), (fw.PLS("y ~ .", folds=3), "Cross-validated loss")],
)
def test_criteria_mark_the_chosen_size(estimator, title):
    axes = fw.plot.criteria(estimator.fit(DATA)).axes[0]
    assert axes.get_title("left") == title
    assert list(axes.lines[-1].get_xdata()) == [getattr(estimator, "components_", 1)]


def test_the_section_tells_the_steps_and_the_unsteady_terms_as_text():
    model = fw.Stepwise("y ~ .", criterion="bic").fit(DATA)
    frequency = SelectionFrequency(("a", "b", "c"), (("a", "b"), ("a", "c"), ("a", "c")), ("a", "b"))
    steps, folds = steps_parts(model), frequency_parts(frequency)
    assert "adding `$<b>$`" in steps[1].caption
    assert "choice of `b` depends" in folds[0].caption
    assert "also selected `c`" in folds[0].caption
    html = page("", "", [Section("Selection", steps + folds)])
    assert "$<b>" not in html
    assert "too small" in html


def test_an_empty_selection_is_said_in_words():
    model = fw.Stepwise("y ~ 1").fit(DATA)
    assert "kept no term" in steps_parts(model)[0].text
    assert "No term" in frequency_parts(SelectionFrequency.of(model, [model, model]))[0].text
