"""Charts of cross-validation, the bootstrap, permutation tests and learning curves."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fitwell.assess.resampling.bootstrap import Bootstrap
from fitwell.assess.resampling.comparison import Comparison
from fitwell.assess.resampling.cross_validation import CrossValidation
from fitwell.assess.resampling.curves import BiasVariance, LearningCurve
from fitwell.assess.resampling.permutation import PermutationTest
from fitwell.core.errors import require_choice
from fitwell.core.metrics import Z95
from fitwell.core.words import figure as number
from fitwell.report.canvas import BLUE, GREY, INK, ORANGE, PALE, RED, SKY, canvas, chart, panels, short
from fitwell.report.plot.listing import listing

_MAX_PANELS = 12  # about a page of them
_MAX_VECTOR_POINTS = 500  # more are drawn as an image, which keeps the SVG small


@chart
def cross_validation(result: CrossValidation) -> Figure:
    """Each fold's score, about the pooled score and its 95% interval.

    Parameters
    ----------
    result
        From `fw.cross_validate`.

    Examples
    --------
    >>> fw.plot.cross_validation(fw.cross_validate(fw.GLM("premium ~ age"), policies))
    """
    figure, axes = canvas()
    folds = result.folds()
    score = result.score
    scorer = result.scorer
    if np.isfinite(score.se):
        axes.axhspan(score.low, score.high, color=PALE, label="95% interval")
        axes.axhline(score.value, color=INK, linewidth=1.2, label=f"All folds: {number(score.value, 4)}")
    if np.isfinite(training := result.training_score(scorer)):
        axes.axhline(training, color=ORANGE, linewidth=1.2, linestyle="--", label=f"Training: {number(training, 4)}")
    many = len(folds) > _MAX_VECTOR_POINTS
    axes.plot(folds["fold"], folds[scorer.name], "." if many else "o", alpha=0.8, rasterized=many, label="One fold")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(
        title=f"Held-out scores ({result.scheme})", xlabel="Fold", ylabel=scorer.label[0].upper() + scorer.label[1:]
    )
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@chart
def comparison(result: Comparison) -> Figure:
    """How far each model is behind the best, with the 95% interval of the paired difference.

    Parameters
    ----------
    result
        From `fw.compare`.

    Examples
    --------
    >>> fw.plot.comparison(fw.compare([fw.GLM("premium ~ age"), fw.GLM("premium ~ age + bonus")], policies))
    """
    table = result.table()
    labels = [f"{short(name)} ({number(score, 4)})" for name, score, *_ in table.iter_rows()]
    figure, axes = listing(labels, 0.38)
    axes.axvline(0, color=GREY, linewidth=1)
    for place, (gap, se, worse) in enumerate(table.select("difference", "difference_std_error", "worse").iter_rows()):
        if np.isfinite(se):
            axes.errorbar(gap, place, xerr=Z95 * se, fmt="o", color=RED if worse else BLUE)
    axes.set(title="How far behind the best model", xlabel=f"Difference in {result.scorer.label}, with 95% interval")
    return figure


@chart
def bootstrap(result: Bootstrap, terms: Sequence[str] | None = None, interval: str = "percentile") -> Figure:
    """Histograms of the replicates, each with its estimate and 95% interval.

    Parameters
    ----------
    result
        From `fw.bootstrap`.
    terms
        Those to draw; by default the first 12.
    interval
        The kind, as in the result's `coefficients`.

    Examples
    --------
    >>> fw.plot.bootstrap(fw.bootstrap(fw.GLM("premium ~ age"), policies))
    """
    table = result.coefficients(interval=interval)
    replicates = result.replicates()
    usable = table.drop_nulls()["term"].to_list()
    names = usable[:_MAX_PANELS] if terms is None else [terms] if isinstance(terms, str) else list(terms)
    figure, all_axes = panels(len(names), height=2.2)
    for name, axes in zip(names, all_axes, strict=True):
        require_choice("term with replicates", name, usable)
        row = table.row(by_predicate=pl.col("term") == name, named=True)
        values = replicates[name].drop_nulls()
        axes.axvspan(row["conf_low"], row["conf_high"], color=PALE)
        flat = np.allclose(values.to_numpy(), values[0], rtol=1e-12, atol=0)
        axes.hist(values, bins=1 if flat else min(40, 5 + len(values) // 20), histtype="stepfilled", color=SKY)
        axes.axvline(row["estimate"], color=INK, linewidth=1.2)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set(title=short(name), yticks=[])
    some = f"; {len(names)} of {len(usable):,} terms" if len(names) < len(usable) else ""
    figure.supxlabel(f"Line: estimate. Band: 95% {interval} interval{some}", fontsize=9)
    return figure


@chart
def permutation_test(result: PermutationTest) -> Figure:
    """The real loss among the losses with shuffled columns.

    Parameters
    ----------
    result
        From `fw.permutation_test`.

    Examples
    --------
    >>> fw.plot.permutation_test(fw.permutation_test(fw.GLM("premium ~ power"), policies))
    """
    figure, axes = canvas()
    axes.hist(result.shuffled[np.isfinite(result.shuffled)], 25, histtype="stepfilled", color=SKY, label="Shuffled")
    axes.axvline(result.loss, color=RED, label="As observed")
    title = f"Shuffling {short(', '.join(result.columns), 40)}: p = {number(result.p_value, 2)}"
    axes.set(title=title, xlabel=result.measure.capitalize(), ylabel="Shuffles")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@chart
def learning_curve(result: LearningCurve) -> Figure:
    """Training and held-out loss against the rows that were learned from.

    Parameters
    ----------
    result
        From `fw.learning_curve`.

    Examples
    --------
    >>> fw.plot.learning_curve(fw.learning_curve(fw.GLM("premium ~ age + region"), policies))
    """
    figure, axes = canvas()
    rows = [point.rows for point in result.points]
    held = [point.held_out for point in result.points]
    axes.fill_between(rows, [it.low for it in held], [it.high for it in held], color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(rows, [it.value for it in held], "o-", color=BLUE, label="Held-out rows, with 95% interval")
    axes.plot(rows, [point.training for point in result.points], "o-", color=ORANGE, label="Training rows")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(title="Learning curve", xlabel="Training rows", ylabel=result.loss_name.capitalize())
    figure.legend(loc="outside lower center", ncols=2)
    return figure


@chart
def bias_variance(result: BiasVariance) -> Figure:
    """The parts of the squared error on unseen rows.

    Parameters
    ----------
    result
        From `fw.bias_variance`.

    Examples
    --------
    >>> fw.plot.bias_variance(fw.bias_variance(fw.GLM("premium ~ age"), policies))
    """
    parts = result.parts.values()
    figure, axes = listing([f"{name.capitalize()} ({number(it.value)})" for name, it in result.parts.items()], 0.45)
    axes.barh(
        range(len(parts)), [it.value for it in parts], 0.6, xerr=[Z95 * it.se for it in parts], color=SKY, ecolor=INK
    )
    axes.set(title=f"Parts of the mean squared error of {number(result.error.value)}")
    axes.set_xlabel("Squared error, with 95% interval")
    return figure
