import numpy as np
import polars as pl
import pytest
from resampling_tables import linear

import fitwell as fw
from fitwell.assess.resampling.refits import listed_units, units_of
from fitwell.core.families import FAMILIES, family_named
from fitwell.engine.refits import Refits
from fitwell.engine.resamples import BootstrapResamples, JackknifeResamples
from fitwell.table.source import Local

PAIRS = [
    (name, link) for name, kind in FAMILIES.items() if name not in ("multinomial", "ordinal") for link in kind.links
]


def refits_of(model, data, parts=1):
    training, fitted = model.training(data), model.fit(data)
    frame, design = training.frame(), fitted.linear.design
    rows = Local(list(frame.iter_slices(-(-len(frame) // parts)))).map(lambda f: (design.encode(f), units_of(f)))
    return Refits.of(rows, fitted.model.task.family, fitted.linear.coefficients), listed_units(training)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_batched_fits_equal_fits_to_repeated_rows(name, link, monkeypatch):
    data = linear(600).with_columns(w=pl.col("w").ceil() * 8, o=0.01 * pl.col("z"))
    mean = 0.4 + 0.03 * data["x"].to_numpy()
    y = family_named(name).distribution(mean, data["w"].to_numpy(), 0.5).sample(np.random.default_rng(1))
    data = data.with_columns(y=np.random.default_rng(1).negative_binomial(2, 1 - mean) if "negative" in name else y)
    model = fw.GLM("y ~ x + g", family=name, link=link, weights="w", offset="o")
    refits, units = refits_of(model, data, parts=2)
    errors, draws = model.coefficients()["std_error"].to_numpy(), BootstrapResamples(3, units)
    if name != "negative_binomial":
        monkeypatch.delattr(Refits, "exact")  # the fits alone must do it
    for index, refit in enumerate(refits.run(draws, 2)):
        copies = data[np.repeat(np.arange(600), draws.counts(units, [index])[:, 0])]
        assert np.abs((refit.coefficients - model.fit(copies).linear.coefficients) / errors).max() < 1e-3


@pytest.mark.parametrize("formula", ["y ~ x + g + flag", "y ~ 0 + g + x + flag + I(2 * x)"])
@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_absent_and_eventless_levels_are_found_as_by_the_exact_solver(formula):
    rng, row = np.random.default_rng(0), np.arange(2500)
    g = np.where(row < 2, "a", np.where(row < 40, "thin", np.where(row % 2, "m", "n")))
    y = np.where(row < 40, row < 4, rng.poisson(1, 2500)) + (row == 99)
    data = pl.DataFrame({"x": rng.normal(size=2500), "flag": 1.0 * (row == 99), "g": g, "y": y})
    refits, units = refits_of(fw.GLM(formula, family="poisson"), data)
    fast = list(refits.run(BootstrapResamples(0, units), 35))
    exact = [refits.exact(BootstrapResamples(0, units), index) for index in range(35)]
    assert [one.separated for one in fast] == [one.separated for one in exact]
    assert 0 < sum(one.separated for one in fast) < 15
    np.testing.assert_allclose([one.coefficients for one in fast], [one.coefficients for one in exact], atol=1e-3)


def test_partitioning_changes_no_replicate():
    one, three = (refits_of(fw.GLM("y ~ x + g"), linear(), parts)[0] for parts in (1, 3))
    np.testing.assert_allclose(
        *([r.coefficients for r in it.run(BootstrapResamples(1, None), 5)] for it in (one, three)), atol=1e-4
    )


def test_counts_have_the_bootstrap_distribution():
    units = np.arange(1.0, 50_001)
    counts = BootstrapResamples(0, None).counts(units, range(8))
    np.testing.assert_allclose([counts.mean(), counts.var(), (counts == 0).mean()], [1, 1, np.exp(-1)], atol=0.01)
    assert np.abs(np.corrcoef(counts.T) - np.eye(8)).max() < 0.02
    assert abs(np.corrcoef(counts[1:, 0], counts[:-1, 0])[0, 1]) < 0.02
    assert (BootstrapResamples(0, units[:50]).counts(units[:50], range(8)).sum(axis=0) == 50).all()
    for listed in (None, units):
        assert ((JackknifeResamples(7, listed).counts(units, range(7)) == 0).sum(axis=1) == 1).all()
