import numpy as np
import polars as pl
import pytest

import fitwell as fw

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
    assert "floor area" in page.inner_text("#drivers")
    assert "--keep copy" in page.inner_text("#decisions")
    assert page.locator("#decisions li").count() <= 3


@pytest.mark.parametrize("width", [390, 1366])
def test_nothing_overflows_or_leaves_the_page_and_text_stays_text(opened, study, width):
    page, requests = opened(width)
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert requests == [(study.path / "report.html").as_uri()]
    assert page.locator("script, b").count() == 0
    assert f"Purpose: {SCRIPT}" in page.inner_text("main")


def test_every_chart_has_a_sentence_and_every_link_a_target(opened):
    page, _ = opened(1366)
    assert all(page.locator("figure figcaption").all_inner_texts())
    assert page.locator("figure").count() == page.locator("figcaption").count() > 15
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_a_notebook_shows_the_first_screen(study):
    assert study._repr_html_().startswith("<iframe sandbox")
    assert "Usable" in study._repr_html_()
