"""Charts of models and results, as matplotlib figures. Those listed here are public, through `api/plot.py`."""

from importlib import import_module
from typing import Any

# Imported on first use, since matplotlib is slow to load.
_HOMES: dict[str, str] = {
    # A chart's name, and the module beside this one that draws it.
    "coefficient_paths": "paths",
    "penalty_curve": "paths",
    "coefficients": "estimate_charts",
    "influence": "estimate_charts",
    "smooths": "smooth_charts",
    "random_effects": "smooth_charts",
    "acf": "residual_charts",
    "observed_predicted": "residual_charts",
    "qq": "residual_charts",
    "residual_histogram": "residual_charts",
    "residuals": "residual_charts",
    "residuals_by": "residual_charts",
    "scale_location": "residual_charts",
    "bias_variance": "resampling",
    "bootstrap": "resampling",
    "comparison": "resampling",
    "criteria": "selection",
    "cross_validation": "resampling",
    "learning_curve": "resampling",
    "permutation_test": "resampling",
    "selection_frequency": "selection",
    "pruning": "branches",
    "rating_table": "rating",
    "size_curve": "rating",
    "zone_map": "rating",
    "tree": "branches",
    "tuning": "tuning_charts",
    "associations": "exploring",
    "box": "raw_values",
    "scatter": "raw_values",
    "scatter_matrix": "raw_values",
    "biplot": "structure",
    "dendrogram": "structure",
    "elbow": "structure",
    "loadings": "structure",
    "scree": "structure",
    "roc": "classification",
    "precision_recall": "classification",
    "reliability": "classification",
    "confusion": "classification",
    "cutoffs": "classification",
    "decision_curve": "classification",
    "survival": "survival_charts",
    "lorenz": "pricing",
    "lift": "pricing",
    "double_lift": "pricing",
    "actual_expected": "pricing",
    "importance": "explanations",
    "dependence": "explanations",
    "marginal_effects": "explanations",
    "interactions": "explanations",
    "contributions": "explanations",
    "weak_segments": "explanations",
    "conformal": "explanations",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"fitwell.plot has no chart {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
