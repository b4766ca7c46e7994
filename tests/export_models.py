"""Models of every kind, and rows that are hard to score, for the tests of the exports."""

import os
import warnings
from dataclasses import replace
from datetime import datetime, time, timedelta
from functools import cache
from itertools import zip_longest
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Column, Cut, call
from fitwell.design.terms import Design, Factor, Numbers, Term
from fitwell.fitted.blend import Blended
from fitwell.fitted.linear import Linear
from fitwell.fitted.log_probabilities import unordered
from fitwell.fitted.product import product_of

ODD = 'it\'s "odd"; -- ]\\ {x}'
LEVELS = ["north", "North", "n*", '=1+1\'; -- "x"', "back\\slash\n*/ ${x}", "007", "<r>é</r>"]
CLASSES = ["=a'", "b", "c*"]


def needs(found, name):
    """A program that a machine may lack, though continuous integration may not."""
    if not found:
        assert os.environ.get("CI") != "true", f"{name} is not installed"
        pytest.skip(f"{name} is not installed")
    return found


def _rows(count, seed):
    rng = np.random.default_rng(seed)
    x, whole = rng.uniform(0.5, 5, count).round(3), rng.integers(1, 9, count)
    region, side = rng.integers(len(LEVELS), size=count), rng.integers(2, size=count)
    signal = 0.3 * np.abs(x - 2) + 0.15 * (region % 3) + 0.1 * whole * side - 0.5
    return pl.DataFrame(
        {
            "x": x,
            "whole": whole,
            "flag": rng.random(count) < 0.4,
            "region": np.array(LEVELS)[region],
            ODD: np.array(["no", "yes"])[side],
            "nested": np.where(region < 2, "p", "q"),
            "when": [datetime(2019, 1, 1) + timedelta(minutes=int(m)) for m in rng.integers(2_000_000, size=count)],
            "years": rng.uniform(0.2, 1, count),
            "shift": rng.normal(0, 0.01, count),
            "count": rng.poisson(np.exp(signal)),
            "size": rng.gamma(30, (3 + signal) / 30),
            "event": np.where(rng.random(count) < 1 / (1 + np.exp(-signal)), "it's", "a"),
            "kind": np.array(CLASSES)[np.digitize(signal + rng.normal(0, 0.5, count), [0, 0.4])],
        }
    )


@cache
def training():
    return _rows(500, 0)


@cache
def with_blanks():
    blank = pl.int_range(pl.len()) % 9 > 0
    return training().with_columns(pl.when(blank).then("x"), pl.when(blank.shift(1)).then("region"))


@cache
def hard_rows():
    rows = _rows(40, 1).drop("count", "size", "event", "kind").with_columns(nested=pl.lit("q")).to_dicts()
    changes = [
        *({name: None} for name in rows[0]),
        *({"x": x} for x in (float("nan"), 0.0, -3.0, 2.0, 1e4, -1e4, -99.0)),
        *({"region": level} for level in ("NORTH", "north ", "nor?h", "7", "nord", "never seen")),
        *({"when": datetime(*at)} for at in ((2020, 2, 29, 23, 59, 59), (1969, 12, 31, 1), (2100, 3, 1), (2000, 1, 1))),
        {"years": 0.0},
        {"whole": 0},
        {"whole": 3},
    ]
    return pl.DataFrame([row | change for row, change in zip_longest(rows, changes, fillvalue={})])


def _fit(estimator, rows=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fw.FitwellWarning)
        return estimator.fit(training() if rows is None else rows).model


def _repaired():
    model = _fit(fw.GLM("size ~ x + region + when", preparation=fw.Preparation()), with_blanks())
    repairs = {
        "x": Repair(missing_codes=(-99.0,), blanks_infinity=True),
        "region": Repair(spellings={"nord": "north", "NORTH": "North"}),
        "when": Repair(missing_codes=((datetime(2100, 3, 1) - datetime(1970, 1, 1)).days,)),
    }
    return replace(model, inputs=replace(model.inputs, repairs=repairs))


