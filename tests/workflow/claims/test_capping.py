"""Large losses, against sums over the claims themselves."""

import numpy as np
import polars as pl
import pytest

from fitwell import FitwellError
from fitwell.table.source import Y
from fitwell.workflow.options import read_options
from fitwell.workflow.setup import set_up

RNG = np.random.default_rng(0)
POLICIES = pl.DataFrame({"id": range(3000), "age": RNG.integers(18, 80, 3000), "years": RNG.uniform(0.5, 1, 3000)})
AMOUNTS = np.r_[1000 * RNG.pareto(1.5, 1499), 2e6]
LOSSES = pl.DataFrame({"id": RNG.integers(0, 3000, 1500), "cost": AMOUNTS})


def setup(losses=LOSSES, **options):
    options = read_options({"target": "cost", "key": "id", "exposure": "years", "test_size": 0} | options)
    return set_up(POLICIES, options, None, np.zeros(0), losses)


def test_the_excess_is_loaded_back_and_its_error_is_that_of_a_ratio():
    found = setup(cap="12345")
    capped = np.minimum(AMOUNTS, 12345)
    loading = AMOUNTS.sum() / capped.sum()
    (used,) = (one for one in found.claims.thresholds if one.cap == 12345)
    assert found.training.task.claims.loading == pytest.approx(loading)
    assert found.training.frame()[Y].sum() == pytest.approx(AMOUNTS.sum())
    assert used.claims == (AMOUNTS > 12345).sum()
    assert used.variation == pytest.approx(capped.std() / capped.mean())
    assert used.loading_std_error == pytest.approx(np.linalg.norm(AMOUNTS - loading * capped) / capped.sum())
    assert found.features == ("age",)


def test_a_proposed_cap_is_the_first_round_amount_past_the_99th_percentile():
    cap = setup(cap="auto").training.task.claims.cap
    assert np.quantile(AMOUNTS, 0.99) <= cap <= 1.5 * np.quantile(AMOUNTS, 0.99)


def test_a_cap_is_suggested_only_where_large_losses_dominate():
    mild = LOSSES.with_columns(cost=RNG.lognormal(7, 1.2, 1500))
    assert "large-losses" in {finding.code for finding in setup().findings}
    assert all(finding.severity == "info" for finding in setup(mild).findings)


@pytest.mark.parametrize("cap", [0, -5, "much", True, float("nan")])
def test_a_cap_must_be_an_amount(cap):
    with pytest.raises(FitwellError, match="positive amount"):
        read_options({"target": "cost", "cap": cap})
