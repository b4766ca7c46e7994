"""A clean simulated table to plant faults in, and the audit of a table."""

import re

import numpy as np
import polars as pl

from fitwell.workflow.options import Options, read_options
from fitwell.workflow.setup import set_up

ROWS = 800


def clean(rows=ROWS, seed=0):
    """The predictors, with one target of each kind. `years` is the exposure of `claims` and `cost`."""
    rng = np.random.default_rng(seed)
    x, years = rng.normal(size=rows), rng.uniform(0.2, 1, rows)
    claims = rng.poisson(years * np.exp(0.2 * x - 0.5))
    return pl.DataFrame(
        {
            "x": x,
            "size": rng.lognormal(4, 0.2, rows).round(1),
            "colour": rng.choice(["dark red", "green", "blue"], rows),
            "years": years,
            "sold": (rng.random(rows) < 0.3 + 0.02 * x).astype(int),
            "kind": rng.choice(["p", "q", "r"], rows),
            "price": rng.lognormal(5 + 0.1 * x, 0.6),
            "claims": claims,
            "cost": rng.gamma(2 * claims, 400),
        }
    )


def audited(table, target="sold", planted=None, earlier=None, sealed_keys=(), **options):
    """The setup for one target of `clean` and the planted columns, or for any other table."""
    others = {"sold", "kind", "price", "claims", "cost", "years"} - {target, *map(str, options.values())}
    if "colour" in table.columns:
        table = table.drop(others, strict=False)
    table = table.with_columns(**{name: _column(values) for name, values in (planted or {}).items()})
    setup = set_up(table, Options(target=target, **options), earlier, np.array(sealed_keys, float))
    assert_options_match_remedies(setup.findings)
    return setup


def assert_options_match_remedies(findings):
    """A program can give whatever option a remedy names, and no other."""
    for finding in findings:
        named = set(re.findall(r"(?<![Ll]eave out )(?<![\w-])--[a-z-]+", finding.remedy))
        assert {option.flag for option in finding.options} == named, finding
        for option in finding.options:
            read_options({"target": "y", option.name: option.value})


def _column(values):
    return values if isinstance(values, pl.Expr) else pl.Series(values)


def found(setup, code):
    return [finding for finding in setup.findings if finding.code == code]


def named(setup, code):
    return [name for finding in found(setup, code) for name in finding.columns]


def features(setup):
    return list(setup.features)
