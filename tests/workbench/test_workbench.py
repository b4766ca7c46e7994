"""The workbench, in a real browser. The tests are one sitting, and share its study, its server and its page."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from serving import serving

import fitwell as fw
from fitwell.api.review import Reviewed
from fitwell.core.finding import Finding, Option
from fitwell.deploy.service.server import address, listen, server
from fitwell.workbench.app import Access, application
from fitwell.workbench.history import History
from fitwell.workbench.overview import answered
from fitwell.workbench.session import Session
from fitwell.workflow.revision.edits import Edit, read_edits

TAG = "<i>d</i>"
PATIENCE = 120_000  # milliseconds, for a study on a busy machine


def policies(rows=2000):
    rng = np.random.default_rng(0)
    size = rng.integers(20, 80, rows)
    zone = rng.integers(0, 4, rows)
    years = rng.uniform(0.5, 1, rows).round(2)
    claims = rng.poisson(years * np.where(size < 40, 2, 1) * np.take([0.5, 1, 2, 3], zone))
    columns = {"size": size, "zone": np.take(["a", "b", "c", TAG], zone), "noise": rng.integers(0, 9, rows)}
    return pl.DataFrame(columns | {"years": years, "claims": claims})


@contextmanager
def running(folder, data):
    session = Session(Reviewed(folder, str(data)))
    access = Access()
    with listen("127.0.0.1", 0) as listener:
        own = server(application(session, access))
        thread = threading.Thread(target=own.run, args=([listener],))
        thread.start()
        try:
            yield SimpleNamespace(url=f"{address(listener)}/{access.token}/", session=session, access=access)
        finally:
            own.should_exit = True
            thread.join()


def ask(url, body=None, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=60)
    path = url.partition(parts.netloc)[2]
    connection.request(
        "POST" if body else "GET", path, body and json.dumps(body), {"content-type": "application/json"} | headers
    )
    response = connection.getresponse()
    content = response.read()
    connection.close()
    return response.status, json.loads(content) if "json" in response.getheader("content-type", "") else content


@pytest.fixture(scope="module")
def sitting(browser, tmp_path_factory):
    """A study that was made from the page, which must ask nothing of other hosts and raise no error."""
    place = tmp_path_factory.mktemp("workbench")
    data = place / "policies.csv"
    policies().write_csv(data)
    faults = []
    with running(place / "study", data) as bench, browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Failed to load" in message.text or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.goto(bench.url)
        page.get_by_label("Role of claims").select_option("target")
        page.get_by_label("Role of years").select_option("exposure")
        page.get_by_label("Effort").select_option("quick")
        page.get_by_role("button", name="Run the study").click()
        page.wait_for_selector(".verdict.usable", timeout=PATIENCE)
        yield SimpleNamespace(**vars(bench), page=page, data=data, folder=place / "study")
    assert not faults


def settle(page):
    page.wait_for_selector("#screen[aria-busy=false]")


def visit(page, screen, landmark):
    page.evaluate("screen => { location.hash = screen }", screen)
    page.get_by_role("heading", name=landmark, exact=True).wait_for()
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")
    settle(page)


def keys(page, slider, *names):
    for name in names:
        page.get_by_role("slider", name=slider, exact=True).press(name)
    settle(page)


def drag(page, slider, across, down):
    box = page.get_by_role("slider", name=slider, exact=True).bounding_box()
    page.mouse.move(box["x"] + 6, box["y"] + 8)
    page.mouse.down()
    page.mouse.move(box["x"] + 6 + across, box["y"] + 8 + down)
    shown = page.get_by_role("slider", name=slider, exact=True).get_attribute("aria-valuenow")
    page.mouse.up()
    settle(page)
    return float(shown)


def test_each_kind_of_edit_saves_the_model_that_python_makes(sitting):
    page = sitting.page
    visit(page, "factors?name=size", "size")
    page.locator(".tools input").fill("30, 40, 60")
    if page.get_by_label("Edges").count():
        page.keyboard.press("Enter")
    else:  # the study chose a curve
        press(page, "As bands")
    settle(page)
    edge = drag(page, "edge 3", 50, 0)
    keys(page, "edge 1", "Delete")
    page.locator(".strip").click(position={"x": page.locator(".strip").bounding_box()["width"] / 2, "y": 5})
    settle(page)
    press(page, "Falling")
    press(page, "Smoother")
    value = drag(page, "40 to 49", 0, -15)
    assert 62 < edge < 70
    assert 0.55 < value < 1

    visit(page, "factors?name=zone", "zone")
    for level in "ab":
        page.get_by_label(f"Tick {level}", exact=True).check()
    press(page, "Merge")
    press(page, "Split off b")
    page.get_by_label("Tick b", exact=True).check()
    press(page, "Make base")
    enter(page, "Relativity of c", "2.1")
    keys(page, "c", "ArrowUp", "ArrowUp", "Enter")
    press(page, "Round")
    expect(page.locator(".plot")).to_contain_text(TAG)
    assert page.locator("i").count() == 0

    visit(page, "factors?name=noise", "noise")
    press(page, "Add to the model")
    press(page, "Freeze")
    press(page, "Drop")
    page.keyboard.press("Control+z")
    expect(page.locator("#last")).to_contain_text("frozen", timeout=PATIENCE)
    press(page, "Redo")

    visit(page, "save", "Save")
    press(page, "Save as run 2")
    expect(page.locator("#refusal")).to_contain_text("needs a reason")
    changes = {
        "size": [{"bands": bands} for bands in ([30, 40, 60], [30, 40, edge], [40, edge], [40, 50, edge])]
        + [{"monotone": "decreasing"}, {"smooth": 0.5}, {"set": {"40 to 49": value}}],
        "zone": [
            {"merge": [["a", "b"]]},
            {"split": ["b"]},
            {"base": "b"},
            {"set": {"c": 2.1}},
            {"set": {"c": 2.12}},
            {"round": 2},
        ],
        "noise": [{"add": True}, {"freeze": True}, {"drop": True}],
    }
    draft = fw.revise(sitting.folder, sitting.data)
    for table, change in ((table, change) for table, own in changes.items() for change in own):
        number = len(draft.state.edits) + 1
        draft = draft.edit(table, reason=f"{TAG} {number}", **change)
        page.get_by_label(f"Reason for edit {number}", exact=True).fill(f"{TAG} {number}")
    page.get_by_role("button", name="Save as run 2").click()
    page.get_by_text("The draft is saved as run 2.").wait_for(timeout=PATIENCE)

    saved = fw.Study.open(sitting.folder)
    assert tuple(read_edits(sitting.folder / "runs/2/edits.toml")) == draft.state.edits
    assert [one.reason for one in saved.record.revisions] == draft.history()["reason"].to_list()
    rows = policies(200).drop("claims")
    assert saved.predict(rows) == pytest.approx(draft.model.predict(rows), rel=1e-7)
    assert page.inner_text("#score b") == f"{saved.record.model().cv.skill.value:.2%}"
    assert not (sitting.folder / "draft.toml").exists()


def test_a_chart_has_the_rates_of_its_rows_and_its_split_adds_up(sitting):
    rows = sitting.session.current.history.state.review.rows.frame
    rows = rows.with_columns(fitted=fw.load(sitting.folder).predict(rows.select("size", "zone", "years")))
    shown = ask(f"{sitting.url}factor?name=size&by=zone")[1]
    band = pl.Series(np.digitize(rows["size"], shown["axis"]["edges"][1:-1]))
    sums = rows.with_columns(band=band).group_by("band").agg(pl.sum("years", "__y__", "fitted")).sort("band")
    whole = shown["experience"]
    assert whole["observed"] == pytest.approx((sums["__y__"] / sums["years"]).to_list())
    assert whole["fitted"] == pytest.approx((sums["fitted"] / sums["years"]).to_list())
    parts = [np.multiply(part["observed"], part["exposure"]) for part in shown["split"]]
    assert np.sum(parts, axis=0) == pytest.approx(sums["__y__"].to_list())


def test_a_refusal_stands_beside_its_cause_and_changes_nothing(sitting):
    page = sitting.page
    visit(page, "factors?name=zone", "zone")
    box = page.get_by_role("textbox", name="Relativity of").first
    before = box.input_value()
    enter(page, box.get_attribute("aria-label"), "-1")
    expect(page.locator("#refusal")).to_contain_text("must be above 0")
    assert 0 < page.locator("#refusal").bounding_box()["y"] - box.bounding_box()["y"] < 50
    expect(box).to_have_value(before)
    assert page.evaluate("document.querySelector('#screen').scrollHeight") <= 720


def test_the_scoring_page_and_a_quote_have_the_factors_of_the_report(sitting, browser):
    def factors(page):
        for name, value in case.items():
            field = page.get_by_label(name, exact=True)
            field.select_option(value) if name == "zone" else field.fill(value)
        page.get_by_role("button", name="Predict").click()
        page.wait_for_selector("#explanation")
        rows = [row.split() for row in page.locator("#explanation tr").all_inner_texts()]
        return {row[0]: float(row[-1]) for row in rows[:-1]}

    with browser.new_page() as page:
        page.goto((sitting.folder / "report.html").as_uri())
        lines = page.locator("table", has_text="the row has").first.locator("tbody tr").all_inner_texts()
        base, *steps = (line.split("\t") for line in lines)
        case = {step[0]: step[1] for step in steps}
        wanted = {"Base": float(base[3])} | {step[0]: float(step[3]) for step in steps if float(step[3]) != 1}
        assert len(wanted) > 1
        with serving(fw.load(sitting.folder)) as client:
            page.goto(client.url)
            assert factors(page) == wanted
            page.get_by_label("years").fill("365")
            page.keyboard.press("Enter")
            expect(page.locator(".doubt", has_text="right unit? Training saw at most 1.00")).to_be_visible()
    visit(sitting.page, "quote", "The case")
    assert factors(sitting.page) == wanted


def test_a_draft_survives_a_killed_server_and_no_tab_overwrites_another(sitting):
    stale = ask(f"{sitting.url}status")[1]["version"]
    command = [sys.executable, "-m", "fitwell", "review", sitting.folder, sitting.data]
    edit = {"table": "size", "freeze": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as other:
        try:
            url = other.stdout.readline().strip()
            assert ask(f"{url}command", {"action": "edit", "version": stale, "edit": edit})[0] == 200
            assert ask(f"{url}command", {"action": "undo", "version": stale})[0] == 409
        finally:
            other.kill()

    # This server has not seen the edit either, until it is asked to write.
    assert ask(f"{sitting.url}command", {"action": "undo", "version": stale})[0] == 409
    page = sitting.page
    expect(page.locator("#notice")).to_contain_text("changed in another tab", timeout=PATIENCE)
    visit(page, "history", "History")
    expect(page.locator("tbody tr").last).to_contain_text("frozen")
    assert page.locator("tbody tr").count() == len(read_edits(sitting.folder / "runs/2/edits.toml")) + 1
    page.get_by_role("button", name="Remove").last.click()
    expect(page.locator("#kept")).to_have_text("Run 2", timeout=PATIENCE)


def test_an_edit_that_no_longer_applies_is_kept_and_holds_up_the_save(sitting):
    edits = [Edit(table=name, freeze=True, reason="As before") for name in ("gone", "zone")]
    history = History(sitting.session.current.history.start).replayed(edits)
    assert history.edits == tuple(edits)
    with pytest.raises(fw.FitwellError, match="Edit 1, of `gone`, does not apply"):
        history.finished()
    assert history.without(0).finished().edits == (edits[1],)


def test_an_answer_adds_to_the_options_of_the_run_before(sitting):
    now = sitting.session.current
    asked = Finding("leak", "warning", "A leak?", options=(Option("keep", "zone"), Option("losses")))
    review = now.history.state.review
    options = review.options.model_copy(update={"keep": ("size",), "drop": ("zone", "noise")})
    state = replace(now.history.state, review=replace(review, options=options))
    now = replace(now, record=replace(now.record, findings=(asked,)), inspection=replace(now.inspection, state=state))
    assert answered(now, "keep", "zone") == {"keep": ["size", "zone"], "drop": ["noise"]}
    for option, value in (("keep", "noise"), ("losses", "other.csv")):
        with pytest.raises(fw.FitwellError, match="no open decision"):
            answered(now, option, value)


def test_only_its_own_page_is_answered_and_only_with_the_token(sitting):
    url = sitting.url
    root = url.removesuffix(f"{sitting.access.token}/")
    assert {ask(root + path)[0] for path in ("", "status", "wrong/status", "app.js", "%C3%A9/")} == {403}
    assert ask(url, host="fitwell.example")[0] == 400
    assert ask(f"{url}status", origin="http://127.0.0.1:1")[0] == 403
    assert ask(f"{url}command", {"action": "undo"}, **{"content-type": "text/plain"})[0] == 415
    assert {ask(url + path)[0] for path in ("../policies.csv", "download/..%2Fstudy.json", "download/x")} == {404}
    ticket = root + sitting.access.ticket
    assert [ask(ticket)[0], ask(ticket)[0]] == [307, 403]
    version = ask(f"{url}status")[1]["version"]
    elsewhere = {"action": "study", "choices": {"target": "claims", "out": "elsewhere"}}
    for command in (elsewhere, {"action": "answer", "option": "out", "value": "elsewhere"}):
        assert ask(f"{url}command", command | {"version": version})[0] == 422


def test_the_files_download_and_the_sealed_rows_open_only_on_purpose(sitting):
    page = sitting.page
    visit(page, "impact", "Who moves")
    visit(page, "save", "Save")
    members = {"Workbook": "xl/workbook.xml", "Tables": "base.csv", "Document": "word/document.xml"}
    for name, member in members.items():
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        assert member in ZipFile(download.value.path()).namelist()
    expect(page.get_by_role("button", name="Open the sealed rows")).to_be_disabled()
    assert fw.Study.open(sitting.folder).record.test.opened == 0
    page.get_by_label("is settled").check()
    page.get_by_role("button", name="Open the sealed rows").click()
    shown = page.inner_text(".save .big")
    assert shown == f"{fw.Study.open(sitting.folder).record.scores().skill.value:.2%}"
