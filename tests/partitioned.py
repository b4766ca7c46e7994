"""A simulated portfolio, and ways of cutting it into files."""

from itertools import pairwise

import numpy as np
import polars as pl

FORMULA = "claims ~ bs(age, df=4) + region + C(bonus) + power"
TASK = {"family": "poisson", "exposure": "years"}


def portfolio(rows=3000, seed=0):
    """The region `isles` occurs only in the last rows, and `age` rises, so no part alone shows the levels or knots."""
    rng = np.random.default_rng(seed)
    age, power, bonus = np.sort(rng.uniform(18, 80, rows)), rng.normal(size=rows), rng.integers(0, 3, rows)
    region = rng.choice(["north", "south", "east"], rows).astype(object)
    region[-rows // 20 :: 2] = "isles"
    years = rng.uniform(0.2, 1, rows)
    rate = np.exp(0.3 * power - 0.2 * bonus + 0.4 * (region == "south") + 0.5 * (age < 30))
    columns = {"age": age, "power": power, "bonus": bonus, "region": region.tolist(), "years": years}
    return pl.DataFrame(columns | {"claims": rng.poisson(years * rate)})


def written(frame, folder, cuts=(0.1, 0.1, 0.55), ending="parquet"):
    """Files that hold the rows between these shares. Equal cuts give an empty file."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (start, end) in enumerate(pairwise(int(cut * len(frame)) for cut in (0, *cuts, 1)), 8):
        getattr(frame[start:end], f"write_{ending}")(folder / f"part-{number}.{ending}")
    return folder
