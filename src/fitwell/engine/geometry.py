"""Principal axes and cluster centres of rows of numbers."""

import numpy as np

from fitwell.core.arrays import Floats, Ints


def principal_axes(triangle: Floats) -> tuple[Floats, Floats]:
    """The sums of squares along the axes, largest first, and the axes as rows, from centred rows or their QR factor.

    An axis has no direction of its own, so each is turned to make its largest loading positive.
    """
    _, singular, axes = np.linalg.svd(triangle, full_matrices=False)
    # Rounded, since loadings that tie, as those of any two scaled columns do, must not be told apart by noise.
    largest = axes[np.arange(len(axes)), np.abs(axes).round(9).argmax(axis=1)]
    return singular**2, axes * np.sign(largest)[:, None]


def k_means(z: Floats, k: int, restarts: int, seed: int) -> Floats:
    """The centres, largest cluster first, from the k-means++ start that ends with the least sum of squares."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "openmp"):  # the order of its sums would depend on the threads
        fitted = KMeans(k, n_init=restarts, random_state=seed, tol=1e-6).fit(z)
    return np.asarray(fitted.cluster_centers_[by_size(fitted.labels_, k)])


def linked_centres(z: Floats, k: int, linkage: str) -> Floats:
    """The means of the k clusters, largest first, that hierarchical clustering gives."""
    from scipy.cluster import hierarchy

    z = z[np.lexsort(z.T)]  # so that tied distances merge alike in any order of the rows
    return cluster_means(z, cut_tree(hierarchy.linkage(z, linkage), k))


def cut_tree(merges: Floats, k: int) -> Ints:
    """Each row's cluster, largest first, from SciPy's linkage matrix.

    The cut goes by the order of the merges, since their heights may tie and, between centroids, even fall.
    """
    count = len(merges) + 1
    owner = np.arange(2 * count - 1)
    for step in reversed(range(count - k)):
        owner[merges[step, :2].astype(int)] = owner[count + step]
    labels = np.unique(owner[:count], return_inverse=True)[1]
    return np.argsort(by_size(labels, k))[labels]


def cluster_means(z: Floats, labels: Ints) -> Floats:
    return np.column_stack([np.bincount(labels, column) for column in z.T]) / np.bincount(labels)[:, None]


def by_size(labels: Ints, k: int) -> Ints:
    return np.argsort(-np.bincount(labels, minlength=k), kind="stable")


def distinct_rows(z: Floats, enough: int) -> int:
    """How many rows differ, counted no further than is `enough`."""
    count = 0
    while len(z) and count < enough:
        count += 1
        z = z[(z != z[0]).any(axis=1)]
    return count
