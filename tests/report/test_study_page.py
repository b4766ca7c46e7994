import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.finding import Finding, Option
from fitwell.core.metrics import Estimate
from fitwell.report import sentences
from fitwell.report.study import refreshed
from fitwell.report.study_text import study_text

SCRIPT, LONG = "<script>document.title='run'</script>", "a_name_that_goes_on_" * 6
FIRST_SCREEN = ["verdict", "modelled", "score", "challenger", "calibration", "drivers", "decisions"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng, rows = np.random.default_rng(0), 1500
    x, kind = rng.gamma(3, 10, (3, rows)), rng.choice([SCRIPT, "$x_$ 东京", "<!--/lead-->"], rows)
    y = x[0] + 0.02 * x[1] * x[2] + 15 * (kind == SCRIPT) + rng.normal(0, 8, rows)
    data = pl.DataFrame({LONG: x[0], "面积": x[1], "Größe <b>": x[2], "kind": kind, "copy": y * 2, "y": y})
    about = {"purpose": SCRIPT, "minimum_skill": 0.3, "origin": "Simulated."}
    columns = {"面积": {"label": "floor area", "unit": "m²", "known": "at the quote"}}
    out = tmp_path_factory.mktemp("report") / "study"
    return fw.study(data, "y", out=out, effort="quick", final=True, about=about, columns=columns)


@pytest.fixture
def opened(browser, study):
    def open_at(width):
        page, requests = browser.new_page(viewport={"width": width, "height": 768}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((study.path / "report.html").as_uri())
        return page, requests

    return open_at


def test_the_first_screen_holds_its_items(opened):
    page, _ = opened(1366)
    for name in FIRST_SCREEN:
        box = page.locator(f"#{name}").bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] <= 768, name
    assert "sealed test rows" in page.inner_text("#score")
    assert "above the 30.0% that is needed" in page.inner_text("#verdict")
    assert re.search(r"floor area is [\w .]+ m² rather than", page.inner_text("#drivers"))
    assert "--keep copy" in page.inner_text("#decisions")
    assert page.locator("#decisions li").count() <= 3


@pytest.mark.parametrize("width", [390, 1366])
def test_nothing_overflows_or_leaves_the_page_and_text_stays_text(opened, study, width):
    page, requests = opened(width)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert requests == [(study.path / "report.html").as_uri()]
    assert "--family" in page.locator("kbd").all_inner_texts()
    assert page.evaluate("[...document.querySelectorAll('kbd span')].every(flag => flag.getClientRects().length == 1)")
    assert page.locator("script, b").count() == 0
    assert f"Purpose: {SCRIPT}" in page.inner_text("main")


def test_every_chart_has_a_sentence_and_every_link_a_target(opened):
    page, _ = opened(1366)
    assert all(page.locator("figure figcaption").all_inner_texts())
    assert page.locator("figure").count() == page.locator("figcaption").count() > 10
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_charts_have_names_and_print_legibly_and_the_contents_stay_in_view(opened):
    page, _ = opened(1366)
    names = page.locator("svg[role=img]").evaluate_all("charts => charts.map(chart => chart.ariaLabel)")
    assert len(names) == page.locator("figure").count()
    assert "Chart" not in names
    page.locator("nav a").nth(5).click()
    assert page.locator("nav").bounding_box()["y"] == 0
    assert page.locator("section:target h2").bounding_box()["y"] >= page.locator("nav").bounding_box()["height"]
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins
    scales = page.locator("svg").evaluate_all("charts => charts.map(chart => chart.getScreenCTM().a)")
    assert 9.5 * 0.75 * min(scales) > 7  # the points in which their usual text prints


def test_a_notebook_shows_the_first_screen(study):
    assert study._repr_html_().startswith("<iframe sandbox")
    assert "Usable" in study._repr_html_()


def test_the_first_screen_holds_the_longest_items(browser, study):
    said = f"`{LONG}` goes with `{LONG}` far more closely than is usual for a column known in advance. " * 2
    advice = f"It may be filled in after the outcome. If it is known before, give `--keep {LONG}`."
    findings = tuple(Finding(code, "warning", said, advice, (LONG,), options=(Option("keep", LONG),)) for code in "abc")
    driver = f"Where `{LONG}` is 19,000 rather than 25,000, mean `{LONG}` is 45% lower, if `{LONG}` is {LONG[:60]}."
    record = replace(study.record, reason=said * 3, findings=findings, drivers=(driver,) * 4)
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    report = refreshed((study.path / "report.html").read_text(encoding="utf-8"), record)
    page.set_content(report.partition("<main>")[0])
    assert page.locator("#decisions li").count() == 3
    assert page.locator("#drivers li").count() == 4
    assert page.evaluate("document.querySelector('.lead').getBoundingClientRect().bottom") <= 768


def test_rating_tables_print_and_labels_reach_charts_and_tables(opened):
    page, _ = opened(1366)
    page.emulate_media(media="print")
    tables = page.locator(page.locator("#drivers a").get_attribute("href"))
    assert "rating tables" in tables.locator("h2").inner_text()
    assert tables.locator("table:visible").count() >= tables.locator(".pair").count() > 2
    assert tables.locator("table:visible").count() == tables.locator("table").count()
    page.set_viewport_size({"width": 688, "height": 1000})  # A4, within its margins
    assert tables.evaluate("part => part.scrollWidth") <= 688
    assert "floor area (m²)" in tables.locator("th").all_inner_texts()
    assert "floor area (m²)" in tables.locator("svg text").all_text_contents()
    assert not any("面积" in text for text in page.locator("svg text, figcaption").all_text_contents())


def test_the_terminal_keeps_a_flag_on_one_line(study):
    for width in range(90, 110):
        finding = Finding("x", "warning", "a" * width, "Give `--keep a b`.")
        assert "`--keep a b`" in study_text(replace(study.record, findings=(finding,)), study.path)


def asking(code, severity, message, option):
    return Finding(code, severity, message, f"Give {option}.", (option.value,), options=(option,))


def test_like_findings_are_one_decision(study):
    alike = tuple(asking("leak", "warning", f"Set aside `{c}`.", Option("keep", c)) for c in "abc")
    first = sentences.decisions(replace(study.record, findings=alike))[0]
    assert str(first) == "Set aside `a`. Give `--keep a`. Likewise for `b` and `c`."
    assert first.options == tuple(Option("keep", c) for c in "abc")


def test_dashes_in_a_remedy_make_no_decision(study):
    dashed = Finding("x", "warning", "Look.", "Correct `low--high`.", ("low--high",))
    assert dashed not in sentences.decisions(replace(study.record, findings=(dashed,)))


def test_an_unusable_model_is_not_sent_to_the_test(study):
    record = replace(study.record, verdict="unusable", test=replace(study.record.test, looks=()))
    assert "fitwell finalize" not in study_text(record, study.path)


def behind(record, parameters):
    """With a readable model that is clearly worse than the best."""
    scores = replace(record.model("readable").cv, skill=Estimate(0.1, 0.01), gap=Estimate(1, 0.1))
    models = [replace(m, cv=scores, parameters=parameters) if m.name == "readable" else m for m in record.models]
    return replace(record, models=tuple(models))


def test_the_question_of_leaks_waits_behind_real_decisions(study):
    leak = asking("possible-leak", "info", "Is `a` known? A quick model has 9%.", Option("keep", "a"))
    real = tuple(asking(code, "warning", "Look.", Option("drop", "b")) for code in "xy")
    record = replace(behind(study.record, parameters=9), findings=(leak, *real))
    assert [decision.code for decision in sentences.decisions(record)] == ["x", "y", "goal"]
    last = sentences.decisions(replace(record, findings=(leak,)))[-1]
    assert last == leak
    assert sentences.decisions(replace(record, verdict="unusable"))[-1].code == "unusable"


def test_a_readable_model_without_tables_is_not_offered(study):
    assert sentences.decisions(replace(behind(study.record, parameters=1), chosen="best", findings=())) == []
