"""Choosing the price of a parameter, and so the size of the model, by repeating the search inside folds."""

from dataclasses import dataclass
from math import inf

import numpy as np
import polars as pl
from scipy.special import chdtri

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import weighted_mean
from fitwell.core.threads import each
from fitwell.learn.readable.equations import Equation, losses
from fitwell.learn.readable.path import Path, Search
from fitwell.learn.readable.prices import PROHIBITIVE, RENT
from fitwell.learn.readable.space import Binned

_FALSE_ALARM = 0.02  # the chance that any of a table's columns of noise pays a safe price
_PATIENCE = 2  # prices tried past the best
_BEYOND_NOISE = 1.96  # standard errors: more than a one-sided test needs, since the best of several prices is tested


@dataclass(frozen=True, eq=False)
class SizeCurve:
    """At each price, the folds' mean number of parameters and their loss on the rows that they did not see. `errors`
    are the standard errors of each loss less that of the `chosen` one, and `null_loss` is the loss of the mean.
    """

    prices: Floats
    parameters: Floats
    losses: Floats
    errors: Floats
    chosen: int
    null_loss: float

    def table(self) -> pl.DataFrame:
        """Of prices that give the same model, one is shown."""
        chosen = np.arange(len(self.prices)) == self.chosen
        with np.errstate(all="ignore"):
            columns = {
                "parameters": self.parameters,
                "loss": self.losses,
                "skill": 1 - self.losses / self.null_loss,
                "cost": self.losses - self.losses[self.chosen],
                "se": self.errors,
                "chosen": chosen,
            }
        return pl.DataFrame(columns).filter(chosen | (np.diff(self.parameters, prepend=0) != 0))


def size_curve(
    search: Search, rows: Binned, splits: list[tuple[Ints, Ints]], cluster: Ints | None
) -> tuple[SizeCurve, list[list[Equation]]]:
    """The curve, and each fold's model at the chosen price. `splits` are the rows that train and that test each fold.
    The first price is one that no feature can pay.
    """
    paths = list(each(lambda split: Path(search, rows.take(split[0])), splits))
    tests, tested = [rows.take(test) for _, test in splits], np.concatenate([test for _, test in splits])
    weight, cluster = rows.weight[tested], None if cluster is None else cluster[tested]
    prices = [PROHIBITIVE, *(price for price in search.effort.prices if price < max(len(rows) / 6, 8))]
    nulls = [losses(search.family, test, path.equations) for test, path in zip(tests, paths, strict=True)]
    null_loss = float(weight @ np.concatenate(nulls) / weight.sum())
    table, sizes, means, models = [], [], [], []
    for price in prices:

        def advance(fold: int, price: float = price) -> Floats:
            paths[fold].lower(price)
            return losses(search.family, tests[fold], paths[fold].equations)

        table.append(np.concatenate(list(each(advance, range(len(paths))))))
        models.append([list(path.equations) for path in paths])
        sizes.append(np.mean([path.size for path in paths]))
        means.append(float(weight @ table[-1] / weight.sum()))
        best = _best(np.array(means), np.array(sizes))
        if sum(size > sizes[best] + 1 for size in sizes[best:]) >= _PATIENCE or (
            price < PROHIBITIVE and sizes[-1] >= search.most
        ):
            break

    def errors(base: int) -> Floats:
        finite = [np.isfinite(means[base] + mean) for mean in means]
        return np.array(
            [
                weighted_mean(row - table[base], weight, cluster).se if ok else inf
                for row, ok in zip(table, finite, strict=True)
            ]
        )

    # If the folds can neither tell it from the mean nor find a feature that noise would hardly pay for, it is noise.
    safe = sum(price >= chdtri(1, _FALSE_ALARM / max(len(search.space.axes), 1)) for price in prices[1 : best + 1])
    if sizes[safe] <= sizes[0] + 0.5 and means[0] - means[best] < _BEYOND_NOISE * errors(best)[0] < inf:
        best = safe
    curve = SizeCurve(np.array(prices[: len(means)]), np.array(sizes), np.array(means), errors(best), best, null_loss)
    return curve, models[best]


def _best(means: Floats, sizes: Floats) -> int:
    saving = means[0] - means.min() if means[0] < inf else 0.0
    return int(np.argmin(means + RENT * saving * sizes))
