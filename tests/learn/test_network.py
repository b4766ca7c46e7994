import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import fitwell as fw
from fitwell.design.graph import Graph
from fitwell.engine.soap import MAX_ROTATED, Soap
from fitwell.learn.network.parameters import ForwardPass, Parameters

SMALL = {"width": 16, "depth": 2, "max_steps": 200, "learning_rate": 0.02, "bags": 1}
FORMULA = "y ~ x + z + g"


def table(seed=0, count=3000):
    """η has a curve, an interaction and a factor."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1, 1, (2, count))
    g = rng.choice(["a", "b", "c"], count)
    eta = 0.6 * np.sin(3 * x) + x * z + 0.5 * (g == "b")
    return pl.DataFrame({"x": x, "z": z, "g": g, "years": rng.uniform(0.2, 3, count), "eta": eta})


ROWS = table()
NEW = table(1, 500)
ETA = ROWS["eta"].to_numpy()
YEARS = ROWS["years"].to_numpy()
NEW_ETA = NEW["eta"].to_numpy()
COUNTS = ROWS.with_columns(y=np.random.default_rng(2).poisson(YEARS * np.exp(ETA)))


def missed(predicted, truth):
    """The share of the truth's variance."""
    return np.mean((predicted - truth) ** 2) / np.mean((truth - truth.mean(axis=0)) ** 2)


@pytest.fixture(scope="module")
def counts():
    return fw.Network(FORMULA, family="poisson", exposure="years", **SMALL | {"bags": 2}).fit(COUNTS)


def test_it_finds_the_rates_and_balances(counts):
    assert missed(np.log(counts.predict(NEW) / NEW["years"].to_numpy()), NEW_ETA) < 0.05
    assert counts.predict(COUNTS).sum() == pytest.approx(COUNTS["y"].sum())
    assert_allclose(counts.predict(NEW, exposure=2 * NEW["years"]), 2 * counts.predict(NEW))


@pytest.mark.parametrize(
    ("options", "mean", "draw"),
    [
        ({}, lambda eta: 1e9 + 1e6 * eta, lambda rng, mu: rng.normal(mu, 5e5)),
        ({"family": "binomial"}, lambda eta: expit(3 * eta), lambda rng, mu: rng.binomial(1, mu)),
        ({"family": "gamma", "link": "inverse"}, lambda eta: 1 / (3 + eta), lambda rng, mu: rng.gamma(30, mu / 30)),
        ({"family": "tweedie", "power": 1.5}, np.exp, lambda rng, mu: rng.gamma(rng.poisson(4 * mu**0.5), mu**0.5 / 4)),
    ],
)
def test_it_finds_the_means_of_a_family(options, mean, draw):
    rows = ROWS.with_columns(y=draw(np.random.default_rng(3), mean(ETA)))
    assert missed(fw.Network(FORMULA, **options, **SMALL).fit(rows).predict(NEW), mean(NEW_ETA)) < 0.08


@pytest.mark.parametrize(
    ("family", "chances"),
    [
        ("multinomial", lambda eta: softmax(np.outer(eta, [0, 2, -2]), axis=1)),
        ("ordinal", lambda eta: np.diff(expit(np.array([-np.inf, -1, 2, np.inf]) - 3 * eta[:, None]))),
    ],
)
def test_it_finds_the_chances_of_classes_and_explains_them(family, chances):
    y = np.random.default_rng(4).multinomial(1, chances(ETA)).argmax(axis=1)
    network = fw.Network(FORMULA, family=family, **SMALL).fit(ROWS.with_columns(y=y))
    assert network.model.task.family.name == family
    assert missed(network.predict(NEW), chances(NEW_ETA)) < 0.08
    parts = network.model.predictor.contributions(NEW)
    assert_allclose(parts.base + sum(parts.parts.values()), network.model.predictor.eta(NEW), atol=1e-9)


def test_theta_is_estimated():
    y = np.random.default_rng(5).negative_binomial(3, 3 / (3 + 5 * np.exp(ETA)))
    network = fw.Network(FORMULA, family="negative_binomial", **SMALL).fit(ROWS.with_columns(y=y))
    assert network.model.task.family.theta == pytest.approx(3, rel=0.25)


