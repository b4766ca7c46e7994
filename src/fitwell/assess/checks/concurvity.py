"""Whether a smooth says so nearly the same as other terms that their shapes cannot be told apart."""

import numpy as np

from fitwell.assess.checks.checked_model import CheckedModel, Failed, NotApplicable, Passed
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats, Ints
from fitwell.core.words import listed
from fitwell.design.formula import label_of

HIGH = 0.9  # which is a VIF of 10
MIN_EDF = 0.1  # a smooth with less has been shrunk away
MIN_SPARE_ROWS = 8  # beside the other terms' coefficients, which would otherwise explain anything
_ROUNDING = 1e-10  # an eigenvalue below this is 0 but for rounding


def run(checked: CheckedModel) -> Passed | Failed:
    """The share of each term's fitted effect that the other terms' bases could give, with the adjustment of R² for
    their number. It is mgcv's "observed" concurvity.

    Random effects are left out, and so are pairs of terms with a column in common: both overlap by construction.
    """
    fitted = checked.gam.fitted_
    design = fitted.design
    spans = {label: np.array(span, int) for label, span in design.plain.groups.items()}
    smooths = [smooth for smooth in design.smooths if fitted.freedom[design.spans[smooth]].sum() > MIN_EDF]
    spans |= {smooth.label: design.spans[smooth] for smooth in smooths}
    columns = {label: set(design.stored.only([label]).columns) for label in spans}
    gram = fitted.posterior.quadratic.gram.dense[: design.shape.random, : design.shape.random]
    if design.plain.intercept:
        gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]

    def share(label: str, others: list[str]) -> float:
        return _explained(gram, fitted.fit.beta, spans[label], [spans[other] for other in others], fitted.rows)

    curved = {smooth.label for smooth in smooths}
    rivals = {label: [other for other in spans if columns[label].isdisjoint(columns[other])] for label in spans}
    shares = {label: share(label, others) for label, others in rivals.items() if others and curved & {label, *others}}
    if not (shares := {label: value for label, value in shares.items() if np.isfinite(value)}):
        raise NotApplicable("It needs a smooth, a term of other columns, and more rows than coefficients.")
    worst = max(reversed(shares), key=lambda label: round(shares[label], 6))  # of equals, the last
    evidence = {"concurvity": shares[worst]}
    figures = f"The other terms could give {shares[worst]:.0%} of the effect of `{worst}`"
    if shares[worst] < HIGH:
        return Passed(f"{figures}, and no more of any other.", evidence)
    partner = max(rivals[worst], key=lambda other: np.nan_to_num(share(worst, [other])))
    remedies = []
    for label in (worst, partner):
        if label in checked.formula.labels:
            formula = checked.formula.with_terms(term for term in checked.formula.terms if label_of(term) != label)
            remedies.append(Remedy(f"Drop `{label}`", "simplicity", {"formula": str(formula)}))
    return Failed(
        f"{listed([worst, partner])} are confounded. {figures}, so their shapes and tests are unstable, though "
        "predictions for rows like these are not.",
        "Drop one, or let the fit choose with select=True. Do not read those effects one by one.",
        evidence,
        tuple(remedies),
        tuple(sorted(columns[worst] | columns[partner])),
    )


def _explained(gram: Floats, beta: Floats, own: Ints, spans: list[Ints], rows: int) -> float:
    """Adjusted R² of a term's effect on other terms' columns, from their centred X'WX."""
    others = np.concatenate(spans)
    total = beta[own] @ gram[np.ix_(own, own)] @ beta[own]
    lengths = np.sqrt(np.maximum(np.diag(gram)[others], np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(gram[np.ix_(others, others)] / lengths / lengths[:, None])
    kept = values > _ROUNDING
    spare = rows - 1 - kept.sum()
    if not total > 0 or spare < MIN_SPARE_ROWS:
        return np.nan
    scores = (gram[np.ix_(others, own)] @ beta[own] / lengths) @ vectors[:, kept]
    left = 1 - np.sum(scores**2 / values[kept]) / total
    return float(np.clip(1 - left * (rows - 1) / spare, 0, 1))
