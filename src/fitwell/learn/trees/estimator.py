"""What the tree, the forest and the booster share: their rows in memory, and the model of one mean."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.core.errors import require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.core.links import LINKS
from fitwell.core.words import listed
from fitwell.design.calendar import recurring_parts
from fitwell.design.functions import variable
from fitwell.design.nodes import Column, call
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Factor, Numbers, Variable
from fitwell.engine.newton import solve
from fitwell.engine.parameters import solve_with_parameters
from fitwell.engine.problem import Problem
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.trees import Nodes, Trees, feature_matrix, level_counts
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.table.source import KEY, Local

MAX_LEVELS = 1000  # of one factor; a judgement, beyond which the smallest are pooled
_MANY_LEVELS = 10  # from here a factor offers over 500 splits, and is favoured by chance


@dataclass(frozen=True, eq=False)
class TreeData:
    """The rows that trees grow from. `x` is their `feature_matrix`."""

    training: Training
    variables: tuple[Variable, ...]
    frame: pl.DataFrame
    x: Floats
    findings: list[Finding]

    @classmethod
    def of(cls, training: Training, preparation: Preparation, most_rows: int, seed: int) -> "TreeData":
        """Every column or call in the formula is a feature, and so is each recurring part of a date.

        Trees find interactions themselves, so `a:b` is `a + b`.
        """
        sample = training.sample(most_rows, seed)
        findings = []
        if sample is not training:
            message = f"The model learned from a random sample of {sample.count:,} of the {training.count:,} rows."
            evidence = {"rows": float(training.count), "sample": float(sample.count)}
            findings.append(Finding("sampled", "info", message, "Raise `most_rows` to use more.", evidence=evidence))
        variables: list[Variable] = []
        for atom in dict.fromkeys(atom for term in training.formula.terms for atom in term):
            built = variable(atom, sample.column_stats, preparation)
            if isinstance(built, Factor):
                variables.append(built)
            else:
                variables += [Numbers(name, (node,)) for name, node in zip(built.names, built.nodes, strict=True)]
            if atom.is_column and training.inputs.kinds[atom.label] == "date":
                dates = Column(atom.label)
                parts = recurring_parts(sample.column_stats, dates)
                variables += [Numbers(f"{part}({atom})", (call(part, dates),)) for part in parts]
        frame = sample.frame()
        return cls(sample, tuple(variables), frame, feature_matrix(variables, frame), findings)

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.training.task, self.frame)

    @property
    def levels(self) -> Ints:
        return level_counts(self.variables)

    @property
    def separate(self) -> int:
        """How many rows, or groups, can be put in different folds."""
        return self.frame[KEY].n_unique() if KEY in self.frame.columns else len(self.frame)

    def model(self, trees: Trees, family: Family) -> Model:
        model = self.training.model(trees)
        return replace(model, task=replace(model.task, family=family))


@dataclass(eq=False, repr=False)
class TreeEstimator(Estimator):
    """Numbers keep their missing values, and each split learns where to send them. Above `most_rows` rows, a sample of
    that size is learned from.
    """

    _: KW_ONLY
    most_rows: int = 1_000_000
    seed: int = 0

    def _keeps_missing(self) -> bool:
        return True

    def _tree_data(self, training: Training, thin: int = 10) -> TreeData:
        require_whole("most_rows", self.most_rows, 1)
        require_whole("seed", self.seed, 0, 2**30)
        preparation = self.preparation or self._default_preparation(thin)
        return TreeData.of(training, replace(preparation, impute="none"), self.most_rows, self.seed)

    def _default_preparation(self, thin: int) -> Preparation:
        return Preparation(thin=thin, most_levels=MAX_LEVELS)

    @property
    def trees_(self) -> Trees:
        assert isinstance(self.model.predictor, Trees)
        return self.model.predictor


def null_eta(family: Family, y: Floats, weight: Floats, offset: Floats) -> float:
    """The η, without the offset, of the model that has one mean."""
    return float(solve(_flat(y, weight, offset), family).coefficients[0])


def with_parameters(family: Family, y: Floats, weight: Floats, mean: Floats) -> Family:
    """The family with any parameter that it estimates, such as θ, fitted to the spread about these means."""
    if not family.estimates_parameter or not y.any():
        return family
    link = "log" if family.support.is_count else family.link  # under which a change of level leaves every mean valid
    offset = LINKS[link].eta(mean)
    return replace(solve_with_parameters(_flat(y, weight, offset), replace(family, link=link))[1], link=family.link)


def _flat(y: Floats, weight: Floats, offset: Floats) -> Problem:
    return Problem.of(Local([Block(Layout(), (), (), y, weight, offset)]))


def averaged_upward(nodes: Nodes, values: Floats, weight: Floats) -> Floats:
    """One tree's leaf values, with each other node's set to the weighted mean of its children's."""
    values = values.copy()
    for node in np.flatnonzero(nodes.feature >= 0)[::-1]:
        left = nodes.child[node]
        right = nodes.child[node] + 1
        values[node] = (weight[left] * values[left] + weight[right] * values[right]) / (weight[left] + weight[right])
    return values


def many_levels(trees: Trees) -> list[Finding]:
    """A factor of L levels offers 2^(L - 1) - 1 splits where a number offers one for each value, so it wins by chance
    more often.
    """
    counts = level_counts(trees.variables)
    wide = [j for j in trees.used if counts[j] >= _MANY_LEVELS]
    if not wide:
        return []
    named = listed((f"`{trees.variables[j].label}` ({counts[j]:,} levels)" for j in wide), quote="")
    message = (
        f"The model splits on {named}. Many levels can be divided in so many ways that such a column is favoured in "
        "the search, and may be chosen by chance."
    )
    columns = tuple(dict.fromkeys(name for j in wide for name in trees.variables[j].columns))
    remedy = "Trust those splits only as far as held-out rows do, or merge levels first."
    return [Finding("many-levels", "info", message, remedy, columns, {"levels": float(counts[wide].max())})]
