"""The terms that selection chooses among, and which of them go together."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError, suggestion
from fitwell.design.build import learn_design
from fitwell.design.formula import Formula, label_of
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design, Factor, Numbers, Term
from fitwell.engine.multinomial_submodels import MultinomialSubmodels
from fitwell.engine.submodels import Submodels
from fitwell.learn.training import Training


@dataclass(frozen=True)
class Candidates:
    """A formula's terms, by their place in it.

    Term t brings the `columns[t]` of the design: its own, and those that mark its missing values. It may be in a model
    only beside its `margins[t]`, the terms that it contains. The `fixed` terms are in every model.
    """

    formula: Formula
    design: Design
    columns: list[Ints]
    margins: list[frozenset[int]]
    fixed: frozenset[int]

    @classmethod
    def of(cls, training: Training, preparation: Preparation | None, keep: Sequence[str] | str = ()) -> "Candidates":
        formula = training.formula
        place = {frozenset(term): t for t, term in enumerate(formula.terms)}
        parts = ([frozenset(c) for n in range(1, len(term)) for c in combinations(term, n)] for term in formula.terms)
        margins = [frozenset(place[part] for part in some if part in place) for some in parts]
        design = _self_contained(training, preparation, margins)
        groups = design.groups
        brought = {label: set[int]() for label in formula.labels}
        for term, span in design:
            if term.label in brought:
                marks = (f"missing({name})" for v in term.variables if isinstance(v, Numbers) for name in v.columns)
                brought[term.label].update(span, *(groups.get(mark, ()) for mark in marks if mark not in brought))
        columns = [np.array(sorted(brought[label]), int) for label in formula.labels]
        fixed = {_place(name, formula) for name in ([keep] if isinstance(keep, str) else keep or ())}
        return cls(formula, design, columns, margins, frozenset(fixed).union(*(margins[t] for t in fixed)))

    def submodels(self, training: Training) -> Submodels:
        task = training.task
        if task.linear_predictors > 1:
            return MultinomialSubmodels(training.blocks(self.design), task.family, len(task.classes))
        return Submodels(training.blocks(self.design), task.family)

    def columns_of(self, terms: Collection[int]) -> Ints:
        return np.unique(np.concatenate([np.arange(int(self.design.intercept)), *(self.columns[t] for t in terms)]))

    def labels(self, terms: Collection[int]) -> list[str]:
        return [label_of(self.formula.terms[t]) for t in sorted(terms)]

    def formula_of(self, terms: Collection[int]) -> Formula:
        if not terms and not self.formula.intercept:
            raise FitwellError("No term was selected, and the formula has no intercept. Add one, or `keep` a term.")
        return self.formula.with_terms(self.formula.terms[t] for t in sorted(terms))


def _self_contained(training: Training, preparation: Preparation | None, margins: list[frozenset[int]]) -> Design:
    """A factor's coding leans on the terms before it. Here it may lean only on its margins, as all others can leave."""
    formula = training.formula
    design = training.design(preparation)
    by_label: dict[str, list[Term]] = {}
    for term in design.terms:
        by_label.setdefault(term.label, []).append(term)
    for product, own in zip(formula.terms, margins, strict=True):
        label = label_of(product)
        has_factor = any(isinstance(v, Factor) for term in by_label.get(label, ()) for v in term.variables)
        if has_factor and not (formula.intercept and len(own) == 2 ** len(product) - 2):
            alone = formula.with_terms([*(formula.terms[t] for t in sorted(own)), product])
            by_label[label] = list(learn_design(alone, training.column_stats, preparation).only([label]).terms)
    return replace(design, terms=tuple(term for terms in by_label.values() for term in terms))


def _place(name: str, formula: Formula) -> int:
    labels = formula.labels
    if name in labels:
        return labels.index(name)
    for t, term in enumerate(formula.terms):
        if {atom.label for atom in term} == {part.strip() for part in str(name).split(":")}:
            return t
    raise FitwellError(f"`keep` names `{name}`, which is not a term of the formula. {suggestion(str(name), labels)}")
