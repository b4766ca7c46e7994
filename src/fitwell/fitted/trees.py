"""The one stored form of a tree, a forest and a booster."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import inf, log2
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import expit, logit

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.families import Family
from fitwell.core.links import LINKS
from fitwell.design.graph import Graph
from fitwell.design.nodes import DATE_PARTS, Call, Column, Lookup, Node, evaluate, parts_of, with_parts
from fitwell.design.terms import Factor, Numbers, Variable
from fitwell.design.underlying import within
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.predictor import Predictor

ABOVE_ALL = 1e300  # the threshold of a split that parts the missing from all numbers
GENERATED_COST = 10  # in steps down a tree: about those of a look-up's binary search
MAX_GENERATED_ROWS = 32_768  # at a time, so that a hundred generated features take 26 MB


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of any number of trees. Tree t starts at `roots[t]`, and its nodes lie before the next root.

    A leaf has `feature` -1. From any other node a row goes left to `child`, or right to `child + 1`. It goes right:

    - if its feature is missing, when `missing_right`;
    - on a factor, when `level_right[first_level + its level's place]`;
    - on a number (`first_level` is -1), when that is above `threshold`, in double precision.

    Each node has a row of `value`: one number, which tree t adds to column `outputs[t]`, or one for every class.
    """

    roots: Ints
    outputs: Ints
    feature: Ints
    child: Ints
    threshold: Floats
    missing_right: Mask
    first_level: Ints
    level_right: Mask
    value: Floats

    @property
    def splits(self) -> tuple[Ints, Ints, Floats, Mask, Ints, Mask]:
        return self.feature, self.child, self.threshold, self.missing_right, self.first_level, self.level_right

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.feature < 0))

    @property
    def leaf_values(self) -> int:
        return self.leaves * int(self.value.shape[1])

    def first(self, trees: int) -> "Nodes":
        """The first so many trees."""
        if trees >= len(self.roots):
            return self
        end = self.roots[trees]
        later = self.first_level[end:]
        levels = later[later >= 0].min(initial=len(self.level_right))
        ends = {"roots": trees, "outputs": trees, "level_right": levels}
        return Nodes(*(getattr(self, field.name)[: ends.get(field.name, end)] for field in fields(self)))

    def renumbered(self, places: Ints) -> "Nodes":
        """With feature `places[j]` wherever it had feature j."""
        return replace(self, feature=np.append(places, -1)[self.feature])

    @classmethod
    def join(cls, parts: Sequence["Nodes"]) -> "Nodes":
        moved = []
        nodes = 0
        levels = 0
        for part in parts:
            child = np.where(part.feature < 0, 0, part.child + nodes)
            first_level = np.where(part.first_level < 0, -1, part.first_level + levels)
            moved.append(replace(part, roots=part.roots + nodes, child=child, first_level=first_level))
            nodes = nodes + len(part.feature)
            levels = levels + len(part.level_right)
        return cls(*(np.concatenate([getattr(part, field.name) for part in moved]) for field in fields(cls)))

    def fit_together(self, levels: Ints, width: int) -> bool:
        """Whether every path ends, and stays within the arrays, given each feature's number of levels."""
        count = self.feature.size
        inner = np.flatnonzero(self.feature >= 0)
        if not (
            all(array.shape == (count,) for array in self.splits[:-1])
            and self.roots.ndim == self.level_right.ndim == 1
            and self.outputs.shape == self.roots.shape
            and self.value.ndim == 2
            and len(self.value) == count
            and (self.feature < len(levels)).all()
        ):
            return False
        child = self.child[inner]
        first = self.first_level[inner]
        needed = levels[self.feature[inner]]
        return bool(
            ((self.roots >= 0) & (self.roots < count)).all()
            and ((self.outputs >= 0) & (self.outputs <= width - self.value.shape[1])).all()
            and ((child > inner) & (child < count - 1)).all()
            and np.where(needed > 0, (first >= 0) & (first <= len(self.level_right) - needed), first < 0).all()
        )


@dataclass(frozen=True, eq=False)
class TreeSum:
    """`base` plus a row's leaves, with a column for each number in `base`. As a step of a graph, it is an operator."""

    variables: tuple[Variable, ...]
    nodes: Nodes
    base: Floats

    @property
    def arguments(self) -> list[Node]:
        return [variable.nodes[0] for variable in self.variables]

    def evaluate(self, frame: pl.DataFrame) -> list[Floats]:
        return list(self.total(feature_matrix(self.variables, frame)).T)

    def total(self, x: Floats) -> Floats:
        """For the rows of a `feature_matrix`."""
        from fitwell.engine.leaf_masks import added_by_masks
        from fitwell.engine.traversal import add_leaves

        total = np.tile(self.base, (len(x), 1))
        trees = (self.nodes.roots, self.nodes.outputs, self.nodes.splits, self.nodes.value)
        if not added_by_masks(total, x, level_counts(self.variables), *trees):
            add_leaves(total, x, *trees)
        return total


