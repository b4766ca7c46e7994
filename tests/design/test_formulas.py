from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitwell as fw
from fitwell.design.build import learn_design
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import parse
from fitwell.table.source import rows_of

RNG = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "y": RNG.normal(size=60),
        "x": RNG.uniform(1, 9, 60),
        "net gain": RNG.normal(size=60),
        "a": RNG.choice(["p", "q", "r"], 60),
        "b": RNG.choice(["u", "v"], 60),
    }
)


def design(formula, data=DATA, preparation=None):
    return learn_design(parse(formula, data.columns), ColumnStatistics(rows_of(data)), preparation)


@pytest.mark.parametrize(
    ("formula", "expanded"),
    [
        ("y ~ a*b - a:b + x", "y ~ a + b + x"),
        ("y ~ (a + b + x)^2 - 1", "y ~ 0 + a + b + x + a:b + a:x + b:x"),
        ("y ~ a/x", "y ~ a + a:x"),
        ("log(x) ~ . - y", "log(x) ~ `net gain` + a + b"),
        ("Y ~ b:a + a:b + Net_Gain", "y ~ `net gain` + b:a"),
        ("y ~ I(x^(2+1)/1e3) + hinge(`net gain`,[0,.5])", "y ~ I(x ** (2 + 1) / 1000.0) + hinge(`net gain`, [0, 0.5])"),
    ],
)
def test_a_formula_expands_as_in_r(formula, expanded):
    assert str(parse(formula, DATA.columns)) == expanded == str(parse(expanded, DATA.columns))


@pytest.mark.parametrize("formula", ["a*b", "a:b", "0 + a:b", "a + a:b", "0 + a + b", "a:x", "x + a:x + a:b:x"])
def test_the_coding_has_full_rank_and_spans_every_cell(formula):
    matrix = design(f"y ~ {formula}").matrix(DATA)
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1]
    assert matrix.shape[1] == {"0 + a + b": 4, "a:x": 4, "x + a:x + a:b:x": 7}.get(formula, 6)


def test_columns_are_named_for_their_levels():
    names = design("y ~ C(a, ref='q') + bands(x, [3, 6.5]) + b:x").names
    assert names[1:3] == ["C(a, ref='q')[T.p]", "C(a, ref='q')[T.r]"]
    assert names[3:] == ["bands(x, [3, 6.5])[T.3 to <6.5]", "bands(x, [3, 6.5])[T.6.5+]", "b[u]:x", "b[v]:x"]


# From R's predict() of each basis at -2, 1.5 and 40.
R_BASES = {
    "bs(x, df=5)": [
        [-285.037037, 32.2091503, -0.209150327, 0, 0],
        [0.142857143, 0.811924026, 0.0447390935, 0.000479737507, 0],
        [0, -0.00609467915, 0.122551361, -0.816735289, 1.70027861],
    ],
    "ns(x, df=3)": [
        [0.691845585, -1.44227487, 0.750429284],
        [-0.284114965, 0.686034368, -0.356700572],
        [-0.448446233, 0.354220574, 1.09422566],
    ],
    "poly(x, 3)": [
        [-0.203727956, 0.318881695, -0.554933187],
        [-0.109440638, 0.0174607505, 0.0969403914],
        [0.927719866, 1.30195148, 2.61518119],
    ],
    "bs(x, knots=[2, 10], degree=1)": [[-1, 0, 0], [0.75, 0, 0], [0, -0.25, 1.25]],
}


@pytest.mark.parametrize("term", R_BASES)
def test_bases_are_rs_even_with_ties_and_beyond_the_range(term):
    basis = design(f"~ 0 + {term}", pl.DataFrame({"x": [0] * 7 + [1, 2, 2, 3, 5, 8, 13, 21, 34]}))
    np.testing.assert_allclose(
        basis.matrix(pl.DataFrame({"x": [-2.0, 1.5, 40.0]})), R_BASES[term], rtol=1e-7, atol=1e-9
    )


def test_functions_compute_what_they_say():
    x = DATA["x"].to_numpy()
    got = design("~ 0 + scale(x) + minmax(x) + hinge(x, 4) + log10(x) + I((x > 3) & (a == 'p'))").matrix(DATA)
    want = [(x - x.mean()) / x.std(ddof=1), (x - x.min()) / np.ptp(x), np.maximum(x - 4, 0), np.log10(x)]
    np.testing.assert_allclose(got.T, [*want, (x > 3) & (DATA["a"] == "p").to_numpy()], atol=1e-14)


def test_parts_of_dates():
    when = pl.DataFrame({"t": [datetime(2024, 2, 29, 23), datetime(1969, 12, 28, 1)]})
    parts = design("~ 0 + year(t) + month(t) + day(t) + weekday(t) + hour(t)", when).matrix(when)
    assert parts.tolist() == [[2024, 2, 29, 4, 23], [1969, 12, 28, 7, 1]]


def test_a_rows_encoding_does_not_depend_on_its_batch():
    learned = design("y ~ scale(x)*a + bs(x, df=5) + poly(`net gain`, 2) + bands(x, 4) + minmax(log(x))")
    np.testing.assert_array_equal(learned.matrix(DATA[7:8]), learned.matrix(DATA)[7:8])