def _blend(first, *others):
    members = tuple(model.predictor for model in (first, *others))
    kinds = {name: kind for model in (first, *others) for name, kind in model.inputs.kinds.items()}
    predictor = Blended(members, tuple(np.arange(1, len(members) + 1) / sum(range(len(members) + 1))))
    return replace(first, predictor=predictor, inputs=replace(first.inputs, kinds=kinds))


def of_nodes(nodes):
    """A model that adds up some expressions."""
    terms = tuple(Term(f"t{i}", (Numbers(f"t{i}", (node,)),)) for i, node in enumerate(nodes))
    return replace(_fit(fw.GLM("size ~ x + whole")), predictor=Linear(Design(terms), 1 / np.arange(1, len(terms) + 2)))


def _infinite():
    x, whole = Column("x"), Column("whole")
    wild = [
        call("log", x),
        call("/", 1, whole),
        call("exp", x),
        call("**", x, -3),
        call("**", x, 201),
        call("**", x, x),
    ]
    wild += [call("-", call("exp", x), call("exp", x)), call("/", whole, whole), call("sqrt", x)]
    model = of_nodes([call("fill", call("min", call("max", node, -7), 9), 4) for node in wild])
    bands = Term("bands", (Factor("bands", call("fill", Cut(call("log", x), (0.0, 1.0)), 1), ("a", "b", "c")),))
    linear = model.predictor
    return replace(model, predictor=Linear(Design((*linear.design.terms, bands)), np.r_[linear.coefficients, 2, 3]))


_RIGHT = f"x + region + whole + flag + `{ODD}`"
_COUNTS = {"family": "poisson", "exposure": "years"}
LINEAR = {
    "counts": lambda: _fit(fw.GLM(f"count ~ {_RIGHT}", offset="shift", **_COUNTS)),
    "prepared": lambda: _fit(
        fw.GLM("count ~ x*region + hinge(x, [2, 3]) + bands(whole, [3, 6])", preparation=fw.Preparation(), **_COUNTS),
        with_blanks(),
    ),
    "curves": lambda: _fit(fw.GLM(f"size ~ bs(x, df=5):`{ODD}` + poly(whole, 3) + ns(years, df=3):poly(shift, 2)")),
    "functions": lambda: _fit(
        fw.GLM(
            "size ~ log(x) + sqrt(x) + I(x / whole) + I(whole / 2) + I(x ** 1.5) + exp(-x) + abs(x - 2) + I(x > 2)"
            " + I(whole == 3) + I(whole <= 3) + clip(x, 1, 4) + I(region == 'north') - 1"
            " + fourier(when, 365.25) + cut(whole, c(0, 2, 5, 9))"
        )
    ),
    "dates": lambda: _fit(fw.GLM("size ~ when + year(when) + C(month(when)) + day(when) + weekday(when) + hour(when)")),
    "crossed": lambda: _fit(fw.GLM(f"size ~ region * `{ODD}` * C(flag) + C(whole)")),
    "aliased": lambda: _fit(fw.GLM("size ~ region + nested + x + I(2 * x)")),
    "repaired": _repaired,
    "classes": lambda: _fit(fw.GLM("kind ~ x + region", family="multinomial")),
    "ordered": lambda: _fit(fw.GLM("whole ~ x + region", family="ordinal")),
    "cutoff": lambda: replace(_fit(fw.GLM("event ~ x + region", family="binomial")), cutoff=0.55),
    "constant": lambda: _fit(fw.GLM("count ~ 1", family="poisson")),
    "exposed chance": lambda: _fit(fw.GLM("event ~ x", family="binomial", link="cloglog", exposure="years")),
    **{k: lambda k=k: _fit(fw.GLM("event ~ x", family="binomial", link=k)) for k in ("probit", "cauchit")},
    "sqrt": lambda: _fit(fw.GLM("count ~ x", family="poisson", link="sqrt")),
    "inverse": lambda: _fit(fw.GLM("size ~ x", family="gamma", link="inverse")),
    "inverse_squared": lambda: _fit(fw.GLM("size ~ x", family="inverse_gaussian", link="inverse_squared")),
    "logarithm": lambda: _fit(fw.GLM("log10(size + 1) ~ x + region")),
    "square root": lambda: _fit(fw.GLM("sqrt(size) ~ x")),
    "smooths": lambda: _fit(
        fw.GAM(
            f"count ~ s(x, k=6, by=`{ODD}`) + s(whole, k=4, by=years) + s(hour(when), k=5, cyclic=24)"
            " + te(x, shift, k=[3, 4])",
            **_COUNTS,
        )
    ),
    "map and random effects": lambda: _fit(
        fw.GAM("size ~ x + geo(x, whole, k=16) + (1 + x | region) + (1 | whole:flag)", preparation=fw.Preparation()),
        with_blanks(),
    ),
    "smooth classes": lambda: _fit(fw.GAM("kind ~ s(x, k=5) + (1 | region)", family="multinomial")),
    "readable": lambda: _fit(fw.Readable(f"size ~ {_RIGHT}", family="gamma"), with_blanks()),
}