@dataclass(frozen=True, eq=False)
class Trees(Predictor):
    """η = g(`base` + the sum of a row's leaves), with the sum first held within `limits`, if there are any.

    Feature j is `variables[j]`: one number, or a factor. `link` names g. A booster adds on the scale of η, so its g is
    the identity. A tree or a forest adds means, each already divided by the number of trees, so its g is the family's
    link ("softmax" takes logs). `base` has one number, or one for each of more than two classes.

    The `generated` features are numbered after the variables. They read no column of the table, but the variables'
    values, as `given_feature`s.
    """

    variables: tuple[Variable, ...]
    nodes: Nodes
    base: Floats
    link: str = "identity"
    limits: tuple[float, float] | None = None
    generated: tuple[Numbers, ...] = ()
    kind: Literal["trees"] = "trees"

    def __post_init__(self) -> None:
        # The kernels check no index, and a file can be damaged.
        sound = all(v.levels if isinstance(v, Factor) else len(v.nodes) == 1 for v in self.features)
        places = {given_feature(j).name for j in range(len(self.variables))}
        sound = sound and all(places.issuperset(feature.columns) for feature in self.generated)
        sound = sound and self.link in LINKS and self.base.ndim == 1 and len(self.base) > 0
        if not (sound and self.nodes.fit_together(level_counts(self.features), len(self.base))):
            raise ValueError("the trees do not fit together")

    @property
    def features(self) -> tuple[Variable, ...]:
        return (*self.variables, *self.generated)

    def sources(self, feature: int) -> list[int]:
        """The variables that a feature is made of."""
        return [feature] if feature < len(self.variables) else list(map(int, self.features[feature].columns))

    def pruned(self) -> "Trees":
        """Without the generated features that no node splits."""
        given = len(self.variables)
        kept = [*range(given), *(j for j in self.used if j >= given)]
        nodes = self.nodes.renumbered(np.searchsorted(kept, np.arange(len(self.features))))
        return replace(self, nodes=nodes, generated=tuple(self.generated[j - given] for j in kept[given:]))

    @property
    def used(self) -> list[int]:
        """The features that some node splits."""
        return np.flatnonzero(np.bincount(self.nodes.feature + 1)[1:]).tolist()

    @property
    def expressions(self) -> list[Node]:
        return [node for variable in self.variables for node in variable.nodes]

    @property
    def extrapolated(self) -> list[Node]:
        """No split lies beyond the training range, so trees tell such values apart only by a part of a date, or by a
        feature that is generated from them.
        """
        combined = {int(name) for feature in self.generated for name in feature.columns}
        return [node for j, node in enumerate(self.expressions) if j in combined or _has_date_part(node)]

    @property
    def averages_means(self) -> bool:
        return self.link != "identity"

    @property
    def cost(self) -> float:
        trees = max(len(self.nodes.roots), 1)
        return trees * (1 + log2(1 + self.nodes.leaves / trees)) + GENERATED_COST * len(self.generated)

    @property
    def parameters(self) -> int:
        parts = (part for feature in self.generated for part in within(feature.nodes[0]))
        return self.nodes.leaf_values + sum(len(part.keys) for part in parts if isinstance(part, Lookup))

    def eta(self, frame: pl.DataFrame) -> Floats:
        return self._squeezed(self._linked(self.total(feature_matrix(self.variables, frame))))

    def total(self, x: Floats) -> Floats:
        """For the rows of the variables' `feature_matrix`."""
        trees = TreeSum(self.features, self.nodes, self.base)
        if not self.generated:
            return trees.total(x)
        parts = np.array_split(x, 1 + len(x) // MAX_GENERATED_ROWS)
        return np.concatenate([trees.total(with_generated(part, self.generated)) for part in parts])

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        """Each split's column is credited with the change of value that the split brings. Where g is not the identity,
        a row's credits are then stretched alike, so that they add up on the scale of η. The credit of a generated
        feature is shared equally by the variables that it is made of.
        """
        from fitwell.engine.traversal import add_steps

        nodes = self.nodes
        start = self.base.copy()
        np.add.at(start, nodes.outputs[:, None] + np.arange(nodes.value.shape[1]), nodes.value[nodes.roots])
        steps = np.zeros((len(frame), len(self.features), len(start)))
        x = with_generated(feature_matrix(self.variables, frame), self.generated)
        add_steps(steps, x, nodes.roots, nodes.outputs, nodes.splits, nodes.value)
        base = self._linked(start)
        if self.link != "identity" or self.limits:
            moved = steps.sum(axis=1)
            moved = np.where(np.abs(moved) > 1e-9 * np.abs(start), moved, 1e-9 * np.abs(start) + 1e-300)
            steps *= ((self._linked(start + moved) - base) / moved)[:, None]
        parts: dict[str, Floats] = {}
        columns = {}
        for j in self.used:
            sources = self.sources(j)
            for source in sources:
                name = ", ".join(self.variables[source].columns)
                columns[name] = self.variables[source].columns
                parts[name] = parts.get(name, 0) + self._squeezed(steps[:, j]) / len(sources)
        return Contributions(self._squeezed(base), parts, columns)

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "Trees":
        value = self.nodes.value
        if not self.averages_means:
            trees = self._with_values(stretch * value, stretch * self.base + shift)
            if self.limits is None:
                return trees
            low, high = sorted(float(stretch * end + shift) for end in self.limits)
            return replace(trees, limits=(low, high))
        if family.support.is_proportion and len(self.base) == 1:  # each tree holds its share of a probability
            count = len(self.nodes.roots)
            log_odds = logit(np.clip(self.base + count * value, 0, 1))
            return self._with_values(expit(log_odds + shift) / count, np.zeros(1))
        # The classes' probabilities are rescaled to add up to 1, so only the differences of their shifts count.
        factors = np.exp(shift - shift.max() if len(self.base) > 1 else shift)
        return self._with_values(value * factors, self.base * factors)

    def lower(self, graph: Graph) -> list[Node]:
        def computed(variable: Variable) -> Variable:
            value = graph.add(variable.nodes[0])
            return replace(variable, code=value) if isinstance(variable, Factor) else replace(variable, nodes=(value,))

        def linked(total: Node) -> Node:
            low, high = self.limits or (-inf, inf)
            total = graph.call("max", total, low) if low > -inf else total
            total = graph.call("min", total, high) if high < inf else total
            return LINKS[self.link].eta_expression(graph.call, total)

        def generated(feature: Numbers) -> Variable:
            node = _reading(feature.nodes[0], [variable.nodes[0] for variable in given])
            return computed(replace(feature, nodes=(node,)))

        given = list(map(computed, self.variables))
        trees = TreeSum((*given, *map(generated, self.generated)), self.nodes, self.base)
        return [linked(total) for total in graph.apply(trees, len(self.base))]

    def _with_values(self, value: Floats, base: Floats) -> "Trees":
        return replace(self, nodes=replace(self.nodes, value=value), base=base)

    def _linked(self, total: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return LINKS[self.link].eta(total if self.limits is None else np.clip(total, *self.limits))

    def _squeezed(self, values: Floats) -> Floats:
        return values if len(self.base) > 1 else values[..., 0]


def _has_date_part(node: Node) -> bool:
    return any(isinstance(part, Call) and part.function in DATE_PARTS for part in within(node))


def level_counts(variables: Sequence[Variable]) -> Ints:
    """Each feature's number of levels, which is 0 for a number."""
    return np.array([len(v.levels) if isinstance(v, Factor) else 0 for v in variables], np.int64)


def feature_matrix(variables: Sequence[Variable], frame: pl.DataFrame) -> Floats:
    """A column for each feature: its number, or its place among the factor's levels. NaN is missing."""
    x = np.empty((len(frame), len(variables)))
    for j, variable in enumerate(variables):
        if isinstance(variable, Factor):
            code = evaluate(variable.code, frame)
            x[:, j] = np.where((code >= 0) & (code < len(variable.levels)), code, np.nan)
        else:
            x[:, j] = evaluate(variable.nodes[0], frame)
    return x


def given_feature(place: int) -> Column:
    """How a generated feature refers to a variable."""
    return Column(str(place))


def by_place(x: Floats) -> pl.DataFrame:
    """A `feature_matrix` as the frame that generated features read."""
    return pl.DataFrame({given_feature(j).name: values for j, values in enumerate(x.T)})


def with_generated(x: Floats, generated: Sequence[Numbers]) -> Floats:
    """A `feature_matrix`, and then a column for each generated feature."""
    return np.hstack([x, feature_matrix(generated, by_place(x))]) if generated else x


def _reading(node: Node, values: Sequence[Node]) -> Node:
    """A generated feature's node, with the variables' `values` in place of their `given_feature`s."""
    if isinstance(node, Column):
        return values[int(node.name)]
    return with_parts(node, [_reading(part, values) for part in parts_of(node)])


def midpoints(low: Floats, high: Floats) -> Floats:
    """Thresholds that send `low` left and `high` right, even where no number lies between the two."""
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)
