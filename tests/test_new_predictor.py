"""A kind of predictor that Fitwell has never heard of works everywhere, with no change outside this file."""

from dataclasses import dataclass, replace
from typing import Literal

import duckdb
import numpy as np
import polars as pl
import pytest
from serving import serving

import fitwell as fw
from fitwell.api.monitor import profiled
from fitwell.assess.explain.probing import leading_columns
from fitwell.core.arrays import Floats
from fitwell.design.nodes import Column, Lookup, Node, evaluate
from fitwell.fitted import store
from fitwell.fitted.blend import blend_of
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.predictor import Predictor
from fitwell.learn.level import balanced
from fitwell.table.source import collect


@dataclass(frozen=True, eq=False)
class Opaque(Predictor):
    """A network of one hidden layer, η = bias + max(x W, 0) v, with only what every predictor must have."""

    inputs: tuple[Node, ...]
    hidden: Floats
    output: Floats
    bias: float

    @property
    def expressions(self):
        return list(self.inputs)

    @property
    def parameters(self):
        return self.hidden.size + self.output.size + 1

    def eta(self, frame):
        x = np.column_stack([evaluate(node, frame) for node in self.inputs])
        return self.bias + np.maximum(x @ self.hidden, 0) @ self.output

    def contributions(self, frame):
        return Contributions(np.array(self.bias), {"network": self.eta(frame) - self.bias}, {"network": self.columns})

    def shifted(self, shift, stretch, family):
        return replace(self, output=stretch * self.output, bias=float(stretch * self.bias + shift))


@dataclass(frozen=True, eq=False)
class Network(Opaque):
    kind: Literal["test network"] = "test network"

    def lower(self, graph):
        units = [graph.call("max", graph.sum(self.inputs, weights), 0) for weights in self.hidden.T]
        return [graph.sum(units, self.output, self.bias)]


store.register(Network)

INPUTS = (Column("x"), Lookup(Column("region"), ("north", "south"), (1.0, -1.0), other=0.0))
WEIGHTS = (np.array([[1.0, -1.0], [0.3, 0.2]]), np.array([0.5, 0.4]), -1.0)


def truth(rows):
    side = np.where(rows["region"] == "north", 1, -1)
    x = rows["x"].to_numpy()
    eta = -1 + 0.5 * np.maximum(x + 0.3 * side, 0) + 0.4 * np.maximum(0.2 * side - x, 0)
    return rows["years"].to_numpy() * np.exp(eta)


def policies(seed, count=2000):
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame({"x": rng.uniform(-2, 2, count), "region": rng.choice(["north", "south"], count)})
    rows = rows.with_columns(years=rng.uniform(0.5, 1, count))
    return rows.with_columns(claims=rng.poisson(truth(rows)))


@pytest.fixture(scope="module")
def rows():
    return policies(0)


@pytest.fixture(scope="module")
def glm(rows):
    return fw.GLM("claims ~ x + region", family="poisson", exposure="years").fit(rows)


@pytest.fixture(scope="module")
def network(glm):
    return replace(glm.model, predictor=Network(INPUTS, *WEIGHTS))


def blended(model, glm):
    return replace(model, predictor=blend_of([model.predictor, glm.model.predictor], [0.75, 0.25]))


def test_it_is_scored_and_blended(network, glm, rows):
    np.testing.assert_allclose(network.predict(rows), truth(rows))
    np.testing.assert_allclose(blended(network, glm).predict(rows), truth(rows) ** 0.75 * glm.predict(rows) ** 0.25)


def test_its_level_moves(network, glm, rows):
    doubled = rows.with_columns(pl.col("claims") * 2)
    model = balanced(blended(network, glm), glm.training(doubled))
    assert model.predict(rows).sum() == pytest.approx(doubled["claims"].sum())


def test_it_is_saved_and_loaded(network, glm, rows, tmp_path):
    for name, model in {"alone": network, "blend": blended(network, glm)}.items():
        store.save_model(model, tmp_path / f"{name}.json")
        np.testing.assert_array_equal(fw.load(tmp_path / f"{name}.json").predict(rows), model.predict(rows))


def test_it_is_explained(network, rows):
    parts = fw.contributions(network, rows).table()
    np.testing.assert_allclose(np.exp(parts["(base)"] + parts["network"] + parts["(offset)"]), truth(rows))
    assert fw.importance(network, rows).table()[0, 0] == "x"
    assert leading_columns(network, collect(network.rows(rows, outcomes=True)), 1, seed=0) == ["x"]


def test_it_is_monitored(network, rows):
    model = profiled(network, rows)
    new = policies(1)
    assert not fw.monitor(model, new).drifted
    assert fw.monitor(model, new.with_columns(pl.col("claims") * 2)).advice == "recalibrate"


def test_it_is_served(network, rows):
    with serving(profiled(network, rows)) as client:
        status, results = client.predict([*rows[:2].to_dicts(), {"x": 1, "region": "east", "years": 1}])
    assert status == 200
    assert [result["prediction"] for result in results] == pytest.approx([*truth(rows[:2]), np.exp(-0.5)])
    assert "unseen level: region" in results[2]["flags"]


def test_it_is_exported_to_sql(network, glm, rows):
    database = duckdb.connect()
    database.register("data", rows.to_pandas())
    for model in (network, blended(network, glm)):
        scored = database.sql(fw.to_sql(model)).fetchnumpy()
        np.testing.assert_allclose(scored["prediction"], model.predict(rows), rtol=1e-9)


def test_what_it_does_not_declare_is_refused(network, glm, tmp_path):
    opaque = blended(replace(network, predictor=Opaque(INPUTS, *WEIGHTS)), glm)
    with pytest.raises(fw.FitwellError, match="`Opaque` in it cannot be exported"):
        fw.to_sql(opaque)
    with pytest.raises(fw.FitwellError, match="`Opaque` in it cannot be saved"):
        store.save_model(opaque, tmp_path / "model.json")
    with pytest.raises(fw.FitwellError, match="has no coefficients"):
        fw.to_xlsx(network, tmp_path / "rates.xlsx")
    assert not list(tmp_path.iterdir())


def test_a_step_that_sql_does_not_know_is_refused(network):
    @dataclass(frozen=True)
    class Attention:
        arguments: tuple

        def evaluate(self, frame):
            return [np.zeros(len(frame))]

    class Transformer(Opaque):
        def lower(self, graph):
            return list(graph.apply(Attention(())))

    with pytest.raises(fw.FitwellError, match="`Attention`, which cannot be written in SQL"):
        fw.to_sql(replace(network, predictor=Transformer(INPUTS, *WEIGHTS)))