def _readable(target, **options):
    force = ["x", "whole", "region", "x:whole", f"region:{ODD}"]
    formula = f"{target} ~ x + whole + region + `{ODD}`"
    return _fit(fw.Readable(formula, effort="quick", force=force, **options), with_blanks())


READABLE = {
    "tariff": lambda: _readable("count", bands={"whole": [3, 6]}, **_COUNTS),
    "tariff with an offset": lambda: replace(
        model("tariff"), task=replace(model("tariff").task, offset="shift"), inputs=model("counts").inputs
    ),
    "tariff of odds": lambda: replace(_readable("event", family="binomial"), cutoff=0.55),
    "tariff of classes": lambda: _readable("kind", family="multinomial"),
    "tariff of a logarithm": lambda: _readable("log(size)"),
}


@cache
def mapped():
    """A product of tables with a place, a date's parts, 600 levels, a jump and a code for missing; and rows for it."""
    rng = np.random.default_rng(0)
    count = 4000
    area = rng.integers(40, size=count)
    age = rng.integers(18, 70, count)
    day = rng.integers(800, size=count)
    rows = pl.DataFrame(
        {
            "long": rng.uniform(2, 6, 40)[area].round(3),
            "lat": rng.uniform(49, 52, 40)[area].round(3),
            "postcode": [f"P{one}" for one in area],
            "make": [f"m{one % 600}" for one in range(count)],
            "age": age,
            "day": pl.Series(19_000 + day).cast(pl.Date),
        }
    )
    eta = 0.3 * rows["long"].to_numpy() - 0.01 * age + 0.4 * (day % 7 == 2) + 5e-4 * day + 0.3 * (np.arange(count) % 2)
    rows = rows.with_columns(y=rng.gamma(50, np.exp(eta) / 50))
    first = _fit(fw.Readable("y ~ .", family="gamma", link="log", effort="quick", force=["long:age"]), rows)
    second = _fit(fw.Readable("y ~ age", family="gamma", link="log", effort="quick", bands={"age": [30]}), rows)
    inputs = replace(first.inputs, repairs={"age": Repair(missing_codes=(-1.0,))})
    fitted = replace(first, inputs=inputs, predictor=product_of(first.predictor, second.predictor, 1.1))
    new = rows.drop("y").head(40).to_dicts()
    changes = [{name: None} for name in new[0]] + [{"age": age} for age in (-1, 5, 29, 30, 99)] + [{"make": "new"}]
    changes += [{"postcode": "new", "long": east} for east in (None, 0.0, 3.3, 4.4, 9.0)]
    return fitted, pl.DataFrame([row | change for row, change in zip_longest(new, changes, fillvalue={})])


