"""A simulated motor portfolio, whose true effects are known."""

from pathlib import Path

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, require_choice

# The effects that `portfolio` simulates, which the demo prints so that the model can be checked against them.
TRUTH = """\
  a base rate of 0.08 claims a year
  age      x1.9 under 25, and x1.3 from 70
  bonus    x1.05 for each step
  region   x1.4 in the capital, x0.8 in the north and on the islands
  power    x1.5 from 110 kW, for drivers under 30 only
  mileage  x1.3 from 20,000 km (missing in 5% of the rows)
  colour and fuel have no effect on the number of claims
  a claim costs 2,000 on average in 2022, and 6% more each year
  fuel     x1.5 on that cost if electric
  power    x1.25 on that cost from 110 kW
  today's premium knows only the bonus, the capital and drivers under 25"""

MAX_ROWS = 10_000_000  # which take a few GB to simulate

_SPREAD = 0.8  # the standard deviation of the log of a claim, which gives a few that are ten times the mean
# The share of claims that closed without payment, and again of those whose policy is not in the file.
_BLEMISHES = 0.002


def demo_data(rows: int = 40_000, seed: int = 0, *, table: str = "counts") -> pl.DataFrame:
    """The simulated motor portfolio that the manual uses. `fitwell demo` prints its true effects.

    Parameters
    ----------
    rows : int, default=40000
        How many policies.
    seed : int, default=0
        The same seed gives the same table.
    table : {"counts", "policies", "losses"}, default="counts"
        "counts" has seven rating factors, the exposure `years` and the count of `claims`. "policies" adds each row's
        `policy`, `year` and `premium`. "losses" has the `policy` and the `amount` of each of their claims.

    Returns
    -------
    polars.DataFrame

    Examples
    --------
    ``fw.study(fw.demo_data(), "claims", exposure="years", out="motor")``
    """
    require_choice("table", table, ("counts", "policies", "losses"))
    if not isinstance(rows, int) or not 1 <= rows <= MAX_ROWS:
        raise FitwellError(f"`rows` must be a whole number from 1 to {MAX_ROWS:,}, not {rows!r}.")
    if table == "counts":
        return portfolio(rows, seed)
    policies, losses = policies_and_losses(rows, seed)
    return policies if table == "policies" else losses


def portfolio(rows: int = 40_000, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    age = np.round(18 + 70 * rng.beta(1.7, 2.6, rows)).astype(int)
    bonus = np.minimum(rng.geometric(np.where(age < 30, 0.15, 0.3)) - 1, 22)
    power = np.round(rng.lognormal(np.log(85), 0.35, rows)).astype(int)
    mileage = np.round(rng.lognormal(np.log(13_000), 0.5, rows), -2)
    regions = {"capital": 1.4, "east": 1.0, "islands": 0.8, "north": 0.8, "south": 1.0, "west": 1.0}
    region = rng.choice(len(regions), rows, p=[0.22, 0.16, 0.06, 0.18, 0.2, 0.18])
    years = np.round(np.minimum(rng.uniform(0.05, 3, rows), 1), 2)
    rate = 0.08 * np.select([age < 25, age >= 70], [1.9, 1.3], 1) * 1.05**bonus * np.take([*regions.values()], region)
    rate *= np.where((age < 30) & (power >= 110), 1.5, 1) * np.where(mileage >= 20_000, 1.3, 1)
    columns = {
        "age": age,
        "bonus": bonus,
        "region": np.take([*regions], region),
        "power": power,
        "mileage": pl.Series(np.where(rng.random(rows) < 0.05, np.nan, mileage), nan_to_null=True).cast(int),
        "fuel": rng.choice(["diesel", "electric", "petrol"], rows, p=[0.35, 0.1, 0.55]),
        "colour": rng.choice(["black", "blue", "grey", "red", "white"], rows),
        "years": years,
        "claims": rng.poisson(rate * years),
    }
    return pl.DataFrame(columns)


def policies_and_losses(rows: int = 40_000, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `portfolio` with each row's `policy`, `year` and `premium`, and a table with the `amount` of each claim."""
    rng = np.random.default_rng([seed, 1])
    loadings = pl.when(pl.col("age") < 25).then(1.5).otherwise(1) * pl.when(region="capital").then(1.2).otherwise(1)
    policies = portfolio(rows, seed).select(
        pl.format("P{}", 100_001 + pl.row_index()).alias("policy"),
        pl.Series("year", rng.integers(2022, 2025, rows)),
        pl.all(),
        premium=(320 * pl.col("years") * 1.04 ** pl.col("bonus") * loadings).round(2),
    )
    claims = policies[np.repeat(np.arange(rows), policies["claims"])]
    count = len(claims)
    mean = 2000 * 1.06 ** (claims["year"].to_numpy() - 2022)
    mean *= np.where(claims["fuel"] == "electric", 1.5, 1) * np.where(claims["power"] >= 110, 1.25, 1)
    amount = mean * rng.lognormal(-(_SPREAD**2) / 2, _SPREAD, count)
    paid = pl.DataFrame([claims["policy"], pl.Series("amount", amount.round(2) * (rng.random(count) > _BLEMISHES))])
    unmatched = paid.head(round(_BLEMISHES * count)).with_columns(pl.col("policy").str.replace("P", "Q"))
    return policies, pl.concat([paid, unmatched])


def write_files(folder: Path, rows: int) -> tuple[Path, Path]:
    """Of the policies, and of their losses."""
    paths = folder / f"simulated-policies-{rows}.csv", folder / f"simulated-losses-{rows}.csv"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for frame, path in zip(policies_and_losses(rows), paths, strict=True):
            frame.write_csv(path)
    except OSError as error:
        raise FitwellError(
            f"The demo cannot be written to `{folder}`: {error.strerror}. Choose another --out."
        ) from None
    return paths
