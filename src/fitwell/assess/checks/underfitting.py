"""Whether a flexible model finds a pattern that this one has left in its residuals."""

import numpy as np
from scipy.special import ndtr

from fitwell.assess.checks import interaction, nonlinearity
from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import curved
from fitwell.assess.diagnostics.patterns import Bins
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats, Mask
from fitwell.core.metrics import weighted_mean
from fitwell.core.threads import thread_count
from fitwell.core.words import listed
from fitwell.table.keys import keys
from fitwell.table.source import KEY, ROW
from fitwell.table.values import numbers

_MIN_ROWS = 60  # a judgement: about 30 to grow trees on, and 30 to test them
_TREES = 40  # a judgement: enough to show that a pattern exists, which is all that is asked
_MAX_LEVELS = 64  # of a text column; a judgement, as trees fit noise in many levels
_MAX_NAMED = 3  # columns in the message, which keeps it to a sentence
_MIN_IMPORTANCE = 0.1  # of the leading column's, for another to be named; a judgement


def run(checked: CheckedModel) -> Passed | Failed:
    """Small boosted trees learn the working residuals on each half of the rows, and are scored on the other half.

    As in a step of IRLS, the residuals are (y - μ) / μ' and their weights w μ'² / V(μ), with μ' = dμ/dη. The trees'
    predictions are added to η, and a one-sided z test asks whether that lowers the mean deviance.
    """
    rows = checked.sample
    family = checked.family
    names = checked.training.formula.columns
    unit = rows.frame[KEY if KEY in rows.frame.columns else ROW]  # so that a group stays in one half
    half = keys([unit.alias("half")], checked.seed) < 1.5  # keys are uniform from 1 to 2
    if not names or min(half.sum(), (~half).sum()) < _MIN_ROWS // 3 or len(rows) < _MIN_ROWS:
        raise NotApplicable(f"It needs a predictor, and at least {_MIN_ROWS} rows in several groups.")
    eta = family.eta(rows.mean)
    slope = family.slope(eta)
    weight = np.maximum(rows.fitting_weight * slope**2 / family.variance(rows.mean), 1e-300)
    working = rows.fitting_weight * slope * (rows.y - rows.mean) / family.variance(rows.mean) / weight
    step, importance = _cross_fitted_boosting(checked, names, working, weight, half)
    with np.errstate(all="ignore"):
        mean = family.mean(eta + step)
    mean = np.where(family.accepts_mean(mean), mean, rows.mean)
    gains = family.unit_deviance(rows.y, rows.mean) - family.unit_deviance(rows.y, mean)
    gain = weighted_mean(gains, rows.fitting_weight, rows.cluster)
    fall = gain.value * rows.fitting_weight.sum()
    p = float(ndtr(-gain.value / gain.se)) if gain.se else 1.0
    share = float(fall / checked.deviance)
    evidence = {"share": share, "p_value": p}
    if p >= ALPHA or fall < checked.least_gain:
        return Passed("Boosted trees find little in the residuals that holds on other rows.", evidence)
    ranked = np.argsort(-importance, kind="stable")[:_MAX_NAMED]
    leading = [names[j] for j in ranked if importance[j] >= _MIN_IMPORTANCE * importance.max()]
    return Failed(
        f"The model misses a pattern: boosted trees on its residuals remove {share:.1%} of the deviance that is left, "
        f"on rows that they did not see ({p_text(p)}). They use mostly {listed(leading)}.",
        "Add curves and interactions, or use a more flexible model, such as fw.Readable or fw.Boosting.",
        evidence,
        tuple(_remedies(checked)) if checked.is_regression else (),
        tuple(leading),
    )


def _cross_fitted_boosting(
    checked: CheckedModel, names: list[str], target: Floats, weight: Floats, half: Mask
) -> tuple[Floats, Floats]:
    """Each row's prediction by the trees of the other half, and each column's total gain in all the trees."""
    import lightgbm

    frame = checked.sample.frame
    text = [checked.training.column_stats.is_text(name) for name in names]
    x = np.column_stack(
        [
            Bins.of_column(frame[name], _MAX_LEVELS).index if is_text else numbers(frame[name])
            for name, is_text in zip(names, text, strict=True)
        ]
    )
    scale = np.sqrt(np.average(target**2, weights=weight))
    # Small trees with large leaves and a ridge, so that they fit little noise. The target is scaled to suit these.
    options = {"num_leaves": 6, "learning_rate": 0.15, "max_bin": 63, "min_data_in_leaf": max(8, len(x) // 200)}
    options |= {"lambda_l2": 10, "min_data_per_group": 10, "min_sum_hessian_in_leaf": 5, "verbose": -1}
    options |= {"deterministic": True, "force_col_wise": True, "num_threads": thread_count(), "seed": 0}
    step = np.zeros(len(x))
    importance = np.zeros(len(names))
    for train in (half, ~half):
        rows = lightgbm.Dataset(
            x[train],
            target[train] / scale,
            weight=weight[train] / weight.mean(),
            categorical_feature=np.flatnonzero(text).tolist(),
        )
        booster = lightgbm.train(options | {"boost_from_average": False}, rows, _TREES)
        step[~train] = scale * np.asarray(booster.predict(x[~train], num_threads=thread_count()))
        importance += booster.feature_importance("gain")
    return step, importance


def _remedies(checked: CheckedModel) -> list[Remedy]:
    """One remedy, which adds what the checks of nonlinearity and of interaction found."""
    curves = checked.once(nonlinearity.curves)[0][: nonlinearity.MAX_CURVES]  # `once` reuses those checks' searches
    pairs = checked.once(interaction.pairs)[0][: interaction.MAX_ADDED]
    if not curves and not pairs:
        return []
    with_interactions = interaction.crossed(checked, checked.formula, pairs)
    formula = curved(checked, with_interactions, (one.columns[0] for one in curves))
    added = " and ".join((["curves"] if curves else []) + (["interactions"] if pairs else []))
    return [Remedy(f"Add the leading {added}", "loss", {"formula": str(formula)})]