def _tree(target, **task):
    return _fit(fw.Tree(f"{target} ~ {_RIGHT}", cp=0.001, **task), with_blanks())


def _network(target, **task):
    options = {"width": 3, "depth": 2, "max_steps": 30, "early_stopping": False, "bags": 1}
    return _fit(fw.Network(f"{target} ~ x + region", **options, **task), with_blanks())


OTHERS = {
    "infinite": _infinite,
    "tree": lambda: _tree("count", **_COUNTS),
    "tree of classes": lambda: _tree("kind", family="multinomial"),
    "boosting": lambda: _fit(fw.Boosting(f"count ~ {_RIGHT}", rounds=45, **_COUNTS), with_blanks()),
    "blend of classes": lambda: _blend(
        model("classes"),
        model("tree of classes"),
        _fit(fw.Boosting(f"kind ~ {_RIGHT}", family="multinomial", rounds=5), with_blanks()),
    ),
    "network": lambda: _network("count", **_COUNTS),
    "network of classes": lambda: _network("kind", family="multinomial"),
    "network with limits": lambda: _network("size", family="gamma", link="inverse"),
    "hurdle": lambda: _fit(fw.Hurdle("count ~ x | region", family="negative_binomial", exposure="years", ridge=1)),
    "zero-inflated": lambda: _fit(fw.ZeroInflated("count ~ x + region | x", ridge=1)),
    "blend of ordered classes": lambda: _blend(
        unordered(model("ordered")), unordered(_fit(fw.Boosting("whole ~ x + flag", family="ordinal", rounds=3)))
    ),
    "blend": lambda: _blend(model("prepared"), model("tree")),
    **{
        f"blend, {k}": lambda k=k: _blend(
            model(k), _tree(model(k).task.target, family=model(k).task.family.name, link=model(k).task.family.link)
        )
        for k in ("cutoff", "exposed chance", "probit", "cauchit", "sqrt", "inverse", "inverse_squared")
    },
}


@cache
def model(name):
    return (LINEAR | READABLE | OTHERS | NOTATIONS)[name]()


def expected(fitted, rows):
    """The columns that scoring adds, without the flags."""
    from fitwell.deploy.scoring import score

    return score(fitted, rows).drop(*rows.columns, "flags")


def assert_same(got, wanted):
    assert got.columns == wanted.columns
    for ours, theirs in zip(got, wanted, strict=True):
        if theirs.dtype == pl.String:
            assert ours.to_list() == theirs.to_list()
        else:
            assert ours.is_null().to_list() == theirs.is_null().to_list()
            np.testing.assert_allclose(ours.cast(pl.Float64).to_numpy(), theirs.to_numpy(), rtol=1e-9, atol=1e-300)


def _trained_on(values, term="C(v)", **notation):
    """A model that tells some values apart, and tells them from a missing value and from any other."""
    column = pl.Series("v", values)
    rows = pl.concat([column] * 12 + [column.clear(12)]).to_frame()
    rows = rows.with_columns(y=pl.col("v").rank("dense").fill_null(-9) ** 2 + pl.int_range(pl.len()) / 1000)
    fitted = _fit(fw.GLM(f"y ~ {term}", preparation=fw.Preparation()), rows)
    hints = fitted.inputs.hints
    notations = hints.notations | {"v": replace(hints.notation("v"), **notation)}
    return replace(fitted, inputs=replace(fitted.inputs, hints=replace(hints, notations=notations)))


