import numpy as np
import polars as pl
import pytest

from fitwell.core.metrics import Estimate
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.table.source import rows_of
from fitwell.workflow.family import choose_family
from fitwell.workflow.options import Options
from fitwell.workflow.record import Scores
from fitwell.workflow.verdict import choose

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("y", "roles", "expected"),
    [
        (RNG.normal(size=500), {}, "gaussian identity"),
        (RNG.normal(170, 9, 500).round(), {}, "gaussian identity"),
        (RNG.integers(1, 6, 500), {}, "ordinal logit"),
        (RNG.poisson(0.4, 500), {}, "poisson log"),
        (RNG.poisson(40, 500), {"exposure": "w"}, "poisson log"),
        (RNG.lognormal(12, 0.6, 500).round(), {}, "gamma log"),
        ((RNG.gamma(2, 900, 500) * (RNG.random(500) < 0.2)).round(), {}, "tweedie log"),
        (RNG.choice(["lapsed", "renewed"], 500), {}, "binomial logit"),
        (RNG.integers(1, 3, 500), {"exposure": "w"}, "binomial cloglog"),
        (RNG.binomial(8, 0.3, 500) / 8, {"weights": "w"}, "binomial logit"),
        (RNG.choice(list("abc"), 500), {}, "multinomial softmax"),
    ],
)
def test_the_family_follows_the_target(y, roles, expected):
    family, _, why = choose_family(
        ColumnStatistics(rows_of(pl.DataFrame({"y": y, "w": 8}))), "y", roles, Options(target="y")
    )
    assert f"{family.name} {family.link}" == expected
    assert "since" in why.message


@pytest.mark.parametrize(
    ("goal", "readable", "gap_se", "expected"),
    [
        ("auto", 0.30, 0.01, "best"),
        ("auto", 0.30, 0.08, "readable"),
        ("auto", 0.39, 0.001, "readable"),
        ("explain", 0.30, 0.01, "readable"),
        ("predict", 0.39, 0.08, "best"),
    ],
)
def test_readable_is_chosen_unless_best_wins_beyond_noise_and_by_enough(goal, readable, gap_se, expected):
    def scores(skill):
        return Scores(Estimate(1 - skill, 0.01), Estimate(skill, 0.01), Estimate(0.4 - skill, gap_se))

    assert choose(goal, {"readable": scores(readable), "best": scores(0.4)})[0] == expected
