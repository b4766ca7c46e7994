from collections import Counter

import numpy as np
import polars as pl
import pytest
from export_models import LINEAR, OTHERS, hard_rows, model

from fitwell.design.graph import Graph
from fitwell.design.nodes import Column, Curve, Cut, call
from fitwell.design.terms import Design, Factor, Numbers, Term
from fitwell.fitted.linear import Linear
from fitwell.fitted.lowering import lower
from fitwell.fitted.model import by_class
from fitwell.table.source import collect


@pytest.mark.parametrize("name", LINEAR | OTHERS)
def test_the_graph_gives_the_models_means(name):
    fitted = model(name)
    frame = collect(fitted.rows(hard_rows()))
    graph, outputs = lower(fitted)
    means = np.column_stack(graph.evaluate(outputs.means, frame))
    np.testing.assert_allclose(means, by_class(fitted.mean(frame)), rtol=1e-9)


def test_a_shared_value_is_computed_once():
    """Written out as a tree, this expression has 2^60 leaves."""
    node = Column("x")
    for _ in range(60):
        node = call("+", node, node)
    graph = Graph(["x"])
    assert graph.evaluate([node], pl.DataFrame({"x": [3.0]}))[0].tolist() == [3 * 2**60]
    assert graph.call("+", Column("x"), Column("x")) == graph.steps[0].results[0]
    assert len(graph.steps) == 60


def test_a_column_may_have_the_name_of_a_step():
    name = Graph([]).new_column().name
    x = Column(name)
    assert Graph([name]).evaluate([call("+", call("abs", x), x)], pl.DataFrame({name: [-2.0]}))[0].tolist() == [0]


def _hats(name, count):
    """Functions that are 1 at one of the points 0, 1, ..., and 0 at the others."""
    points = tuple(map(float, range(count)))
    pieces = [((hat[0], 0.0), *zip(hat, [*np.diff(hat), 0.0], strict=True)) for hat in np.eye(count)]
    return Numbers(name, tuple(Curve(Column(name), points, (0.0, *points), own) for own in pieces))


_BANDS = Factor("z", Cut(Column("z"), (1.0, 2.0)), ("low", "middle", "high"), reference=1)


@pytest.mark.parametrize(
    ("variables", "curves"),
    [
        ((_hats("x", 6),), 1),
        ((_hats("z", 3), _hats("x", 6)), 2 * 3),
        ((_hats("x", 6), _BANDS), 1),
        ((_BANDS, _hats("x", 6), _hats("w", 4)), 1 + 4),
    ],
    ids=["basis", "tensor product", "by a factor", "tensor product by a factor"],
)
def test_a_basis_becomes_one_curve(variables, curves):
    rng = np.random.default_rng(0)
    term = Term("term", variables)
    beta = rng.normal(size=term.width)
    frame = pl.DataFrame(rng.uniform(-1, 6, (50, 3)), ["x", "z", "w"])
    graph = Graph(frame.columns)
    (eta,) = graph.evaluate(Linear(Design((term,), intercept=False), beta).lower(graph), frame)
    np.testing.assert_allclose(eta, beta @ term.numbers(frame))
    assert Counter(type(step.operation) for step in graph.steps)[Curve] == curves