def test_a_preparation_fills_with_an_indicator_and_pools_thin_levels():
    data = pl.DataFrame({"x": [None, *range(1, 200)], "g": ["big"] * 150 + ["mid"] * 38 + list("abcdefghijkl")})
    prepared = design("~ x + g", data, fw.Preparation())
    assert prepared.names == ["Intercept", "x", "g[T.mid]", "g[T.(other)]", "missing(x)"]
    new = pl.DataFrame({"x": [None, 5], "g": ["never seen", None]})
    assert prepared.matrix(new).tolist() == [[1, 100, 0, 1, 1], [1, 5, 0, 1, 0]]


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ __import__('os')", "no function `__import__`"),
        ("y ~ I(x.__class__)", "no column"),
        ("y ~ I([x for x in x])", "no column `for`"),
        ("y ~ nett_gain", "Did you mean `net gain`"),
        ("y ~ log(a)", "`a` is text"),
        ("y ~ log(x - 5)", "undefined in"),
        ("y ~ x^2", r"write I\(x\*\*2\)"),
        ("y ~ a:offset(x)", "a term by itself"),
        ("y ~ cut(x, c(2, 5, 9))", "lies in no interval"),
        ("y ~ factor(a, levels=c('q', 'p'))", "lacks some"),
        ("y ~ ifelse(x > 2, 1, 0)", "condition as a factor"),
        ("y ~ fourier(x, 0)", "period must be positive"),
        ("y ~ C(a, ref='z')", "no level `z`"),
        ("y ~ " + "(" * 50 + "x" + ")" * 50, "nests more than"),
        ("y ~ " + "*".join(f"I(x+{i})" for i in range(40)), "more than 8 variables"),
    ],
)
def test_bad_formulas_are_refused_with_the_cause(formula, words):
    with pytest.raises(fw.FitwellError, match=words):
        design(formula)


PIECES = [
    *"xyab01239.~+-*:/^(),=[]'` ",
    "log(",
    "bs(",
    "C(",
    "I(",
    "poly(",
    "bands(",
    "hinge(",
    "ns(",
    "df=",
    "==",
    "1e999",
]


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    st.one_of(st.text(max_size=20), st.lists(st.sampled_from(PIECES), max_size=10).map(lambda p: "y ~ " + "".join(p)))
)
def test_any_text_gives_a_design_or_a_clear_error(formula):
    try:
        learned = design(formula)
    except fw.FitwellError:
        return
    assert learned.matrix(DATA).shape == (60, len(learned.names))


def test_bands_of_times_are_named_by_times():
    data = pl.DataFrame({"t": [datetime(2020, 1, 1, hour) for hour in range(8)]})
    design = learn_design(parse("~ bands(t, 2)", ["t"]), ColumnStatistics(rows_of(data)))
    assert design.names[1] == "bands(t, 2)[T.2020-01-01 04:00:00+]"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(a)", "a"),
        ("as.factor(floor(x))", "C(floor(x))"),
        ("factor(a, levels=c('q', 'p', 'r'))", "C(a, ref='q')"),
        ("relevel(factor(a), ref='r')", "C(a, ref='r')"),
        ("cut(x, c(-Inf, 3, 6, Inf), right=FALSE)", "bands(x, [3, 6])"),
        ("splines::ns(x, knots=c(3, 6))", "ns(x, knots=[3, 6])"),
        ("poly(x, 2, raw=T)", "x + I(x**2)"),
        ("np.log(x) + pmin(x, 4)", "log(x) + clip(x, 0, 4)"),
        ("fourier(x, 7, 2)", "sin(2*pi*x/7) + cos(2*pi*x/7) + sin(4*pi*x/7) + cos(4*pi*x/7)"),
    ],
)
def test_the_spellings_of_r_give_the_same_columns(theirs, ours):
    np.testing.assert_allclose(design(f"y ~ {theirs}").matrix(DATA), design(f"y ~ {ours}").matrix(DATA), atol=1e-12)


@pytest.mark.parametrize(
    ("term", "counts"),
    [  # table(cut(0:10, ...)) in R
        ("cut(x, 3)", {"(-0.01,3.33]": 4, "(3.33,6.67]": 3, "(6.67,10]": 4}),
        ("cut(x, c(-Inf, 0, 4, Inf))", {"(-Inf,0]": 1, "(0,4]": 4, "(4,Inf]": 6}),
        ("cut(x, c(0, 4, 10), include.lowest=TRUE)", {"[0,4]": 5, "(4,10]": 6}),
        ("cut(x, c(0, 4, 10), right=FALSE, include.lowest=TRUE)", {"[0,4)": 4, "[4,10]": 7}),
        ("cut(x, c(-1, 4, 10), labels=c('low', 'high'))", {"low": 5, "high": 6}),
    ],
)
def test_cut_makes_the_intervals_of_r(term, counts):
    rows = pl.DataFrame({"x": range(11)})
    made = design(f"~ 0 + {term}", rows)
    assert dict(zip(made.terms[0].variables[0].levels, made.matrix(rows).sum(axis=0), strict=True)) == counts


@pytest.mark.parametrize("linkage", ["ward", "complete", "average"])
def test_hierarchical_clusters_are_features(linkage):
    noise = np.random.default_rng(0).normal(0, 0.3, (60, 2))
    rows = pl.DataFrame(np.repeat([[0, 0], [4, 0], [0, 4]], [30, 20, 10], axis=0) + noise, ["u", "v"], orient="row")
    labels = fw.Hierarchical(k=3, linkage=linkage).fit(rows).labels_
    assert (design(f"~ 0 + cluster(3, u, v, linkage='{linkage}')", rows).matrix(rows).argmax(axis=1) == labels).all()
    model = fw.GLM("~ .", preparation=fw.Preparation(clusters=3, linkage=linkage)).fit(rows, labels == 1)
    np.testing.assert_allclose(model.predict(rows), labels == 1, atol=1e-9)
