"""Give Fitwell a table and a target, and get a model that you can defend.

Names load on first use, so that scoring a saved model never pays for the libraries that fit one.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "BestSubset": "learn.best_subset",
    "Boosting": "learn.boosting",
    "ElasticNet": "learn.elastic_net",
    "Finding": "core.finding",
    "FitwellError": "core.errors",
    "FitwellWarning": "core.errors",
    "GLM": "learn.glm",
    "IV": "learn.iv",
    "PCR": "learn.components",
    "PLS": "learn.components",
    "Preparation": "design.preparation",
    "Stepwise": "learn.stepwise",
    "Study": "api.saved",
    "finalize": "api.saved",
    "load": "api.saved",
    "read": "table.read",
    "study": "api.study",
    "selection_frequency": "assess.selection",
    "split_intervals": "assess.selection",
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
