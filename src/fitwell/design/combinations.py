"""Principal components and clusters of standardised numbers, frozen as arithmetic."""

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice
from fitwell.design.arithmetic import balanced, cached_by_statistics, linear, sampled, values_of
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.nodes import Lookup, Node, call
from fitwell.design.preparation import CENTRE_LINKAGES, MAX_CLUSTERS
from fitwell.design.terms import Factor
from fitwell.engine.geometry import distinct_rows, k_means, linked_centres, principal_axes

_RESTARTS = 10  # of k-means, against a poor local minimum: the customary number
MAX_LINKED_ROWS = 5000  # whose distances take 100 MB


def component(column_stats: ColumnStatistics, nodes: tuple[Node, ...], number: int) -> Node:
    """Σ v_j (x_j − mean_j) / deviation_j, where v is an eigenvector of the correlation matrix."""
    axes = _axes(column_stats, nodes)
    mean, spread = _standard(column_stats, nodes)
    if not 1 <= number <= len(axes):
        raise FitwellError(f"these columns have {len(axes)} components that vary, numbered from 1. Ask for fewer")
    weights = axes[number - 1] / spread
    return linear(-weights @ mean, weights, nodes)


def distance(column_stats: ColumnStatistics, nodes: tuple[Node, ...], number: int, k: int, linkage: str | None) -> Node:
    """The Euclidean distance, in standard deviations, to the centre of one of k clusters."""
    centres = _centres(column_stats, nodes, k, linkage)
    mean, spread = _standard(column_stats, nodes)
    if not 1 <= number <= k:
        raise FitwellError(f"the clusters are numbered from 1 to {k}")
    places = zip(nodes, (mean + spread * centres[number - 1]).tolist(), spread.tolist(), strict=True)
    return call("sqrt", balanced("+", [call("**", call("/", call("-", x, at), unit), 2) for x, at, unit in places]))


def cluster(
    column_stats: ColumnStatistics, label: str, nodes: tuple[Node, ...], k: int, linkage: str | None, filled: bool
) -> Factor:
    """The nearest centre c, which has the least |c|² − 2c·z.

    Its number is found a binary digit at a time: the digit is 1 if the least among the clusters that have it is below
    the least among the others. That takes k log k sums, where comparing every pair would take k².
    """
    centres = _centres(column_stats, nodes, k, linkage)
    mean, spread = _standard(column_stats, nodes)
    # The tiny handicap gives a row that lies midway to the larger cluster, in every digit alike.
    sums = [
        linear(centre @ centre + 2 * centre @ (mean / spread) + 1e-9 * j, -2 * centre / spread, nodes)
        for j, centre in enumerate(centres)
    ]
    digits = []
    for digit in (1 << place for place in range((k - 1).bit_length())):
        sides = ([one for j, one in enumerate(sums) if j & digit == wanted] for wanted in (digit, 0))
        digits.append(call("*", digit, call("<", *(balanced("min", side) for side in sides))))
    codes = tuple(map(float, range(k)))
    code = Lookup(balanced("+", digits), codes, codes, other=0.0, missing=0.0 if filled else None)
    return Factor(label, code, tuple(str(j + 1) for j in range(k)))


def _standard(column_stats: ColumnStatistics, nodes: tuple[Node, ...]) -> tuple[Floats, Floats]:
    moments = [column_stats.moments(node) for node in nodes]
    return np.array([m.mean for m in moments]), np.array([m.deviation if m.least < m.most else 1 for m in moments])


@cached_by_statistics
def _axes(column_stats: ColumnStatistics, nodes: tuple[Node, ...]) -> Floats:
    mean, spread = _standard(column_stats, nodes)
    upper = column_stats.triangle(lambda frame: np.nan_to_num((values_of(nodes, frame) - mean) / spread))
    squares, axes = principal_axes(upper)
    return axes[squares > 1e-16 * max(squares[0], 1)]


@cached_by_statistics
def _centres(column_stats: ColumnStatistics, nodes: tuple[Node, ...], k: int, linkage: str | None) -> Floats:
    """Those of k-means or, with a `linkage`, the means of the clusters into which that hierarchy is cut."""
    if not 2 <= k <= MAX_CLUSTERS:
        raise FitwellError(f"the number of clusters must be from 2 to {MAX_CLUSTERS}")
    mean, spread = _standard(column_stats, nodes)
    values = sampled(column_stats, nodes) if linkage is None else sampled(column_stats, nodes, MAX_LINKED_ROWS)
    z = np.nan_to_num((values - mean) / spread)
    if (count := distinct_rows(z, k)) < k:
        raise FitwellError(f"only {count} rows differ in these columns, so they cannot make {k} clusters")
    if linkage is None:
        return k_means(z, k, _RESTARTS, seed=0)
    require_choice("linkage", linkage, CENTRE_LINKAGES)
    return linked_centres(z, k, linkage)
