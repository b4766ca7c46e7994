"""What a smaller readable model costs."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.fitted.tariff import free_parameters
from fitwell.learn.readable.line_penalty import SizeLimits
from fitwell.learn.readable.search import PlanSearch

_SHARES = (0.7, 0.45, 0.25, 0.1)  # of the chosen model's lines, which are enough to show the curve's bend


def size_curve(search: PlanSearch, limits: SizeLimits) -> pl.DataFrame:
    """A row for each size, from the smallest. The search is left at that size.

    The loss on new rows is estimated as in AIC: the deviance, plus 2φ for each effective degree of freedom.
    """
    fit = search.fit
    weight = fit.rows.weight.sum()
    chosen = fit.losses()
    dispersion = fit.residuals.dispersion
    null = (fit.residuals.null_deviance + 2 * dispersion * max(len(fit.base) - 1, 1)) / weight

    def measured() -> tuple[int, int, int, float, float]:
        shapes = [effect.table.shape for effect in fit.effects.values()]
        losses = fit.losses()
        loss = (losses.sum() + 2 * dispersion * fit.freedom) / weight
        error = np.std(losses - chosen) * np.sqrt(len(losses)) / weight
        return len(shapes), int(sum(map(np.prod, shapes))), free_parameters(shapes, len(fit.base)), loss, error

    rows = [measured()]
    for share in _SHARES:
        if (lines := int(share * rows[0][1])) < rows[-1][1]:
            search.settle(replace(limits, lines=lines))
            rows.append(measured())
    sizes = pl.DataFrame(rows, ["tables", "lines", "parameters", "loss", "se"], orient="row")
    loss = pl.col("loss")
    return (
        sizes.unique("lines", keep="first", maintain_order=True)
        .select(
            pl.exclude("se"),
            skill=1 - loss / null if null > 0 else pl.lit(0.0),
            cost=loss - loss.first(),
            std_error="se",
            chosen=pl.int_range(pl.len()) == 0,
        )
        .reverse()
    )
