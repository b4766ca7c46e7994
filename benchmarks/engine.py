"""One GLM fit beside glum, on one thread: 1M × 126 Poisson, and 1M × 50 least squares."""

from race import LEVELS, NUMBERS, correlated, one_thread, policies, race

one_thread()

import numpy as np  # noqa: E402
import tabmat  # noqa: E402
from glum import GeneralizedLinearRegressor  # noqa: E402

import fitwell as fw  # noqa: E402


def agree(ours, theirs):
    got = dict(ours.select("term", "estimate").rows())
    np.testing.assert_allclose([got[name] for name in NUMBERS], [theirs[name] for name in NUMBERS], atol=1e-5)


def poisson():
    data = policies(10**6)
    frame = data.to_pandas()

    def peer():
        x, offset = tabmat.from_df(frame[[*LEVELS, *NUMBERS]], drop_first=True), np.log(frame["years"].to_numpy())
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, gradient_tol=1e-8)
        model.fit(x, frame["y"], offset=offset)
        model.std_errors(x, frame["y"], offset=offset, robust=False, expected_information=True, dispersion=1.0)
        return dict(zip(model.feature_names_, model.coef_, strict=True))

    ours = fw.GLM("y ~ .", family="poisson", exposure="years")
    race("Poisson fit beside glum", lambda: ours.fit(data).coefficients(), peer, 8, agree)


def least_squares():
    data = correlated(10**6, 50)
    frame = data.to_pandas()

    def peer():
        x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
        model = GeneralizedLinearRegressor(family="normal", alpha=0).fit(x, y)
        model.std_errors(x, y, robust=False, expected_information=True)
        return dict(zip(frame, model.coef_, strict=False))

    race("Least squares beside glum", lambda: fw.GLM("y ~ .").fit(data).coefficients(), peer, 5, agree)


poisson()
least_squares()