def test_weights_and_an_offset_count():
    is_trusted = np.arange(len(ROWS)) % 2 == 0
    rows = ROWS.with_columns(y=np.where(is_trusted, ETA, -ETA) + 9 * YEARS, w=np.where(is_trusted, 3.0, 1.0))
    network = fw.Network(FORMULA, weights="w", offset="o", **SMALL).fit(rows.with_columns(o=9 * YEARS))
    assert missed(network.predict(NEW.with_columns(o=0.0)), NEW_ETA / 2) < 0.1


def test_noise_is_not_learned():
    rows = ROWS[:600].with_columns(y=np.random.default_rng(6).normal(size=600))
    assert fw.Network(FORMULA, **SMALL).fit(rows).predict(NEW).std() < 0.15


def test_in_time_the_latest_rows_are_learned_from():
    day = np.arange(len(ROWS))
    rows = ROWS.with_columns(day=day, g=pl.Series(np.where(day > 2800, "new", ROWS["g"])), y=ETA + (day > 2800))
    network = fw.Network(FORMULA, time="day", **SMALL).fit(rows)
    assert network.predict(rows[2801:]).mean() == pytest.approx(rows[2801:]["y"].mean(), abs=0.3)


@pytest.mark.parametrize("roles", [{}, {"group": "client"}])
def test_only_the_rows_and_the_seed_decide_the_model(roles, monkeypatch):
    rows = COUNTS[:400].with_columns(pl.col("x", "z").round(0), client=np.arange(400) // 4)

    def fitted(rows, seed=0):
        options = SMALL | roles | {"max_steps": 20, "bags": 2, "seed": seed}
        return fw.Network(FORMULA, family="poisson", **options).fit(rows).predict(NEW)

    first = fitted(rows)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert_array_equal(fitted(rows.sample(fraction=1, shuffle=True, seed=1)), first)
    assert not np.allclose(fitted(rows, seed=1), first)


@pytest.mark.parametrize("dropout", [0, 0.3])
def test_the_gradients_are_those_of_the_outputs(counts, dropout):
    descent = counts._descent(counts._data(counts.training(COUNTS[:50])))
    rng = np.random.default_rng(0)
    shapes = [array.shape for array in Parameters.drawn(descent.inputs, (4, 3), 2, rng).arrays]
    arrays = [rng.normal(size=shape) / 2 for shape in shapes]
    slope = rng.normal(size=(50, 2))

    dropped = replace(descent, dropout=dropout)._kept(50, rng)

    def forward(arrays, kept=dropped):
        return ForwardPass(Parameters(*arrays[:2], arrays[2:5], arrays[5:]), descent.inputs, descent.positions, kept)

    for place, gradient in enumerate(forward(arrays).gradients(slope).arrays):
        step = 1e-6 * rng.normal(size=gradient.shape)
        up, down = (forward([*arrays[:place], arrays[place] + way, *arrays[place + 1 :]]) for way in (step, -step))
        assert np.sum(gradient * step) == pytest.approx(np.sum(slope * (up.outputs - down.outputs)) / 2, rel=1e-5)
    frozen = forward(arrays).parameters.frozen(descent.inputs)
    assert_allclose(
        frozen.eta(counts._data(counts.training(COUNTS[:50])).frame), forward(arrays, None).outputs, atol=1e-5
    )


def test_dropout_hides_its_share_of_features_and_keeps_their_mean(counts):
    descent = replace(counts._descent(counts._data(counts.training(COUNTS[:50]))), dropout=0.25)
    kept = descent._kept(20_000, np.random.default_rng(0))
    assert_allclose([np.mean(kept == 0), kept.mean()], [0.25, 1], atol=0.01)


def test_many_rough_knots_follow_a_fast_wave():
    x = np.random.default_rng(0).uniform(0, 1, (2000, 1))
    y = np.sin(60 * x[:, 0])
    few, many = (
        fw.Network(**SMALL, **own).fit(x, y).score(x, y) for own in ({"knots": 4}, {"knots": 80, "roughness": 1})
    )
    assert few < 0.3 < 0.9 < many


def test_a_long_side_is_not_rotated():
    assert list(Soap((MAX_ROTATED + 1, 4)).bases) == [1]


def test_contributions_add_up_and_go_to_the_right_columns():
    rows = ROWS.with_columns(y=2 * pl.col("x") + (pl.col("g") == "b"))
    network = fw.Network(FORMULA, **SMALL).fit(rows)
    parts = fw.contributions(network, NEW).table()
    assert_allclose(parts["(base)"] + parts["x"] + parts["z"] + parts["g"], network.predict(NEW))
    assert missed(parts["x"].to_numpy(), 2 * NEW["x"].to_numpy()) < 0.01
    assert parts["z"].abs().mean() < 0.02


@pytest.mark.filterwarnings("ignore:`x` is missing")
def test_missing_values_are_learned_and_few_rows_leave_no_trace(tmp_path):
    row = pl.int_range(pl.len())
    rows = ROWS.with_columns(
        x=pl.when(row < 4).then(987654.0).when(row % 5 > 0).then("x"),
        z=pl.when(row >= 4).then("z"),
        g=pl.when(row < 4).then(pl.lit("secret")).otherwise("g"),
    ).with_columns(y=3.0 * pl.col("x").is_null())
    network = fw.Network(FORMULA, preparation=fw.Preparation(thin=1), **SMALL).fit(rows)
    assert_allclose(network.predict(rows[4:]), rows["y"][4:], atol=0.15)
    network.save(tmp_path / "model.json")
    assert "secret" not in (tmp_path / "model.json").read_text()
    assert "98765" not in str(network.model.predictor.expressions)
    assert_allclose(network.model.predictor.embeddings[1].table[-1], 0, atol=1e-6)


def test_it_is_flat_beyond_the_training_range(counts):
    beyond = NEW[[0, 0, 0]].with_columns(x=np.array([1, 1e300, np.inf]))
    assert np.ptp(counts.model.predictor.eta(beyond)) < 1e-12


def test_its_graph_gives_its_eta(counts):
    graph = Graph(NEW.columns)
    (eta,) = graph.evaluate(counts.model.predictor.lower(graph), NEW)
    assert_allclose(eta, counts.model.predictor.eta(NEW), atol=1e-12)


def test_a_file_is_scored_without_numba(counts, tmp_path):
    counts.save(tmp_path / "model.json")
    assert_array_equal(fw.load(tmp_path / "model.json").predict(NEW), counts.predict(NEW))
    script = (
        "import sys, fitwell as fw, polars as pl;"
        "fw.load('model.json').predict(pl.DataFrame({'x': [0], 'z': [0], 'g': ['a'], 'years': [1]}));"
        "assert not {'numba', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_layers_that_do_not_fit_together_are_refused(counts):
    network = counts.model.predictor.members[0]
    with pytest.raises(ValueError, match="do not fit"):
        replace(network, layers=network.layers[1:])


def test_a_query_past_an_engines_limit_is_refused(counts, monkeypatch):
    monkeypatch.setattr("fitwell.deploy.sql.sizes.MAX_VALUES", 1000)
    with pytest.raises(fw.FitwellError, match="holds 1,312 weights"):
        fw.to_sql(counts)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"knots": 1}, "knots"),
        (FORMULA, {"roughness": 2}, "`roughness` can be at most 1"),
        (FORMULA, {"dropout": 1}, "`dropout` at most"),
        ("y ~ 1", {}, "needs a column"),
        (FORMULA, {"width": 0}, "`width`"),
        (FORMULA, {"learning_rate": 0.5, "weight_decay": 2}, "below 1"),
        (FORMULA, {"group": np.zeros(50)}, "2 separate rows or groups"),
    ],
)
def test_mistakes_are_named(formula, options, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.Network(formula, **options).fit(COUNTS[:50])
