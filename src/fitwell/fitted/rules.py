"""A single tree in words."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.links import LINKS
from fitwell.core.words import figure
from fitwell.design.rounding import value_text
from fitwell.design.terms import Factor, Variable
from fitwell.fitted.model import Model
from fitwell.fitted.trees import ABOVE_ALL, Trees


@dataclass(frozen=True)
class Branch:
    """A node: the `answer` to its parent's `question` that leads here, and the `rule` that its rows meet.

    `mean` is its prediction at exposure 1 and offset 0, with an entry for each of more than two classes. `outcome` says
    the same in words. A leaf has no question and no children.
    """

    rule: str
    answer: str
    question: str
    rows: int
    mean: tuple[float, ...]
    outcome: str
    children: tuple["Branch", ...]

    @property
    def leaves(self) -> list["Branch"]:
        return [leaf for child in self.children for leaf in child.leaves] or [self]


@dataclass(frozen=True)
class _Range:
    """The values of one feature that reach a node: `levels` of a factor, or numbers above `low` and up to `high`."""

    levels: tuple[str, ...] | None
    missing: bool
    is_date: bool
    low: float = -inf
    high: float = inf

    def __str__(self) -> str:
        if self.levels is not None:
            names = [*self.levels, *(["missing"] if self.missing else [])]
            return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        if self.low >= ABOVE_ALL:
            return "missing"
        above, up_to = ("after", "up to") if self.is_date else ("above", "at most")
        ends = [
            f"{word} {value_text(end, self.is_date)}"
            for word, end in ((above, self.low), (up_to, self.high))
            if abs(end) < ABOVE_ALL
        ]
        return " and ".join(ends) + (" (or missing)" if self.missing else "") if ends else "not missing"


def outline(model: Model, trees: Trees, rows: Ints, incomplete: Collection[int]) -> Branch:
    """A model of one tree, given each node's training `rows`. Missing values are spoken of for the `incomplete`
    features.
    """
    nodes = trees.nodes
    eta = LINKS[trees.link].eta(trees.base + nodes.value)
    means = model.task.family.mean(eta)

    def everything(j: int, variable: Variable) -> _Range:
        is_date = model.inputs.kinds.get(variable.label) == "date"
        return _Range(variable.levels if isinstance(variable, Factor) else None, j in incomplete, is_date)

    def narrowed(node: int, values: _Range, right: bool) -> _Range:
        variable = trees.variables[nodes.feature[node]]
        threshold = float(nodes.threshold[node])
        values = replace(values, missing=values.missing and bool(nodes.missing_right[node]) == right)
        if isinstance(variable, Factor):
            sides = dict(zip(variable.levels, nodes.level_right[nodes.first_level[node] :], strict=False))
            return replace(values, levels=tuple(level for level in values.levels or () if sides[level] == right))
        return replace(values, low=threshold) if right else replace(values, high=min(threshold, values.high))

    def branch(node: int, known: dict[int, _Range], answer: str) -> Branch:
        children = []
        question = ""
        if (j := int(nodes.feature[node])) >= 0:
            question = trees.variables[j].label
            before = known.get(j, everything(j, trees.variables[j]))
            for right in (False, True):
                said = str(narrowed(node, replace(before, low=-inf, high=inf), right))
                children.append(branch(nodes.child[node] + right, known | {j: narrowed(node, before, right)}, said))
        rule = "; ".join(f"{trees.variables[j].label} is {values}" for j, values in known.items()) or "all rows"
        mean = means[node]
        return Branch(
            rule, answer, question, int(rows[node]), tuple(mean.tolist()), _outcome(model, mean), (*children,)
        )

    return branch(0, {}, "")


def _outcome(model: Model, mean: Floats) -> str:
    task = model.task
    if not task.family.has_classes:
        return figure(float(mean[0]))
    label = task.classes[int(np.argmax(mean)) if task.outputs > 1 else -1] if task.classes else ""
    return f"{figure(100 * float(mean.max()), 2 + (mean.max() > 0.99))}% {label}".strip()