CHICAGO = ZoneInfo("America/Chicago")
_MOMENTS = [datetime(2023, month, 12, hour) for month in (1, 7) for hour in (1, 3, 9, 20)]
_AREAS = {"1": "Coast", "2": "Île"}
NOTATIONS = {
    "ratio": lambda: _trained_on([0.5, 0.7, 2.1, 3.0], "bands(v, [0.7, 2.1, 3])"),
    "codes": lambda: _trained_on(["1", "3", "2.5", "007", "1e1", "10", "1D", "12345678901234567"]),
    "words": lambda: _trained_on(["Mining", "città", "two  spaces", "None"]),
    "yes or no": lambda: _trained_on(["Yes", "No"]),
    "shifts": lambda: _trained_on(["8:00", "14:30"]),
    "boolean": lambda: _trained_on([True, False], "v"),
    "labels": lambda: _trained_on(["Coast", "Île"], labels=_AREAS),
    "labelled numbers": lambda: _trained_on([1.0, 2.0, 5.0], "v", labels=_AREAS),
    "duration": lambda: _trained_on([timedelta(hours=h) for h in (-3, 5, 51, 288)], "v + bands(v, [2.125])"),
    "time": lambda: _trained_on([time(7, 30), time(0, 41, 9), time(23)], "v + bands(v, [7.5])"),
    "zoned": lambda: _trained_on([moment.replace(tzinfo=CHICAGO) for moment in _MOMENTS], "hour(v) + month(v)"),
    "naive": lambda: _trained_on(_MOMENTS, "hour(v) + month(v)"),
}
_INSTANTS = [
    "2023-03-12 07:59:59+00:00",
    "2023-03-12 08:00:00+00:00",
    "2023-11-05 02:30:00-05:00",
    "1950-07-01 01:00:00+09:00",
]
# For each of those models: a column's type in SQL, and values that it may hold, as text.
WRITTEN = [
    ("ratio", "real", ["0.7", "2.1", "0.69"]),
    ("ratio", "numeric(3,1)", ["0.7", "3.0"]),
    ("ratio", "text", [" 0.7 ", "", "1e-400", "true", "n/a"]),
    ("codes", "float8", ["1", "3", "2.5", "7", "10", "4"]),
    ("codes", "numeric(4,2)", ["3", "2.5"]),
    ("codes", "bigint", ["7", "12345678901234567", "12345678901234568"]),
    ("codes", "text", ["3.0", " 03", "1e1", "1D", "1F", "NA"]),
    (
        "words",
        "text",
        [" Mining", "Mining\t", "\xa0città", "citta\u0300", "two  spaces ", "None", "NA", "", " ", "new"],
    ),
    ("yes or no", "boolean", ["true", "false"]),
    ("yes or no", "bigint", ["1", "0"]),
    ("yes or no", "text", ["t", "F", "yes", "1.0"]),
    ("shifts", "time", ["08:00:00", "14:30:00"]),
    ("boolean", "text", ["t", "f", "Yes", "FALSE", "1", "maybe"]),
    ("labels", "float8", ["1", "2", "3"]),
    ("labelled numbers", "text", ["Coast", "Île", "5", "Hills"]),
    ("duration", "interval", ["2 days 03:00:00", "12 days", "05:00:00"]),
    (
        "duration",
        "text",
        ["2 days 03:00:00", "12 days", "-1 days +21:00:00", "1 day, 2:00:00.5", "-03:00:00", "2.5", ""],
    ),
    ("duration", "float8", ["2.125"]),
    ("time", "time", ["07:30:00", "07:29:59.5", "00:41:09"]),
    ("time", "text", ["7:30", "23:00:01", "7.5", "late"]),
    *((name, kind, _INSTANTS) for name in ("zoned", "naive") for kind in ("timestamptz", "text")),
    *((name, "timestamp", ["2023-07-12 00:30:00", "2023-03-12 02:30:00"]) for name in ("zoned", "naive")),
    ("zoned", "date", ["2023-07-01"]),
    ("naive", "text", ["2023-07-12 09:00:00", ""]),
]
_STORED = {"real": pl.Float32, "float8": pl.Float64, "bigint": pl.Int64}


def as_frame(kind, texts):
    """The values of a column in SQL, and then a NULL, as `predict` would be given them."""
    column = pl.Series("v", [*texts, None])
    if kind == "timestamptz":
        return column.str.to_datetime().to_frame()
    return column.cast(_STORED.get(kind, pl.String)).to_frame()
