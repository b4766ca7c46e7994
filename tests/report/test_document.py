"""The document says what the study found, from its folder alone."""

import io
import re
import shutil
from datetime import datetime
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

import docx
import numpy as np
import polars as pl
import pytest
from PIL import Image

import fitwell as fw
from fitwell.cli import app
from fitwell.report import canvas
from fitwell.report.document import contents, word
from fitwell.report.page import Chart, Section, Table, Text
from fitwell.report.sections.rating import rating_parts
from fitwell.workflow.assessment import SavedRun
from fitwell.workflow.folder import Folder

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

ODD = "<w:p>&`a`\x07 东京"
REASON = "As <b>filed</b> & agreed"


def portfolio():
    rng = np.random.default_rng(0)
    count = 1500
    is_male = rng.random(count) < 0.6
    is_fast = rng.random(count) < np.where(is_male, 0.7, 0.2)
    claims = rng.poisson(0.3 * np.where(is_fast, 3, 1))
    policies = pl.DataFrame(
        {
            "policy": [f"P{row}" for row in range(count)],
            "car": np.where(is_fast, "fast", ODD),
            "sex": np.where(is_male, "male", "female"),
            "premium": np.where(is_fast, 900.0, 600.0),
            "year": rng.integers(2023, 2025, count),
            "claims": claims,
        }
    )
    keys = [*np.repeat(policies["policy"], claims), "unknown"]
    return policies, pl.DataFrame({"policy": keys, "amount": np.r_[rng.gamma(2, 500, len(keys) - 1).round(), 777]})


POLICIES, LOSSES = portfolio()


@pytest.fixture(scope="module", autouse=True)
def undrawn():
    """Drawing is most of the time of a report and of a document."""
    Image.new("RGB", (6, 4)).save(picture := io.BytesIO(), "png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(word, "png", lambda figure: picture.getvalue())
        patch.setattr(import_module("fitwell.report.study"), "_report", lambda result: "")
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory, undrawn):
    folder = tmp_path_factory.mktemp("document") / "study"
    options = {"claims": "claims", "key": "policy", "cap": 2500, "current": "premium", "protected": "sex"}
    options |= {"control": "year", "effort": "quick", "about": {"purpose": ODD}}
    fw.study(POLICIES, "amount", losses=LOSSES, out=folder, **options)
    fw.revise(folder, POLICIES, losses=LOSSES).edit("car", set={ODD: 0.5}, part="frequency", reason=REASON).save()
    return folder


@pytest.fixture(scope="module")
def sections(folder):
    app(["export", str(folder), "-o", str(path := folder.parent / "model.docx")], standalone_mode=False)
    return read(path)


def read(file):
    """Each section's paragraphs and rows of tables, by its title without its number."""
    sections = {"": (lines := [])}
    for block in docx.Document(file).iter_inner_content():
        if isinstance(block, docx.table.Table):
            lines += [" | ".join(cell.text for cell in row.cells) for row in block.rows]
        elif block.style.name == "Heading 1":
            lines = sections[re.sub(r"^\d+\. ", "", block.text)] = []
        else:
            lines.append(block.text)
    return {title: "\n".join(lines) for title, lines in sections.items()}


def test_the_reconciliation_starts_from_the_files_own_totals(sections):
    text = sections["Data and reconciliations"]
    assert f"| {len(LOSSES):,} | {len(LOSSES):,} | {LOSSES['amount'].sum():,.0f} |" in text
    assert "| 1 | -1 | -777 |" in text
    assert "2,500 (used)" in text


def test_the_printed_tables_rate_a_row_as_the_model_does(folder, sections):
    text = sections["Rating tables"]
    base = float(re.search(r"The base value is ([\d,]+\.\d+)", text)[1].replace(",", ""))
    loading = float(re.search(r"^every row \| (1\.\d+) \|", text, re.MULTILINE)[1])
    relativity = float(re.search(r"^<w:p>&`a`. 东京 \| ([\d.]+) \|", text, re.MULTILINE)[1])
    assert base * loading * relativity == pytest.approx(fw.load(folder).predict(pl.DataFrame({"car": [ODD]})), rel=1e-3)


def test_every_judgement_has_its_reason_and_cost_or_says_that_it_has_none(folder, sections):
    text = sections["Judgements"]
    (revision,) = fw.Study.open(folder).record.revisions
    assert float(re.search(rf"\| {REASON} \| (\S+) \|", text)[1]) == pytest.approx(revision.cost, rel=0.05)
    assert re.search(r"cap \| 2,500 \| \[To complete\] \| [\d.]+% of the cost", text)


def test_fairness_and_the_current_tariff_come_from_the_saved_run(sections):
    assert re.search(r"for female, by (-[\d.]+%)\. Of that, \1 comes from car", sections["Fairness"])
    assert "large losses" not in sections["Fairness"]
    assert re.search(r"东京 \| [\d,]+ \| 0\.6667 \| 0\.5", sections["Against today's premiums"])


