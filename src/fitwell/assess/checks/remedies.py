"""Remedies that several checks propose."""

from collections.abc import Iterable

import numpy as np

from fitwell.assess.checks.checked_model import CheckedModel
from fitwell.assess.diagnostics.remedies import LogTargetRemedy, Remedy
from fitwell.core.families import FAMILIES
from fitwell.core.families.support import POSITIVE
from fitwell.core.words import counted
from fitwell.design.formula import Formula, Product, parse, quoted
from fitwell.design.penalised.calls import USUAL_KNOTS
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.values import numbers

_MAX_LEFT_OUT = 50  # rows; a judgement: more than that are a part of the data, not outliers


def extended(checked: CheckedModel, formula: Formula, terms: Iterable[str]) -> Formula:
    return parse(" + ".join([str(formula), *terms]), list(checked.training.column_stats.schema))


def numeric(checked: CheckedModel) -> list[str]:
    """The model's columns that it takes as numbers."""
    design = checked.linear.design
    names = (
        name for term in design.terms for part in term.variables if part.kind == "numbers" for name in part.columns
    )
    smooths = [term[0] for term in checked.formula.terms if term[0].function == "s"]
    curved = {atom.columns[0] for atom in smooths if len(atom.columns) == 1}
    return [
        name for name in dict.fromkeys(names) if not checked.training.column_stats.is_text(name) and name not in curved
    ]


def without_effect(formula: Formula, name: str) -> Formula:
    """The formula without the plain terms that are made of this column alone."""

    def is_effect(term: Product) -> bool:
        return not term[0].is_penalised and {column for atom in term for column in atom.columns} == {name}

    return formula.with_terms(term for term in formula.terms if not is_effect(term))


def curved(checked: CheckedModel, formula: Formula, names: Iterable[str]) -> Formula:
    """Each column gets a smooth in a GAM and a natural spline in a GLM, or hinges if an interaction needs its line."""
    design = checked.linear.design
    terms = []
    for name in names:
        values = numbers(checked.sample.frame[name])
        values = values[~np.isnan(values)]
        if any(len(term) > 1 and name in atom.columns for term in formula.terms for atom in term):
            knots = sorted({float(f"{knot:.6g}") for knot in [*np.quantile(values, [0.25, 0.75]), values.mean()]})
            terms.append(f"hinge({quoted(name)}, {[k for k in knots if values.min() < k < values.max()] or knots})")
            continue
        width = sum(term.width for term in design.terms if term.columns == [name] and term.label in formula.labels)
        formula = without_effect(formula, name)
        distinct = len(np.unique(values))
        if checked.is_glm:
            terms.append(f"ns({quoted(name)}, df={min(width + 3, distinct - 1)})")
        else:
            terms.append(f"s({quoted(name)})" if distinct >= USUAL_KNOTS else f"s({quoted(name)}, k={distinct})")
    return extended(checked, formula, terms)


def other_scales(checked: CheckedModel) -> list[Remedy]:
    """For a positive target of a Gaussian model: the gamma family, and least squares on the logarithm."""
    task = checked.task
    response = checked.formula.response
    if (
        not task.family.has_constant_variance
        or checked.residuals.y.min() <= 0
        or (task.offset and task.family.link != "log")
    ):
        return []
    remedies = [Remedy("Use the gamma family, with a log link", "likelihood", {"family": "gamma", "link": None})]
    if task.family.is_least_squares and response is not None and response.is_column:
        formula = f"log({response}){str(checked.formula).removeprefix(str(response))}"
        remedies.append(
            LogTargetRemedy(f"Model the logarithm of `{response.label}`", "likelihood", {"formula": formula})
        )
    return remedies


def other_skew(checked: CheckedModel) -> list[Remedy]:
    """For positive amounts: the other families that have those, and this link."""
    family = checked.family
    if family.support != POSITIVE:
        return []
    others = [kind.name for kind in FAMILIES.values() if kind.support == POSITIVE and family.link in kind.links]
    return [Remedy(f"Use the {name} family", "likelihood", {"family": name}) for name in others if name != family.name]


def has_robust_errors(checked: CheckedModel) -> bool:
    return any(option not in (None, "classical") for option in checked._covariance_options)


def robust_errors(checked: CheckedModel) -> list[Remedy]:
    if has_robust_errors(checked):
        return []
    if checked.task.group:
        return [Remedy(f"Cluster the errors by `{checked.task.group}`", "errors", {"cov": "cluster"})]
    return [Remedy("Use robust (HC3) errors", "errors", {"cov": "HC3"})]


def negative_binomial(checked: CheckedModel) -> list[Remedy]:
    if not checked.family.support.is_count or checked.family.extra_parameters:
        return []
    return [Remedy("Use the negative binomial family", "likelihood", {"family": "negative_binomial"})]


def leaving_out(checked: CheckedModel, places: Iterable[int]) -> Remedy:
    """`places` are among the residuals, with the worst first."""
    rows = sorted(checked.residuals.row[list(places)[:_MAX_LEFT_OUT]].tolist())
    which = f"row {rows[0]}" if len(rows) == 1 else f"the worst {counted(len(rows), 'row')}"
    return Remedy(f"Leave out {which}", "estimates", without=tuple(rows))


def named_rows(checked: CheckedModel, places: Iterable[int]) -> OffendingRows:
    rows = checked.residuals.row[list(places)].tolist()
    return OffendingRows(len(rows), tuple(rows[:3]))
