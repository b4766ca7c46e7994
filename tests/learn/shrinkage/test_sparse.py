"""A sparse matrix gives what its dense form does, and stays sparse."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fitwell as fw

RNG = np.random.default_rng(0)
X = sparse.random_array((200, 8), density=0.3, format="csr", rng=RNG)
ETA = X @ np.r_[2, -2, np.zeros(6)]
YEARS = RNG.uniform(0.5, 2, 200)
WEIGHTS = RNG.integers(0, 4, 200)  # some rows are left out


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize(
    ("y", "options", "roles"),
    [
        (ETA + RNG.normal(size=200), {"l1_ratio": 0.5}, {}),
        (RNG.poisson(YEARS * np.exp(ETA)), {"family": "poisson"}, {"exposure": YEARS}),
        (np.digitize(ETA + RNG.normal(size=200), [-0.5, 0.5]), {"family": "multinomial"}, {}),
    ],
)
def test_a_sparse_matrix_gives_the_dense_fit(y, options, roles, tmp_path):
    options = options | roles | {"lambdas": [0.1, 0.03], "folds": 3}
    model, dense = (fw.ElasticNet(**options).fit(x, y, WEIGHTS) for x in (sparse.csc_matrix(X), X.toarray()))
    assert_allclose(model.coefficients()["estimate"], dense.coefficients()["estimate"], atol=1e-5)
    assert_allclose(model.cv()["loss"], dense.cv()["loss"], rtol=1e-3)
    assert_allclose(model.predict(X, **roles), dense.predict(X.toarray(), **roles), atol=1e-5)
    if not roles:
        assert model.score(X, y) == pytest.approx(dense.score(X.toarray(), y), abs=1e-5)
        model.save(tmp_path / "model.json")
        assert_allclose(fw.load(tmp_path / "model.json").predict(X.toarray()), model.predict(X))


def test_a_wide_matrix_is_never_written_out():
    x = sparse.random_array((10_000, 2000), density=0.002, format="csr", rng=RNG)
    y = x[:, :3].sum(axis=1)
    fw.ElasticNet(lambdas=0.005).fit(x[:500], y[:500])  # so that the kernels are compiled
    tracemalloc.start()
    model = fw.ElasticNet(lambdas=0.005).fit(x, y)
    model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.selected_ == ["x0", "x1", "x2"]
    assert peak < 8 * np.prod(x.shape) / 10


def test_what_a_sparse_matrix_cannot_do_is_refused():
    with pytest.raises(fw.FitwellError, match="no formula"):
        fw.ElasticNet("~ x0").fit(X, ETA)
    with pytest.raises(fw.FitwellError, match="`x1` does in row 2"):
        fw.ElasticNet().fit(sparse.csr_array([[1, 0], [0, np.nan]]), [1, 2])
    with pytest.raises(fw.FitwellError, match="expecting 8 features"):
        fw.ElasticNet(lambdas=0.1).fit(X, ETA).predict(X[:, :3])
