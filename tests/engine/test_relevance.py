import numpy as np
import pytest

from fitwell.engine.relevance import FIXED, Terms, select


def chosen(gram, target, price=2.0, toll=0.0, sign=0.0, most=99):
    width = len(target)
    terms = Terms(
        *(np.full(width, value) for value in (price, toll, 0.0, sign)), np.eye(1, width, dtype=int)[0] * FIXED
    )
    terms.sign[0] = 0
    return select(gram, target, np.r_[0, np.full(width - 1, np.inf)], terms, most)


def test_orthogonal_columns_are_shrunk_by_the_price_over_their_squared_z():
    z = np.array([1, 0.5, -1.4, 3, -10])
    assert chosen(np.eye(5), z).beta == pytest.approx([1, 0, 0, 3 * (1 - 2 / 9), -10 * (1 - 2 / 100)])
    assert np.flatnonzero(chosen(np.eye(5), z, toll=5.0).beta).tolist() == [0, 4]
    assert np.flatnonzero(chosen(np.eye(5), z, sign=1.0).beta).tolist() == [0, 3]
    assert np.flatnonzero(chosen(np.eye(5), z, most=2).beta).tolist() == [0, 4]


@pytest.mark.parametrize("seed", range(5))
def test_the_coefficients_are_the_ridge_fit_with_the_chosen_precisions(seed):
    r = np.random.default_rng(seed)
    x = np.c_[np.ones(200), r.normal(size=(200, 30)).cumsum(axis=1)]
    x = np.c_[x, x[:, 5]]
    y = x[:, 5] - x[:, 20] + r.normal(size=200)
    beta, precision, _ = chosen(x.T @ x, x.T @ y, toll=4.0)
    kept = np.isfinite(precision)
    assert beta[kept] == pytest.approx(
        np.linalg.solve(x[:, kept].T @ x[:, kept] + np.diag(precision[kept]), x[:, kept].T @ y)
    )
    assert (beta[5] + beta[-1], beta[20]) == pytest.approx((1, -1), abs=0.25)
    assert not (kept[5] and kept[-1])
