"""Principal components and clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.cluster import hierarchy

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError, require_whole
from fitwell.learn.unsupervised.clusters import Clusters, Hierarchical
from fitwell.learn.unsupervised.pca import PCA
from fitwell.report.canvas import BLUE, COLOURS, GREY, INK, ORANGE, canvas, chart, panels, short
from fitwell.report.plot.exploring import heat

_MAX_POINTS = 2000  # more would hide each other and swell the SVG
_MAX_ARROWS = 8  # past which a biplot's labels collide
_MAX_LEAVES = 40  # as many as can be labelled across a dendrogram
_CLUSTER_COLOURS = (*COLOURS, "#8C6D31", "#5B3F9E")  # two more than the usual six, after which they repeat


@chart
def scree(pca: PCA, most: int = 15) -> Figure:
    """Each component's share of the variance, and the running total.

    Parameters
    ----------
    pca
        A fitted `PCA`.
    most
        The number of components to draw.

    Examples
    --------
    >>> fw.plot.scree(fw.PCA(columns=["age", "bonus", "power"]).fit(policies))
    """
    require_whole("most", most, 1)
    table = pca.explained().head(most)
    figure, axes = canvas(6.0, 3.4)
    places = np.arange(1, len(table) + 1)
    axes.bar(places, table["share"], color=BLUE, label="its share")
    axes.plot(places, table["cumulative"], "o-", color=ORANGE, label="running total")
    axes.set(title="Variance by component", xlabel="Component", xticks=places)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


@chart
def loadings(pca: PCA, components: int = 6, most: int = 14) -> Figure:
    """The columns' weights in the first components.

    Parameters
    ----------
    pca
        A fitted `PCA`.
    components
        How many to draw.
    most
        The number of columns to draw, from those that weigh most in them.

    Examples
    --------
    >>> fw.plot.loadings(fw.PCA(columns=["age", "bonus", "power"]).fit(policies))
    """
    require_whole("components", components, 1)
    require_whole("most", most, 1)
    names = pca.get_feature_names_out()[:components].tolist()
    weights = pca.components_[:components].T
    kept = np.sort(np.argsort(-(np.square(weights) @ pca.variances_[: len(names)]), kind="stable")[:most])
    figure, axes = canvas(6.0, 3.4)
    heat(axes, weights[kept], [short(pca.columns_[j], 20) for j in kept], names, True, np.abs(weights[kept]).max())
    axes.set_title("Loadings")
    return figure


@chart
def biplot(pca: PCA, data: Any, labels: Ints | None = None) -> Figure:
    """Rows on the first two components, and arrows for the columns with the largest loadings.

    Parameters
    ----------
    pca
        A fitted `PCA`.
    data
        The rows to draw.
    labels
        Each row's cluster, which colours it.

    Examples
    --------
    >>> fw.plot.biplot(fw.PCA(columns=["age", "bonus", "power"]).fit(policies), policies)
    """
    scores = pca.transform(data)
    shares = pca.explained()["share"]
    if scores.shape[1] < 2:
        raise FitwellError("A biplot needs two components. Raise `k`, or give more columns.")
    if labels is not None and len(labels) != len(scores):
        raise FitwellError(f"There are {len(labels):,} labels for {len(scores):,} rows. Give one for each row.")
    some = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(scores[:, 0])))[:_MAX_POINTS]
    figure, axes = canvas(6.0, 4.4)
    groups = np.zeros(len(some), int) if labels is None else np.asarray(labels)[some]
    for place, group in enumerate(np.unique(groups)):
        colour = _CLUSTER_COLOURS[place % len(_CLUSTER_COLOURS)]
        many = len(some) > 300
        x, y = scores[some[groups == group], :2].T
        axes.scatter(
            x, y, 9 if many else 20, colour, alpha=0.55, linewidths=0, rasterized=many, label=f"cluster {group}"
        )
    arrows = pca.components_[:2].T * np.sqrt(pca.variances_[:2])
    lengths = np.hypot(*arrows.T)
    arrows = arrows * 0.95 * np.quantile(np.hypot(*scores[some, :2].T), 0.97) / lengths.max()
    axes.update_datalim(1.35 * arrows)
    axes.autoscale_view()
    heaviest = np.argsort(-lengths, kind="stable")[:_MAX_ARROWS]
    line = 0.045 * np.ptp(axes.get_ylim())
    last = {True: -np.inf, False: -np.inf}
    for j in heaviest[np.argsort(arrows[heaviest, 1])]:
        x, y = arrows[j]
        right = bool(x >= 0)
        last[right] = max(y, last[right] + line)  # names of arrows that point the same way are stacked
        axes.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0})
        name = axes.text(x, last[right], short(pca.columns_[j], 16), ha="left" if right else "right", va="center")
        name.set(size=8.5, zorder=5, bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5})
    axes.set(title="Biplot", xlabel=f"PC1 ({shares[0]:.0%})", ylabel=f"PC2 ({shares[1]:.0%})")
    if labels is not None:
        figure.legend(loc="outside lower center", ncols=4, fontsize=8.5, markerscale=1.5)
    return figure


@chart
def elbow(clusters: Clusters) -> Figure:
    """For each number of clusters, the share of the variance left within them, and the silhouette.

    Parameters
    ----------
    clusters
        A fitted `KMeans` or `Hierarchical`.

    Examples
    --------
    >>> fw.plot.elbow(fw.KMeans(columns=["age", "power"]).fit(policies))
    """
    table = clusters.choices()
    figure, (left, right) = panels(2, width=3.0, height=3.4)
    left.plot(table["k"], 1 - table["explained"], "o-")
    left.set(title="Variance within clusters", ylim=(0, 1.04))
    left.yaxis.set_major_formatter(PercentFormatter(1))
    right.plot(table["k"], table["silhouette"].to_numpy(), "o-")
    right.set_title("Silhouette")
    right.axhline(0, color=GREY, linewidth=1)
    for axes in (left, right):
        axes.axvline(clusters.k_, color=ORANGE, linestyle="--", linewidth=1.2)
        axes.set_xlabel("Clusters")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


@chart
def dendrogram(tree: Hierarchical, names: Sequence[object] | None = None) -> Figure:
    """The last merges, coloured by cluster. A leaf is a row's name or number, or in brackets a count of rows.

    Parameters
    ----------
    tree
        A fitted `Hierarchical`.
    names
        A name for each row, in place of its number.

    Examples
    --------
    >>> fw.plot.dendrogram(fw.Hierarchical(k=3, columns=["age", "power"]).fit(policies))
    """
    tree._require_fitted()
    count = len(tree.linked_labels_)
    figure, axes = canvas(6.0, 3.8)
    owner = np.r_[tree.linked_labels_, np.full(count - 1, -1)]
    for step in range(count - tree.k_):
        owner[count + step] = owner[int(tree.merges_[step, 0])]
    drawn = hierarchy.dendrogram(
        tree.merges_,
        _MAX_LEAVES,
        "lastp",
        no_plot=True,
        link_color_func=lambda node: GREY if owner[node] < 0 else _CLUSTER_COLOURS[owner[node] % len(_CLUSTER_COLOURS)],
    )
    for x, y, colour in zip(drawn["icoord"], drawn["dcoord"], drawn["color_list"], strict=True):
        axes.plot(x, y, color=colour, linewidth=1.2)
    names = range(1, len(tree.labels_) + 1) if names is None else list(names)
    if len(names) != len(tree.labels_):
        raise FitwellError(f"There are {len(names):,} names for {len(tree.labels_):,} rows. Give one for each row.")
    leaves = [
        short(str(names[tree.linked_rows_[leaf]]), 16) if leaf < count else f"({tree.merges_[leaf - count, 3]:.0f})"
        for leaf in drawn["leaves"]
    ]
    axes.set_xticks(5 + 10 * np.arange(len(leaves)), leaves, rotation=90, fontsize=7)
    axes.set(
        title=f"Dendrogram ({tree.linkage} linkage)", ylabel="Distance", xlim=(0, 10 * len(leaves)), ylim=(0, None)
    )
    axes.tick_params(axis="x", length=0)
    axes.grid(False, axis="x")
    return figure
