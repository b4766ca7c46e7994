"""The lasso's path of 100 lambdas with 10 folds, beside glum and scikit-learn, on one thread.

python benchmarks/shrinkage.py [ROWS]
"""

import sys
import warnings

from race import LEVELS, NUMBERS, correlated, one_thread, policies, race


def grid(x, residual):
    """From the lambda at which the first column enters, down to a thousandth of it."""
    import numpy as np

    return np.logspace(0, -3, 100) * np.abs(residual @ x / x.std(ddof=0)).max() / len(x)


def optimal(model, x, lambdas, score):
    """Check the optimality conditions at three places on the path. `score` is each row's, from its linear predictor."""
    import numpy as np

    for strength in lambdas[[10, 50, 99]]:
        estimates = dict(model.path().filter(**{"lambda": strength}).select("term", "estimate").rows())
        beta = np.array([estimates[name] for name in x])
        slope = score(estimates["Intercept"] + x.to_numpy() @ beta) @ x / x.std(ddof=0) / len(x)
        gap = np.where(beta == 0, abs(slope) - strength, abs(slope - strength * np.sign(beta))).max()
        assert gap < 1e-5 * lambdas[0], f"the path is {gap:.1e} from optimal at lambda {strength:.2g}"


def beside_glum(rows, family):
    import numpy as np
    import pandas as pd
    import tabmat
    from glum import GeneralizedLinearRegressorCV
    from scipy.special import expit
    from sklearn.model_selection import KFold

    import fitwell as fw

    data, terms = policies(rows, family), [*LEVELS, *NUMBERS]
    frame = pd.DataFrame(data.to_dict(as_series=False)).astype(dict.fromkeys(LEVELS, "category"))
    dummies = {f"{f}[T.{level}]": frame[f] == level for f in LEVELS for level in frame[f].cat.categories[1:]}
    x, y = frame[NUMBERS].join(pd.DataFrame(dummies)).astype(float), frame["y"].to_numpy()
    years = frame["years"].to_numpy() if family == "poisson" else np.ones(rows)
    score = {
        "poisson": lambda eta: y - years * np.exp(eta),
        "binomial": lambda eta: y - expit(eta),
        "gamma": lambda eta: y / np.exp(eta) - 1,
    }[family]
    rate = y.sum() / years.sum()
    lambdas = grid(x, score(np.log(rate / (1 - rate) if family == "binomial" else rate)))
    exposure = "years" if family == "poisson" else None
    model = fw.ElasticNet("y ~ " + " + ".join(terms), family=family, exposure=exposure, lambdas=lambdas, folds=10)

    def peer():
        options = {"family": family, "drop_first": True, "scale_predictors": True, "l1_ratio": 1, "alphas": lambdas}
        search = GeneralizedLinearRegressorCV(cv=KFold(10, shuffle=True, random_state=0), **options)
        search.fit(tabmat.from_df(frame[terms], drop_first=True), y, offset=np.log(years))

    name = f"lasso, {family}, {rows:,} rows"
    race(name, lambda: model.fit(data), peer, 8, lambda ours, _: optimal(ours, x, lambdas, score))


def beside_scikit_learn(rows):
    import pandas as pd
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import KFold

    import fitwell as fw

    data = correlated(rows, 100)
    x, y = pd.DataFrame(data.drop("y").to_dict(as_series=False)), data["y"].to_numpy()
    lambdas = grid(x, y - y.mean())
    race(
        f"lasso, gaussian, {rows:,} by 100",
        lambda: fw.ElasticNet("y ~ .", lambdas=lambdas, folds=10).fit(data),
        lambda: LassoCV(alphas=lambdas, cv=KFold(10, shuffle=True, random_state=0), precompute=True).fit(x, y),
        15,
        lambda ours, _: optimal(ours, x, lambdas, lambda eta: y - eta),
    )


def main(rows):
    warnings.simplefilter("ignore")
    beside_scikit_learn(rows * 5 // 4)
    for family in ("poisson", "binomial", "gamma"):
        beside_glum(rows, family)


if __name__ == "__main__":
    one_thread()
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 160_000)
