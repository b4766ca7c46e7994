"""The parts of an exploration that look at rows: components and clusters."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.words import counted, listed
from fitwell.learn.unsupervised.clusters import Clusters
from fitwell.report.page import Chart, Findings, Part, Table, Text
from fitwell.report.plot import structure as plot
from fitwell.workflow.explore import Structure


def components(found: Structure) -> list[Part]:
    pca = found.pca
    table = found.pca.explained()
    needed = int((table["cumulative"] < 0.8).sum()) + 1
    heaviest = [pca.columns_[j] for j in np.argsort(-np.abs(pca.components_[0]), kind="stable")[:3]]
    filled = f", after {counted(found.filled, 'missing value')} took the column's median" if found.filled else ""
    return [
        Text(
            f"Components and clusters use {counted(len(pca.columns_), 'column')} of numbers, each scaled to a standard "
            f"deviation of 1{filled}. Text, dates, the target and columns that are half empty play no part."
        ),
        Chart(
            plot.scree(pca),
            f"The first component holds {table['share'][0]:.0%} of the variance, and it takes {needed} to hold 80%.",
            table.head(30),
        ),
        Chart(plot.loadings(pca), f"The first component leans most on {listed(heaviest)}.", pca.loadings()[:, :7]),
    ]


def clusters(found: Structure) -> list[Part]:
    kmeans = found.kmeans
    tree = found.hierarchical
    seen = found.pca.explained()["cumulative"][1]
    biplot = Chart(
        plot.biplot(found.pca, found.numbers, kmeans.labels_),
        f"Rows by their k-means cluster, in a view that holds {seen:.0%} of the variance. "
        "A column rises along its arrow.",
    )
    agreement = (
        f"The two clusterings have an adjusted Rand index of {found.agreement:.2f}, where 1 is full agreement and 0 is "
        "chance. Both methods find clusters in any table, so trust those that are well separated and agree."
    )
    return [
        Text("K-means", "heading"),
        biplot,
        *([Chart(plot.elbow(kmeans), _choice(kmeans), kmeans.choices())] if kmeans.k is None else []),
        *_described(kmeans, found.kmeans_words),
        Text("Hierarchical clustering", "heading"),
        Chart(
            plot.dendrogram(tree, found.rows.tolist()),
            f"The tree is cut into {tree.k_} clusters. A leaf is a row's number or, in brackets, a count of rows.",
        ),
        Chart(plot.elbow(tree), _choice(tree), tree.choices()),
        *_described(tree, found.hierarchical_words),
        Text(agreement),
    ]


def _choice(model: Clusters) -> str:
    why = "were asked for, and have their silhouette" if model.k else "have the best silhouette"
    return f"{model.k_} clusters {why}, at {model.silhouette_:.2f}. Above 0.5, clusters are well separated."


def _described(model: Clusters, words: pl.DataFrame) -> list[Part]:
    sentences = (
        Text(f"Cluster {cluster}, {counted(rows, 'row')} ({share:.0%}): {description}")
        for cluster, rows, share, description in words.rows()
    )
    # The remedy of a sampled tree is an option of the estimator, which an exploration does not offer.
    findings = [replace(one, severity="info", remedy="") if one.code == "sampled" else one for one in model.findings_]
    centres = Table(model.centres(), "The clusters' means")
    return [*sentences, centres, *([Findings(findings)] if findings else [])]
