"""The gap between two groups' mean predictions, shared out among the model's factors.

This is the Kitagawa-Oaxaca-Blinder decomposition: a factor's part comes from the groups' having different values of
it. Effects add on the scale of the link, so each row's are carried to the scale of the mean along the straight path
from the average row (Aumann and Shapley, 1974). The parts then add up to the gap under any link.
"""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.design.binning import Bands
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.product import LARGE_LOSSES
from fitwell.table.values import numbers

MAX_WORK = 2e7  # rows × the cost of scoring one: every row for most tables, and thousands for a booster
MIN_ROWS = 300  # of each group, however costly the model
NODES = 12  # of Gauss-Legendre quadrature, which is then exact to rounding for any usual spread of effects
STEP = 1e-5  # of a central difference, in standard deviations of η


@dataclass(frozen=True, eq=False)
class Gaps:
    """`parts` has a row for each of the `factors`, the largest first, and a column for each of the `groups`. A column
    adds up to that group's mean prediction less the `level` of the `reference` group, for one unit of exposure.

    With more than two classes, the prediction is the chance of the `outcome` in which the groups differ most.
    """

    reference: str
    level: float
    groups: tuple[str, ...]
    factors: tuple[str, ...]
    parts: Floats
    outcome: str | None = None


def gaps_of(model: Model, outcomes: Outcomes, bands: Bands) -> Gaps | None:
    """Of each group against that with the most exposure. None if there is only one, or the model has no factor."""
    task = outcomes.task
    shown = bands.shown
    if len(shown) < 2:
        return None
    size = max(MIN_ROWS, int(MAX_WORK / max(model.predictor.cost, 1) / len(shown)))
    members = [np.flatnonzero(bands.index == band) for band in shown]
    members = [rows[:: 1 + (len(rows) - 1) // size] for rows in members]
    rows = Outcomes(task, outcomes.frame[np.concatenate(members)])
    group = np.repeat(np.arange(len(shown)), list(map(len, members)))
    averaging = rows.volume * (group == np.arange(len(shown))[:, None])
    averaging /= averaging.sum(axis=1, keepdims=True)

    own = model.predictor.contributions(rows.frame)
    effects = own.parts | ({task.offset: numbers(rows.frame[task.offset])} if task.offset else {})
    eta = by_class(own.base + sum(effects.values()))
    if task.claims:
        effects.pop(LARGE_LOSSES, None)  # which is the same in every row
    if not effects:
        return None
    reference = int(bands.sums(outcomes.volume)[shown].argmax())
    levels = averaging @ _means(task.family, eta)
    output = int(np.ptp(levels, axis=0).argmax())
    slopes = _mean_slopes(task.family, averaging[reference] @ eta, eta, output)
    centred = (by_class(effect) - averaging[reference] @ by_class(effect) for effect in effects.values())
    parts = np.array([averaging @ (effect * slopes).sum(axis=1) for effect in centred])
    parts = np.delete(parts - parts[:, [reference]], reference, axis=1)
    order = np.argsort(-np.abs(parts).max(axis=1), kind="stable")
    return Gaps(
        bands.labels[shown[reference]],
        float(levels[reference, output]),
        tuple(bands.labels[band] for band in np.delete(shown, reference)),
        tuple(np.array(list(effects), object)[order]),
        parts[order],
        task.classes[output] if task.outputs > 1 else None,
    )


def _means(family: Family, eta: Floats) -> Floats:
    return by_class(family.mean(eta if eta.shape[1] > 1 else eta[:, 0]))


def _mean_slopes(family: Family, start: Floats, eta: Floats, output: int) -> Floats:
    """The derivative of one output by each column of η, averaged along each row's path from the start."""
    slopes = np.zeros_like(eta)
    step = STEP * (eta.std(axis=0).max() or 1.0)
    for node, weight in zip(*np.polynomial.legendre.leggauss(NODES), strict=True):
        at = start + (node + 1) / 2 * (eta - start)
        for column, nudge in enumerate(step * np.eye(eta.shape[1])):
            rise = _means(family, at + nudge) - _means(family, at - nudge)
            slopes[:, column] += weight / 2 * rise[:, output] / (2 * step)
    return slopes
