"""K-means and hierarchical clustering."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.cluster import hierarchy
from scipy.cluster.vq import vq
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.base import ClusterMixin, TransformerMixin

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.engine.geometry import cluster_means, cut_tree, distinct_rows, k_means
from fitwell.fitted.summary import Summary, text_table
from fitwell.learn.conventions import tabular
from fitwell.learn.unsupervised.description import described
from fitwell.learn.unsupervised.numeric import Numeric
from fitwell.table.reading.read import read_table

LINKAGES = ("single", "complete", "average", "centroid", "ward")  # SciPy's names
MAX_LINKED_ROWS = 20_000  # the distances between so many take 1.6 GB
_SILHOUETTE_ROWS = 2000  # a sample, since the silhouette takes every pair of rows
_TRIAL_ROWS = 20_000  # on which each k is tried; a judgement that keeps the search quick
_WEAK = 0.25  # Kaufman and Rousseeuw's silhouette below which no substantial structure has been found


@dataclass(eq=False, repr=False)
class Clusters(ClusterMixin, Numeric):  # type: ignore[misc]
    """Without a `k`, the number of clusters from 2 to `most_clusters` with the best silhouette is taken.

    `labels_` number the clusters from 0, the largest first, and are -1 for incomplete rows.
    """

    k: int | None = None
    _: KW_ONLY
    most_clusters: int = 8
    seed: int = 0

    @abstractmethod
    def _cluster(self, z: Floats) -> tuple[Ints, list[Finding]]:
        """Each row's cluster."""

    @abstractmethod
    def _assign(self, z: Floats) -> Ints:
        """The clusters of new rows."""

    def learn(self, z: Floats) -> list[Finding]:
        require_whole("seed", self.seed, 0, 2**30)
        require_whole("most_clusters", self.most_clusters, 2, 50)
        if self.k is not None:
            require_whole("k", self.k, 1, 1000)
        labels, findings = self._cluster(z)
        self.labels_ = np.full(len(self.complete_), -1)
        self.labels_[self.complete_] = labels
        self.centres_ = cluster_means(z, labels) * self.scale_ + self.mean_
        self.k_ = len(self.centres_)
        few = self._sample(len(z), _SILHOUETTE_ROWS)
        self.silhouette_ = _silhouette(squareform(pdist(z[few])), labels[few])
        if len(few) < len(z):
            message = f"Silhouettes are those of a random sample of {len(few):,} of the {len(z):,} rows."
            findings.append(Finding("sampled", "info", message))
        if self.silhouette_ <= _WEAK:
            message = f"The silhouette is {self.silhouette_:.2f}, so the rows form no well-separated groups."
            findings.append(Finding("weak-clusters", "info", message, "Read the clusters as slices of one cloud."))
        return findings

    def predict(self, X: Any) -> Ints:
        """Each row's cluster, or -1 if it is incomplete."""
        z = self._standardised(X)
        labels = np.full(len(z), -1)
        complete = ~np.isnan(z[:, 0])
        if complete.any():
            labels[complete] = self._assign(z[complete])
        return labels

    def centres(self) -> pl.DataFrame:
        """Each cluster's mean, in the columns' own units: a row for each column, and a column for each cluster."""
        self._require_fitted()
        return pl.DataFrame({"column": self.columns_} | {f"cluster {j}": at for j, at in enumerate(self.centres_)})

    def summary(self) -> Summary:
        """The clusters' centres, their silhouette, and the fit's findings."""
        return self._summary(text_table("Centres", self.centres()), f"Silhouette: {self.silhouette_:.3f}")

    def choices(self) -> pl.DataFrame:
        """For each `k`, the sum of squares `within` clusters, the share of the total that they have `explained`, and
        the mean `silhouette`. With a given `k`, k-means tries no other.
        """
        self._require_fitted()
        return self.choices_

    def describe(self, data: Any) -> pl.DataFrame:
        """Each cluster's `rows`, `share` and `description` in words, by any of the columns of `data`, text too."""
        return described(read_table(tabular(data)).frame, self.predict(data), self.k_)

    def _sample(self, count: int, most: int) -> Ints:
        return (
            np.arange(count) if count <= most else np.sort(np.random.default_rng(self.seed).choice(count, most, False))
        )

    def _choose(self, z: Floats, labelled: Callable[[int], Ints], every: bool) -> int:
        distinct = distinct_rows(z, max(self.k or 0, self.most_clusters))
        if distinct < (self.k or 2):
            raise FitwellError(f"Only {distinct} rows differ, so they cannot make {self.k or 2} clusters. Lower `k`.")
        counts = {*range(1, min(distinct, self.most_clusters, max(len(z) - 1, 2)) + 1)} if every else set()
        few = self._sample(len(z), _SILHOUETTE_ROWS)
        distances = squareform(pdist(z[few]))
        total = np.square(z - z.mean(axis=0)).sum()
        rows = []
        for k in sorted(counts | {self.k or 1}):
            labels = labelled(k)
            within = float(np.square(z - cluster_means(z, labels)[labels]).sum())
            rows.append((k, within, max(0.0, 1 - within / total), _silhouette(distances, labels[few])))
        table = pl.DataFrame(rows, ["k", "within", "explained", "silhouette"], orient="row")
        self.choices_ = table.fill_nan(None)
        return self.k or int(table["k"][self.choices_["silhouette"].arg_max() or 1])


