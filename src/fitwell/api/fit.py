"""One model, chosen by the name of its method. Only the method that is chosen is imported."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import polars as pl

import fitwell
from fitwell.core.errors import FitwellError, require_choice
from fitwell.design.formula import parse
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import open_table

if TYPE_CHECKING:
    from fitwell import GAM, GLM, PCR, PLS, Cox, ElasticNet
    from fitwell.assess.diagnostics.diagnosis import Diagnosis

    Linear = GLM | GAM | ElasticNet | PCR | PLS | Cox

# The estimator behind each value of `--method`, and its options.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "glm": ("GLM", {}),
    "gam": ("GAM", {}),
    "cox": ("Cox", {}),
    "lasso": ("ElasticNet", {"l1_ratio": 1.0}),
    "ridge": ("ElasticNet", {"l1_ratio": 0.0}),
    "elastic-net": ("ElasticNet", {"l1_ratio": (0.1, 0.5, 0.9, 1.0)}),
    "stepwise": ("Stepwise", {"criterion": "bic"}),
    "best-subset": ("BestSubset", {}),
    "pcr": ("PCR", {}),
    "pls": ("PLS", {}),
}


def fit_one(
    data: Any, reading: ReadOptions, method: str, options: dict[str, Any], checked: bool
) -> tuple["Linear", "Diagnosis | None"]:
    """A GLM whose formula has a smooth or a random effect is a GAM, and one with an event is Cox's model."""
    require_choice("method", method, METHODS)
    table = open_table(data, reading)
    if method == "glm" and "event" in options:
        method = "cox"
    if method == "glm" and parse(options["formula"], list(table.schema)).is_penalised:
        method = "gam"
    kind, own = METHODS[method]
    estimator = getattr(fitwell, kind)
    for name in options.keys() - {field.name for field in fields(estimator)}:
        raise FitwellError(f"--{name.replace('_', '-')} is not an option of --method {method}. Leave it out.")
    if options.get("power", "estimate") != "estimate":
        try:
            options = options | {"power": float(options["power"])}
        except ValueError:
            raise FitwellError(f"--power takes a number or `estimate`, not `{options['power']}`.") from None
    model = estimator(**own | options)
    if method == "cox":
        return model.fit(table), None
    training = model.training(table)
    model._fit_training(training)._warned()
    if not checked:
        return model, None
    from fitwell.assess.diagnostics.diagnosis import check

    return model, check(model, training)


def result_tables(model: "Linear") -> dict[str, pl.DataFrame]:
    tables = {"coefficients": model.coefficients()}
    if isinstance(model, fitwell.GAM):
        tables |= {"smooths": model.smooths(), "variances": model.variances()}
        levels = [model.random_effects(group).insert_column(0, pl.lit(group).alias("group")) for group in model.groups]
        tables["random_effects"] = pl.concat(levels) if levels else pl.DataFrame()
    return tables
