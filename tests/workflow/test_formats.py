"""format-1.zip is a finalized study of simulated policies and a saved blend, with new rows and their predictions.
format-2.zip has a revised study of the cost of claims with its tables, a study of lapses, and a saved model of each
newer kind. Every later version must open them. Never write one again: add a file for a new format.
"""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.finding import Finding, Option
from fitwell.report.sentences import decisions
from fitwell.workflow.format_1 import options_in


def test_a_study_of_format_1_opens_whole(tmp_path):
    with ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        archive.extractall(tmp_path)
    study, new = fw.Study.open(tmp_path / "study"), pl.read_parquet(tmp_path / "new.parquet")
    for model in study.record.models:
        np.testing.assert_allclose(study.predict(new, model.name), new[f"expected_{model.name}"], rtol=1e-12)
    blend = fw.load(tmp_path / "blend.json")
    np.testing.assert_allclose(blend.predict(new), new["expected_blend"], rtol=1e-12)
    assert [member.kind for member in blend.predictor.members] == ["linear", "trees"]
    assert study.load("readable").rating.tables
    assert not fw.monitor(study.load(), new.drop("claims")).drifted
    assert len(study.predictions()) == study.record.rows_trained
    asked = {finding.code: finding.options for finding in decisions(study.record)}
    assert asked["missing-code"] == (Option("keep", "power"),)
    assert asked["possible-leak"] == (Option("keep", "bonus"), Option("drop", "bonus"))

    first, second = study.finalize().record.test.looks
    np.testing.assert_allclose(second.scores["best"].loss.value, first.scores["best"].loss.value, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_the_studies_and_models_of_format_2_open_whole(tmp_path):
    with ZipFile(Path(__file__).with_name("format-2.zip")) as archive:
        archive.extractall(tmp_path)
    new = pl.read_parquet(tmp_path / "new.parquet")
    for expected in pl.read_parquet(tmp_path / "expected.parquet"):
        path = tmp_path / expected.name
        model = fw.load(path) if path.suffix else fw.load(path.parent, path.name)
        np.testing.assert_allclose(model.predict(new), expected.to_numpy(), rtol=1e-9)

    study = fw.Study.open(tmp_path / "costs")
    assert len(study.predictions()) == study.record.rows_trained
    assert not fw.monitor(study.load(), new.select(study.load().columns)).drifted
    draft = fw.revise(study, tmp_path / "policies.parquet", losses=tmp_path / "losses.parquet")
    assert draft.history()["reason"].to_list() == ["Dearer parts"]
    np.testing.assert_allclose(draft.model.predict(new), study.predict(new), rtol=1e-6)
    first, second = study.finalize().record.test.looks
    np.testing.assert_allclose(second.scores["revised"].loss.value, first.scores["revised"].loss.value, rtol=1e-12)
    assert fw.finalize(tmp_path / "lapses").record.look.scores["readable"].skill.low > 0


@pytest.mark.parametrize("name", ["âge", "car age", "driver's age", "a`b", "low--high", "a --drop b", "NAME"])
def test_a_remedy_of_format_1_gives_its_options_whatever_the_column_is_called(name):
    options = (Option("group", name), Option("keep", name))
    assert options_in(Finding("x", "warning", "", "Confirm this with {}. If not, give {}.".format(*options))) == options


def test_a_placeholder_in_a_remedy_of_format_1_is_no_value():
    remedy = "Give `--header-line N`, `--missing -` or --family."
    expected = (Option("header_line"), Option("missing", "-"), Option("family"))
    assert options_in(Finding("x", "warning", "", remedy)) == expected