@dataclass(eq=False, repr=False)
class KMeans(TransformerMixin, Clusters):  # type: ignore[misc]
    """K-means clustering: the k centres with the least Σ |z − nearest centre|².

    Parameters
    ----------
    k
        The number of clusters. By default, that from 2 to `most_clusters` with the best silhouette.
    columns, scale
        As for `PCA`.
    most_clusters
        The largest k that is tried.
    restarts
        The number of random starts, of which the best is kept.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Attributes
    ----------
    labels_
        Each row's cluster, from 0 for the largest, or -1 if the row is incomplete.

    Examples
    --------
    >>> fw.KMeans(k=3, columns=["age", "bonus", "power"]).fit(policies).describe(policies)
    """

    _: KW_ONLY
    restarts: int = 10

    def _cluster(self, z: Floats) -> tuple[Ints, list[Finding]]:
        require_whole("restarts", self.restarts, 1, 10_000)
        trial = z if self.k else z[self._sample(len(z), _TRIAL_ROWS)]
        found: dict[int, Floats] = {}

        def labelled(k: int) -> Ints:
            found[k] = k_means(trial, k, self.restarts, self.seed)
            return np.asarray(vq(trial, found[k])[0])

        k = self._choose(trial, labelled, every=self.k is None)
        sampled = len(trial) < len(z)
        self._centres = k_means(z, k, self.restarts, self.seed) if sampled else found[k]
        message = f"The number of clusters was chosen on a random sample of {len(trial):,} of the {len(z):,} rows."
        return self._assign(z), [Finding("sampled", "info", message)] if sampled else []

    def _assign(self, z: Floats) -> Ints:
        return np.asarray(vq(z, self._centres)[0])

    def transform(self, X: Any) -> Floats:
        """Each row's distance to each centre."""
        return np.asarray(cdist(self._standardised(X), self._centres))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns of `transform`, for scikit-learn's pipelines."""
        self._require_fitted()
        return np.array([f"distance{j}" for j in range(self.k_)], object)


@dataclass(eq=False, repr=False)
class Hierarchical(Clusters):
    """Agglomerative clustering: joins the two nearest clusters until one is left, and cuts that tree into k.

    Parameters
    ----------
    k, columns, scale, most_clusters, seed
        As for `KMeans`.
    linkage
        Measures two clusters by their nearest rows ("single"), their farthest ("complete"), the "average" of all pairs,
        their means ("centroid"), or √(2 × the rise in the sum of squares) ("ward", which is R's `ward.D2`).
    most_rows
        Time and memory grow as rows², so of more than this a sample is linked. Any other row joins the cluster of its
        nearest linked row. It can be at most 20,000.

    Attributes
    ----------
    labels_
        As for `KMeans`.
    merges_, heights_
        SciPy's linkage matrix, and its distances.

    Examples
    --------
    >>> fw.Hierarchical(k=3, columns=["age", "bonus", "power"]).fit(policies).centres()
    """

    _: KW_ONLY
    linkage: str = "ward"
    most_rows: int = 5000

    def _cluster(self, z: Floats) -> tuple[Ints, list[Finding]]:
        require_choice("linkage", self.linkage, LINKAGES)
        require_whole("most_rows", self.most_rows, 2, MAX_LINKED_ROWS)
        linked = self._sample(len(z), self.most_rows)
        self._linked = z[linked]
        self.merges_ = hierarchy.linkage(self._linked, self.linkage)
        self.heights_ = self.merges_[:, 2]
        self.linked_rows_ = np.flatnonzero(self.complete_)[linked]
        labelled = partial(cut_tree, self.merges_)
        self.linked_labels_ = labelled(self._choose(self._linked, labelled, every=True))
        if len(linked) == len(z):
            return self.linked_labels_, []
        message = (
            f"The tree was built on a random sample of {len(linked):,} of the {len(z):,} rows, and each other row "
            "joined the cluster of the nearest of them."
        )
        return self._assign(z), [Finding("sampled", "warning", message, "Raise `most_rows` to link more.")]

    def _assign(self, z: Floats) -> Ints:
        if z.shape[1] <= 12:  # in more dimensions, a tree prunes too little to beat a product of matrices
            return np.asarray(self.linked_labels_[KDTree(self._linked).query(z)[1]])
        blocks = np.array_split(z, -(-len(z) // 1000))
        return np.asarray(self.linked_labels_[np.concatenate([vq(block, self._linked)[0] for block in blocks])])


def _silhouette(distances: Floats, labels: Ints) -> float:
    """The mean of (b − a) / max(a, b), for a row's mean distance a within its cluster and b to the next nearest."""
    from sklearn.metrics import silhouette_score

    defined = 1 < len(np.unique(labels)) < len(labels)
    return float(silhouette_score(distances, labels, metric="precomputed")) if defined else np.nan
