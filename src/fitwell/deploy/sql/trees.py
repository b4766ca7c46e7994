"""Trees as CASE expressions."""

from collections.abc import Sequence

import numpy as np

from fitwell.deploy.sql.expressions import LARGEST, Expressions
from fitwell.design.terms import Factor
from fitwell.fitted.trees import TreeSum

MAX_DEPTH = 8  # SQL Server nests 10 CASEs, and SQLite's parser has a stack of 100
MAX_LIST = 3  # DuckDB turns each long IN list into a join
MAX_THRESHOLD = 1e305  # below the number that stands for a missing value


def tree_totals(sql: Expressions, trees: TreeSum, features: Sequence[str]) -> list[str]:
    """The sum for each class, or the only one, given the names of the trees' arguments."""
    nodes = trees.nodes
    writer = _Writer(sql, trees, features)
    parts = [[sql.value(base)] for base in trees.base]
    for k, column in enumerate(nodes.value.T):
        values = column.tolist()
        for root, output in zip(nodes.roots.tolist(), nodes.outputs.tolist(), strict=True):
            parts[output + k].append(writer.case(root, values))
    return [sql.program.sum(own) for own in parts]


class _Writer:
    """A node's smaller branch goes under WHEN, and the larger carries on in the same CASE. So a tree of n leaves nests
    at most log₂ n deep, however long its paths are.
    """

    def __init__(self, sql: Expressions, trees: TreeSum, features: Sequence[str]) -> None:
        self.sql = sql
        self.features = features
        self.variables = trees.variables
        self.nodes = trees.nodes
        self.feature = trees.nodes.feature.tolist()
        self.child = trees.nodes.child.tolist()
        self.leaves = [1] * len(self.feature)
        for node in np.flatnonzero(trees.nodes.feature >= 0)[::-1].tolist():
            self.leaves[node] = self.leaves[self.child[node]] + self.leaves[self.child[node] + 1]
        self._filled: dict[tuple[int, bool], str] = {}

    def case(self, node: int, values: list[float], depth: int = 0) -> str:
        if self.feature[node] >= 0 and depth == MAX_DEPTH:
            return self.sql.name(self.case(node, values))
        branches = []
        while self.feature[node] >= 0:
            left = self.child[node]
            right = self.leaves[left + 1] < self.leaves[left]
            branches.append(f"WHEN {self._goes(node, right)} THEN {self.case(left + right, values, depth + 1)}")
            node = left + (not right)
        leaf = self.sql.value(values[node])
        return f"CASE {' '.join(branches)} ELSE {leaf} END" if branches else leaf

    def _goes(self, node: int, right: bool) -> str:
        """The condition under which a row takes this side."""
        nodes = self.nodes
        j = self.feature[node]
        variable = self.variables[j]
        missing_right = bool(nodes.missing_right[node])
        if not isinstance(variable, Factor):
            threshold = self.sql.value(min(max(nodes.threshold[node], -MAX_THRESHOLD), MAX_THRESHOLD))
            return f"{self._feature(j, missing_right)} {'>' if right else '<='} {threshold}"
        first = nodes.first_level[node]
        place = self._feature(j, True)
        taken = [
            side == right for side in (*nodes.level_right[first : first + len(variable.levels)].tolist(), missing_right)
        ]
        for wanted, word in ((True, "IN"), (False, "NOT IN")):
            if 0 < taken.count(wanted) <= MAX_LIST:
                return f"{place} {word} ({', '.join(str(i + 1) for i, side in enumerate(taken) if side == wanted)})"
        return f"{self.sql.dialect.substring}('{''.join('01'[side] for side in taken)}', {place}, 1) = '1'"

    def _feature(self, j: int, missing_high: bool) -> str:
        """A number with its missing values at one end, or a level's place from 1, with the missing last."""
        if (j, missing_high) not in self._filled:
            sql = self.sql
            x = self.features[j]
            variable = self.variables[j]
            if isinstance(variable, Factor):
                count = len(variable.levels)
                filled = f"CASE WHEN {x} >= 0 AND {x} < {count} THEN CAST({x} AS INT) + 1 ELSE {count + 1} END"
            else:
                filled = f"COALESCE({x}, {sql.value(LARGEST if missing_high else -LARGEST)})"
            self._filled[j, missing_high] = sql.name(filled)
        return self._filled[j, missing_high]