def test_factors_by_period_are_kept_without_their_rows(folder, sections):
    assert "car by year: no clear change" in sections["Controls and time"]
    for part in SavedRun.open(Folder(folder)).assessment.over_time:
        assert [one.factor.line.size for one in part.factors] == [0]


def test_the_changes_are_those_since_the_run_before(sections):
    text = sections["Changes since the last run"]
    assert "The training rows are the same.\nThe options are the same.\nNew edit of car" in text
    assert re.search(r"car: The same lines\. The relativity moves most at .* from 0\.3\d+ to 0\.5", text)


def test_each_open_point_is_listed_and_no_compliance_is_claimed(folder, sections):
    prompts = re.findall(r"^\[To complete\] (.*)", "\n".join(sections.values()), re.MULTILINE)
    listed = sections["Appendix B. What only a person can supply"]
    assert re.findall(r"^\d+\. .* \| (.*)", listed, re.MULTILINE) == prompts
    assert "fitwell finalize" in listed
    assert "What the model is for" not in listed
    standards = sections["Appendix A. ASOP 56 and TAS 100"]
    assert "does not say that the work complies" in standards
    assert re.findall(r"^\d+\. (.*?) \|", standards, re.MULTILINE) == list(sections)[1:-2]
    assert fw.Study.open(folder).record.test.opened == 0


def test_a_study_of_format_1_has_a_document(tmp_path):
    with ZipFile(Path(__file__).parents[1] / "workflow" / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    fw.to_docx(fw.Study.open(tmp_path / "study"), tmp_path / "old.docx")
    text = read(tmp_path / "old.docx")["Validation"]
    assert "opened once" in text
    assert "only in its report" in text


def test_a_long_table_goes_to_the_appendix_and_says_where_it_is_cut(monkeypatch):
    monkeypatch.setattr(contents, "MAX_PRINTED_ROWS", 55)
    frame = pl.DataFrame({"postcode": range(60)})
    parts = contents._printed([Table(frame, "Zones", whole=True), Table(frame, "Folds")], appendix := [])
    assert parts == [Text("Zones: see Appendix C.", "note")]
    file = word.word_file(ODD, "", datetime(2025, 1, 1), [], [Section("C", appendix)])
    assert "\n54\n\nThese are the first 55 of 60 lines." in read(io.BytesIO(file))["C"]


def test_an_interactions_large_groups_are_spelled_out():
    rng = np.random.default_rng(0)
    level = rng.integers(30, size=1200)
    x = rng.integers(2, size=1200)
    data = pl.DataFrame({"make": [f"m{one}" for one in level], "x": x, "y": rng.normal(3.0 * x * (level % 2))})
    groups = [[f"m{one}" for one in range(start, 30, 2)] for start in (0, 1)]
    tables = fw.Readable("y ~ .", force=["make:x"], groups={"make": groups}, effort="quick").fit(data).tables(data)
    parts = rating_parts(tables, most_charts=0)
    (key,) = (part.frame for part in parts if isinstance(part, Table) and part.fold.startswith("The groups of make"))
    assert tables.table("make").levels.frame(tables.table("make").dimensions[0], tables.task)["line"].n_unique() == 2
    assert set(map(frozenset, key.group_by("line").agg("level")["level"])) == set(map(frozenset, groups))


def test_a_chart_keeps_its_shape_and_has_its_caption_for_a_screen_reader(monkeypatch):
    monkeypatch.setattr(word, "png", canvas.png)
    figure, axes = canvas.canvas(12, 3)
    axes.set_title("东京")
    file = word.word_file("", "", datetime(2025, 1, 1), [Chart(figure, "What it shows")], [Section("A", [])])
    (picture,) = docx.Document(io.BytesIO(file)).inline_shapes
    assert (picture.width.mm, picture.height.mm) == pytest.approx((170, 42.5), abs=0.1)
    assert picture._inline.docPr.get("descr") == "What it shows"


def test_what_has_no_document_is_refused(folder, tmp_path):
    path = tmp_path / "model.docx"
    for given in (fw.load(folder), folder / "runs" / "1" / "models" / "readable.json"):
        with pytest.raises(fw.FitwellError, match="needs a study"):
            fw.to_docx(given, path)
    with pytest.raises(fw.FitwellError, match="has no run 3"):
        fw.to_docx(folder, path, run=3)
    (shutil.copytree(folder, tmp_path / "copy") / "runs" / "2" / "assessment.json").write_text("{}")
    with pytest.raises(fw.FitwellError, match="is damaged"):
        fw.to_docx(tmp_path / "copy", path)
    assert not path.exists()
