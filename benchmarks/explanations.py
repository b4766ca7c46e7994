"""A study's explanations of a large booster, against scikit-learn's permutation importance alone, with one shuffle."""

import sys

from race import correlated, one_thread, policies, race

one_thread()

import lightgbm  # noqa: E402
import polars as pl  # noqa: E402
from sklearn.inspection import permutation_importance  # noqa: E402

import fitwell as fw  # noqa: E402
from fitwell.assess.explain.summary import explanations_of  # noqa: E402
from fitwell.assess.inputs import outcomes_and_means  # noqa: E402


def compare(name, data, rounds, leaves, **task):
    half = len(data) // 2
    model = fw.Boosting("y ~ .", rounds=rounds, leaves=leaves, learning_rate=0.01, **task).fit(data[:half]).model
    frame = outcomes_and_means(model, data[half:])[0].frame
    x = data.select(pl.col(model.predictor.columns).to_physical()).to_numpy()
    y = data["y"].to_numpy()
    peer = lightgbm.LGBMRegressor(n_estimators=rounds, num_leaves=leaves, learning_rate=0.01, verbose=-1, n_jobs=1)
    peer.fit(x[:half], y[:half])
    race(
        name,
        lambda: explanations_of(model, frame, [(model, frame)]),
        lambda: permutation_importance(peer, x[half:], y[half:], n_repeats=1, random_state=0),
        goal=2,
    )


if __name__ == "__main__":
    scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    rounds = int(1500 * scale)
    compare("long table", policies(int(260_000 * scale)), rounds, 45, family="poisson", exposure="years")
    compare("wide table", correlated(4000, int(500 * scale)), rounds, 6)
