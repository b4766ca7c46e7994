import numpy as np
import polars as pl
import pytest
from audit_tables import ROWS, audited, clean, features

import fitwell as fw
from fitwell.fitted.outcomes import Outcomes
from fitwell.report.page import Section, page
from fitwell.report.sections import fairness as sections
from fitwell.workflow.audit.fairness import fairness


def judged(setup, mean):
    outcomes = Outcomes(setup.training.task, setup.training.frame())
    return outcomes.frame, fairness(outcomes, mean(outcomes.frame), setup)


def test_groups_and_proxies_against_direct_sums():
    rng = np.random.default_rng(5)
    sex = rng.random(4000) < 0.5
    table = pl.DataFrame(
        {
            "sex": np.where(np.arange(4000) < 4, "X", np.where(sex, "F", "<M>")),
            "job": np.where(sex ^ (rng.random(4000) < 0.1), "a", "b"),
            "x": rng.normal(size=4000),
            "y": rng.random(4000) < np.where(sex, 0.2, 0.4),
        }
    )
    setup = audited(table, "y", protected="sex")
    assert features(setup) == ["job", "x"]
    assert "sex" not in setup.training.inputs.kinds
    frame, result = judged(setup, lambda frame: 0.3 + 0.05 * np.tanh(frame["x"].to_numpy()))
    (trait,), women = result.traits, frame.filter(sex="F")
    assert [group.label for group in trait.groups] == ["<M>", "F"]
    assert trait.hidden == len(frame.filter(sex="X"))
    group, flagged = trait.groups[1], 0.3 + 0.05 * women["x"].tanh() >= frame["y"].mean()
    assert (group.rows, group.differs) == (len(women), True)
    assert group.actual.value == pytest.approx(women["y"].mean())
    assert group.false_positives == pytest.approx(flagged.filter(~women["y"]).mean())
    assert group.false_negatives == pytest.approx(1 - flagged.filter(women["y"]).mean())
    # A copy with a tenth of its values flipped has a squared correlation of 0.8².
    assert [(proxy.column, proxy.skill.value) for proxy in trait.proxies] == [("job", pytest.approx(0.64, abs=0.05))]
    assert [finding.code for finding in result.findings] == ["proxy", "group-calibration"]
    assert "<M>" not in page("", "", [Section("Groups", sections.fairness(result))])


def test_the_true_model_is_calibrated_in_every_band_with_exposure():
    setup = audited(clean(3000), "claims", exposure="years", protected=("size", "colour"))
    _, result = judged(setup, lambda frame: (frame["years"] * (0.2 * frame["x"] - 0.5).exp()).to_numpy())
    assert [len(trait.groups) for trait in result.traits] == [5, 3]
    assert not result.findings


def test_many_classes_by_year_of_birth():
    setup = audited(clean(), "kind", {"dob": pl.date(1950 + pl.int_range(ROWS) % 40, 3, 17)}, protected="dob")
    _, result = judged(setup, lambda frame: np.tile([0.34, 0.33, 0.33], (len(frame), 1)))
    assert result.traits[0].groups[0].label == "<1958"
    assert [group.predicted for group in result.traits[0].groups] == pytest.approx([0.34] * 5)


@pytest.mark.parametrize("options", [{"protected": "sold"}, {"protected": "x", "keep": "x"}, {"protected": "z"}])
def test_what_cannot_be_protected_is_refused(options):
    with pytest.raises(fw.FitwellError, match="Remove it from --"):
        audited(clean(), planted={"z": [f"u{i}@example.org" for i in range(ROWS)]}, **options)
