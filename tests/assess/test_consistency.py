import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.assess.consistency import by_period, periods_of
from fitwell.fitted.outcomes import Outcomes

COLUMNS = ["fuel", "van", "age"]


def policies(diesel, seed=0, count=30_000):
    """Claims rise by a tenth each year, and `diesel` has its relativity in each. Vans are mostly diesel."""
    rng = np.random.default_rng(seed)
    year = rng.integers(0, len(diesel), count)
    is_diesel = rng.random(count) < 0.4
    age = rng.integers(18, 80, count)
    rate = 0.2 * 1.1**year * np.where(is_diesel, np.take(diesel, year), 1) * np.where(age < 30, 1.6, 1)
    columns = {
        "year": 2021 + year,
        "fuel": np.where(is_diesel, "diesel", "petrol"),
        "van": np.where(rng.random(count) < np.where(is_diesel, 0.8, 0.1), "yes", "no"),
        "age": age,
        "claims": rng.poisson(rate),
    }
    return pl.DataFrame(columns)


def results_of(data, formula="claims ~ fuel + van + age", **options):
    estimator = fw.Readable(formula, family="poisson", effort="quick", **options).fit(data)
    frame = estimator.training(data).frame().with_columns(data.select(*COLUMNS, "year"))
    rows = Outcomes(estimator.model.task, frame)
    return {
        one.factor.name: one for one in by_period(rows, estimator.tariff, "year", periods_of(data["year"]), COLUMNS)
    }


def test_a_factor_that_reverses_is_named_and_one_that_goes_with_it_is_not():
    results = results_of(policies([1.6, 1.3, 1.0, 0.7]))
    assert [name for name, one in results.items() if one.differs] == ["fuel"]
    assert results["van"].follows == "fuel"


def test_it_is_named_even_if_the_model_crosses_it_with_the_time():
    results = results_of(policies([1.6, 1.3, 1.0, 0.7]), "claims ~ fuel * year + age")
    assert results["fuel"].differs


def test_a_lone_factor_has_each_periods_own_ratio_of_rates_and_its_poisson_error():
    data = policies([1.6, 1.3, 1.5])
    result = results_of(data, "claims ~ fuel")["fuel"]
    cells = data.group_by("fuel", "year").agg(rate=pl.mean("claims"), claims=pl.sum("claims")).sort("fuel", "year")
    diesel, petrol = cells.partition_by("fuel")
    line = result.factor.labels.index("diesel")
    assert np.exp(result.effects[line]) == pytest.approx((diesel["rate"] / petrol["rate"]).to_numpy())
    errors = (1 / diesel["claims"] + 1 / petrol["claims"]).sqrt().to_numpy()
    assert result.errors[line] == pytest.approx(errors, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_trend_that_all_rows_share_raises_no_alarm(seed):
    assert not any(one.differs for one in results_of(policies([1.3] * 4, seed, 10_000)).values())


def test_dates_over_several_years_are_cut_into_calendar_years():
    days = pl.date_range(pl.date(2021, 3, 1), pl.date(2024, 2, 1), eager=True)
    assert periods_of(days).labels == ("2021", "2022", "2023", "2024")
    assert len(periods_of(days[:300]).labels) == 4
