"""The page, in a real browser."""

import re
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from serving import TOKEN, profiled, serving

import fitwell as fw


@contextmanager
def opened(browser, fitted, token=None):
    """The page, which must ask nothing of other hosts, break no policy and raise no error."""
    faults, asked = [], []
    with serving(fitted, token) as client, browser.new_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "status of 4" in message.text or faults.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        assert "default-src 'none'" in page.goto(client.url).headers["content-security-policy"]
        yield page
    assert not faults
    assert all(url.startswith(client.url) and TOKEN not in url for url in asked)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_a_case_is_predicted_explained_and_corrected(browser):
    fitted = profiled("prepared")
    wanted = fitted.predict(pl.DataFrame({"x": [2.5], "region": "007", "whole": [None], "years": 0.5}))[0]
    with opened(browser, fitted) as page:
        page.get_by_label("x", exact=True).fill("2,5")
        page.get_by_label("region", exact=True).select_option(label="007")
        page.get_by_label("years").fill("-1")
        press(page, "Predict")
        expect(page.locator(".fault:not(:empty)")).to_contain_text(["must be a number", "is negative", "Correct"])
        page.get_by_label("x", exact=True).fill("2.5")
        page.get_by_label("years").fill("0.5")
        press(page, "Predict")
        assert float(page.inner_text("#prediction")) == pytest.approx(wanted, rel=1e-3)
        expect(page.get_by_label("whole")).to_have_accessible_description(re.compile("is missing. It was scored as "))
        *steps, total = (float(t.strip("× ")) for t in page.locator("#explanation td:nth-child(2)").all_inner_texts())
        assert [np.prod(steps), total] == pytest.approx([wanted] * 2, rel=3e-3)
        page.get_by_label("region", exact=True).select_option(label="Another value…")
        expect(page.locator("#prediction")).to_have_count(0)  # no answer stays beside another case
        page.get_by_label("Another value of region").fill("mars")
        press(page, "Predict")
        expect(page.locator(".doubt", has_text="has a level that training did not. It was scored ")).to_have_count(1)
        page.get_by_label("years").fill("365")
        page.reload()
        expect(page.get_by_label("years")).to_have_accessible_description(re.compile("in the right unit"))
        press(page, "Fill in an example")
        expect(page.get_by_label("whole")).not_to_have_value("")
        expect(page.get_by_label("x", exact=True)).to_have_value("2.5")
        expect(page.get_by_label("Another value of region")).to_have_value("mars")


def test_users_text_stays_text_and_a_token_opens_the_page(browser):
    name, classes = "<img src=x onerror=alert(1)>", ["<i>a</i>", "</script><i>b", "__proto__"]
    rng = np.random.default_rng(0)
    data = {name: rng.choice(["<i>p</i>", '"><i>q'], 200), "__proto__": rng.random(200), "y": rng.choice(classes, 200)}
    fitted = fw.GLM("y ~ .", family="multinomial").fit(pl.DataFrame(data)).model
    odds = np.sort(fitted.predict(pl.DataFrame({name: ['"><i>q'], "__proto__": 1.0}))[0])
    with opened(browser, fitted, TOKEN) as page:
        page.get_by_label("Token").fill("wrong é€")
        press(page, "Open")
        expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Open")
        press(page, "Fill in an example")
        assert page.inner_text("#prediction") in classes
        expect(page.locator("#result")).to_contain_text(name)
        assert float(page.inner_text(".total td")) == pytest.approx(odds[2] / odds[1], rel=1e-3)
        assert page.locator("img, i").count() == 0


def test_a_cut_off_names_the_class_where_a_phone_shows_it(browser):
    with opened(browser, profiled("cutoff")) as page:
        page.set_viewport_size({"width": 360, "height": 400})
        press(page, "Fill in an example")
        expect(page.locator("#prediction")).to_be_in_viewport()
        expect(page.locator("#result")).to_contain_text("event is it's. At the cut-off of 55%, the predicted class is")
