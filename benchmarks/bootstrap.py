"""Bootstrap refits of a Poisson GLM, beside a warm-started loop over glum. Arguments: [ROWS] [REPLICATES]."""

import sys

from race import LEVELS, NUMBERS, one_thread, policies, race


def main(rows=160_000, replicates=200):
    import numpy as np
    import pandas as pd
    import tabmat
    from glum import GeneralizedLinearRegressor

    import fitwell as fw

    data = policies(rows)
    frame = pd.DataFrame(data.to_dict(as_series=False)).astype(dict.fromkeys(LEVELS, "category"))
    model = fw.GLM("y ~ " + " + ".join([*LEVELS, *NUMBERS]), family="poisson", exposure="years")
    options = {"family": "poisson", "alpha": 0, "drop_first": True, "gradient_tol": 1e-8}

    def ours():
        return fw.bootstrap(model, data, replicates=replicates).replicates().select(NUMBERS).std().row(0)

    def peer():
        x = tabmat.from_df(frame[[*LEVELS, *NUMBERS]], drop_first=True)
        y, offset = frame["y"].to_numpy(), np.log(frame["years"].to_numpy())
        full, rng, draws = GeneralizedLinearRegressor(**options).fit(x, y, offset=offset), np.random.default_rng(0), []
        for _ in range(replicates):
            counts = np.bincount(rng.integers(rows, size=rows), minlength=rows).astype(float)
            taken = np.flatnonzero(counts)
            refit = GeneralizedLinearRegressor(start_params=np.r_[full.intercept_, full.coef_], **options)
            draws.append(refit.fit(x[taken, :], y[taken], sample_weight=counts[taken], offset=offset[taken]).coef_)
        spreads = dict(zip(full.feature_names_, np.std(draws, axis=0, ddof=1), strict=True))
        return [spreads[name] for name in NUMBERS]

    def agree(got, want):
        np.testing.assert_allclose(np.log(got), np.log(want), atol=4 / np.sqrt(replicates))

    race(f"bootstrap, {rows:,} rows × {replicates} replicates", ours, peer, 10, agree)


if __name__ == "__main__":
    one_thread()
    main(*map(int, sys.argv[1:]))
