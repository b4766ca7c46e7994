"""Whether some terms say so nearly the same that their effects cannot be told apart."""

import numpy as np

from fitwell.assess.checks.checked_model import CheckedModel, Failed, NotApplicable, Passed
from fitwell.assess.checks.remedies import extended
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats, Ints
from fitwell.core.words import figure, listed
from fitwell.design.formula import Product, label_of
from fitwell.learn.inference.information import Information
from fitwell.learn.penalised.gam import GAM
from fitwell.table.source import rows_of

_HIGH = 10  # the usual rule of thumb for a variance inflation factor
_EXACT = 1e-9  # an eigenvalue below this is 0 but for rounding


def run(checked: CheckedModel) -> Passed | Failed:
    """The generalised VIF of each main effect, to the power 1 / df, so that it reads as a VIF does.

    Powers of one column count as one effect, and interactions are left out: both are collinear by construction, which
    harms nothing.
    """
    effects: dict[tuple[str, ...], list[Product]] = {}
    for term in checked.formula.terms:
        if len(term) == 1 and not term[0].is_penalised:
            effects.setdefault(term[0].columns, []).append(term)
    if isinstance(checked.estimator, GAM) and len(effects) < 2:
        raise NotApplicable("It needs two main effects that have no penalty.")
    blocks, correlation = _correlations(checked, list(effects.values()))
    terms = [effect for effect, block in zip(effects.values(), blocks, strict=True) if len(block)]
    if len(blocks := [block for block in blocks if len(block)]) < 2:
        raise NotApplicable("It needs two main effects that vary.")
    values, vectors = np.linalg.eigh(correlation)
    values = np.maximum(values, _EXACT)
    inverse = vectors / values @ vectors.T
    inflation = np.array([np.exp(np.linalg.slogdet(inverse[np.ix_(b, b)])[1] / len(b)) for b in blocks])
    worst = len(blocks) - 1 - int(np.argmax(inflation[::-1].astype(np.float32)))  # of equals, the last
    condition = float(np.sqrt(values[-1] / values[0]))
    label = label_of(terms[worst][0])
    evidence = {"vif": float(inflation[worst]), "condition_number": condition}
    figures = (
        f"The largest VIF is {figure(inflation[worst])}, of `{label}`, and the condition number is {figure(condition)}."
    )
    if inflation[worst] < _HIGH:
        return Passed(figures, evidence)
    if inflation[worst] > 0.01 / _EXACT:
        figures = f"`{label}` follows exactly from the others."
    high = [terms[place][0] for place in np.argsort(-inflation, kind="stable") if inflation[place] >= _HIGH]
    closeness = [np.abs(correlation[np.ix_(blocks[worst], block)]).max() for block in blocks]
    partner = max((place for place in range(len(blocks)) if place != worst), key=closeness.__getitem__)
    formula = checked.formula
    dropped = formula.with_terms(term for term in formula.terms if not set(term) & {t[0] for t in terms[worst]})
    remedies = [Remedy(f"Drop `{label}`", "simplicity", {"formula": str(dropped)})]
    (a,) = terms[partner][0]
    (b,) = terms[worst][0]
    numbers = {term.label for term in checked.linear.design.terms if not term.is_coded}
    if len(blocks[worst]) == len(blocks[partner]) == 1 and {a.label, b.label} <= numbers:
        sign = "+" if correlation[blocks[worst][0], blocks[partner][0]] > 0 else "-"
        rest = dropped.with_terms(term for term in dropped.terms if a not in term)
        combined = extended(checked, rest, [f"I(scale({a}) {sign} scale({b}))"])
        remedies.append(Remedy(f"Combine `{a.label}` and `{b.label}`", "simplicity", {"formula": str(combined)}))
    return Failed(
        f"The other terms nearly determine {listed(map(label_of, high))}, so such coefficients are unstable, though "
        f"predictions for rows like these are not. {figures} The nearest to it is `{a.label}`.",
        "Drop or combine terms, or shrink them with fw.ElasticNet. Do not read those coefficients one by one.",
        evidence,
        tuple(remedies),
        tuple(dict.fromkeys(name for (atom,) in high for name in atom.columns)),
    )


def _correlations(checked: CheckedModel, effects: list[list[Product]]) -> tuple[list[Ints], Floats]:
    """Each effect's columns, made orthonormal among themselves, and the correlations of all under the fit's weights."""
    linear = checked.linear
    information = Information.of(checked.family, linear, rows_of(checked.sample.frame))
    gram = information.sums.gram
    spans = linear.design.groups
    scales = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    if linear.design.intercept:
        gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
    gram = gram / scales / scales[:, None]
    bases = []
    for effect in effects:
        columns = np.array([column for term in effect for column in spans[label_of(term)]], int)
        values, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)])
        basis = np.zeros((len(gram), np.count_nonzero(values > _EXACT)))
        basis[columns] = vectors[:, values > _EXACT] / np.sqrt(values[values > _EXACT])
        bases.append(basis)
    whole = np.hstack([np.zeros((len(gram), 0)), *bases])
    blocks = np.split(np.arange(whole.shape[1]), np.cumsum([basis.shape[1] for basis in bases], dtype=int))[:-1]
    return list(blocks), whole.T @ gram @ whole
