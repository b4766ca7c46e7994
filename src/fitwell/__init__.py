"""Give Fitwell a table and a target, and get a model that you can defend.

Names load on first use, so that scoring a saved model never pays for the libraries that fit one.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "BestSubset": "learn.selection.best_subset",
    "Blend": "learn.blend",
    "Boosting": "learn.trees.boosting",
    "Forest": "learn.trees.forest",
    "Tree": "learn.trees.tree",
    "Sklearn": "learn.foreign",
    "ElasticNet": "learn.elastic_net",
    "Finding": "core.finding",
    "FitwellError": "core.errors",
    "FitwellWarning": "core.errors",
    "GAM": "learn.penalised.gam",
    "GLM": "learn.glm",
    "IV": "learn.iv",
    "PCA": "learn.unsupervised.pca",
    "KMeans": "learn.unsupervised.clusters",
    "Hierarchical": "learn.unsupervised.clusters",
    "association": "assess.association",
    "associations": "assess.association_matrix",
    "goodness_of_fit": "assess.association",
    "PCR": "learn.components",
    "PLS": "learn.components",
    "Preparation": "design.preparation",
    "Readable": "learn.readable.estimator",
    "Stepwise": "learn.selection.stepwise",
    "Study": "api.saved",
    "Tuned": "assess.tuning.tuned",
    "bias_variance": "assess.resampling.curves",
    "bootstrap": "assess.resampling.bootstrap",
    "check": "assess.diagnostics.diagnosis",
    "compare": "assess.resampling.comparison",
    "cross_validate": "assess.resampling.cross_validation",
    "explore": "api.explore",
    "finalize": "api.saved",
    "learning_curve": "assess.resampling.curves",
    "load": "api.saved",
    "monitor": "api.monitor",
    "permutation_test": "assess.resampling.permutation",
    "read": "table.reading.read",
    "resources": "table.scale.resources",
    "selection_frequency": "assess.resampling.selection",
    "simulate": "assess.simulation",
    "split_intervals": "assess.resampling.selection",
    "study": "api.study",
    "to_sql": "api.export",
    "to_xlsx": "api.export",
    "tune": "assess.tuning.tuned",
    "whatif": "api.whatif",
    "Balanced": "learn.balance",
    "metrics": "assess.metrics",
    "cutoff": "assess.cutoff",
    "gini": "assess.pricing",
    "lift": "assess.pricing",
    "double_lift": "assess.pricing",
    "actual_expected": "assess.pricing",
    "importance": "assess.explain.importance",
    "dependence": "assess.explain.dependence",
    "interactions": "assess.explain.interactions",
    "contributions": "assess.explain.breakdown",
    "weak_segments": "assess.explain.segments",
    "conformal": "assess.conformal",
}

__all__ = sorted([*_HOMES, "plot"])


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("fitwell.report.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'fitwell' has no attribute {name!r}")
    return getattr(import_module(f"fitwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
