"""Give Fitwell a table and a target, and get a model that you can defend.

Names load on first use, so that scoring a saved model never pays for the libraries that fit one.
"""

from importlib import import_module
from typing import Any

# Each public name's module, which is imported on first use so that scoring stays light.
_HOMES = {
    "Balanced": "learn.balance",
    "BestSubset": "learn.selection.best_subset",
    "Blend": "learn.blend",
    "Boosting": "learn.trees.boosting",
    "Draft": "api.revise",
    "Cox": "learn.survival.cox",
    "ElasticNet": "learn.elastic_net",
    "Finding": "core.finding",
    "FitwellError": "core.errors",
    "FitwellWarning": "core.errors",
    "Forest": "learn.trees.forest",
    "GAM": "learn.penalised.gam",
    "GLM": "learn.glm",
    "Hierarchical": "learn.unsupervised.clusters",
    "Hurdle": "learn.two_part",
    "IV": "learn.iv",
    "KMeans": "learn.unsupervised.clusters",
    "Network": "learn.network.estimator",
    "PCA": "learn.unsupervised.pca",
    "PCR": "learn.components",
    "PLS": "learn.components",
    "Preparation": "design.preparation",
    "Readable": "learn.readable.estimator",
    "Sklearn": "learn.foreign",
    "Stepwise": "learn.selection.stepwise",
    "Study": "api.saved",
    "Tree": "learn.trees.tree",
    "Tuned": "assess.tuning.tuned",
    "ZeroInflated": "learn.two_part",
    "actual_expected": "api.assessment",
    "association": "assess.association",
    "associations": "assess.association_matrix",
    "augment": "api.augment",
    "bias_variance": "assess.resampling.curves",
    "bootstrap": "assess.resampling.bootstrap",
    "check": "api.assessment",
    "compare": "assess.resampling.comparison",
    "conformal": "api.assessment",
    "contributions": "api.assessment",
    "cross_validate": "assess.resampling.cross_validation",
    "cutoff": "api.assessment",
    "demo_data": "api.demo",
    "dependence": "api.assessment",
    "double_lift": "api.assessment",
    "explore": "api.explore",
    "finalize": "api.saved",
    "gini": "api.assessment",
    "goodness_of_fit": "assess.association",
    "importance": "api.assessment",
    "interactions": "api.assessment",
    "learning_curve": "assess.resampling.curves",
    "lift": "api.assessment",
    "load": "api.saved",
    "marginal_effects": "api.assessment",
    "metrics": "api.assessment",
    "monitor": "api.monitor",
    "permutation_test": "assess.resampling.permutation",
    "rate_change": "api.rate_change",
    "read": "table.reading.read",
    "revise": "api.revise",
    "resources": "table.scale.resources",
    "selection_frequency": "assess.resampling.selection",
    "simulate": "api.assessment",
    "split": "api.splitting",
    "split_intervals": "assess.resampling.selection",
    "study": "api.study",
    "to_csv": "api.export",
    "to_docx": "api.export",
    "to_onnx": "api.export",
    "to_sql": "api.export",
    "to_xlsx": "api.export",
    "tune": "assess.tuning.tuned",
    "weak_segments": "api.assessment",
    "whatif": "api.whatif",
}

__all__ = sorted([*_HOMES, "plot"])


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("fitwell.api.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'fitwell' has no attribute {name!r}")
    return getattr(import_module(f"fitwell.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
