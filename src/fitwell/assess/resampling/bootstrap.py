"""The bootstrap: how a fit varies over resamples of its rows, or over new responses."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from fitwell.assess.resampling.cross_validation import known_mean, with_roles
from fitwell.assess.resampling.mixed import has_random_effects, outermost_group
from fitwell.assess.resampling.refits import listed_units, repeated, row_losses, training_of, units_of
from fitwell.assess.resampling.replicates import (
    SEPARATED,
    UNCONVERGED,
    BatchedRefitter,
    Replicate,
    SerialRefitter,
    Statistic,
    measure_of,
)
from fitwell.assess.simulation import ResponseSampler
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_level, require_whole, warn
from fitwell.core.finding import Finding, announce
from fitwell.core.words import counted, listed
from fitwell.engine.resamples import BootstrapResamples, JackknifeResamples, stream
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.penalised.gam import GAM
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Y, rows_of

_MAX_WRITTEN_OUT = 10_000_000  # rows, when weights are expanded into copies: a guard on memory
_JACKKNIFE_PARTS = 200  # for BCa's acceleration; each costs a refit, so many units are left out in groups
_FEW_UNITS = 20  # a rule of thumb for when resampling understates the spread


class _OutOfBag:
    """Each row's losses under the replicates that did not take it."""

    def __init__(self, model: Model, training: Training, draws: BootstrapResamples):
        self._model = model
        self._draws = draws
        self._outcomes = Outcomes(model.task, training.frame())
        self._total, self._scored, self._left_out = np.zeros((3, training.count))

    def add(self, index: int, model: Model | None) -> None:
        frame = self._outcomes.frame
        rows = np.flatnonzero(self._draws.counts(units_of(frame), [index])[:, 0] == 0)
        self._left_out[rows] += 1
        if model is not None and len(rows):
            part = frame[rows]
            losses = row_losses(Outcomes(self._model.task, part), model.mean(part))
            known = ~np.isnan(losses)
            self._total[rows[known]] += losses[known]
            self._scored[rows[known]] += 1

    def table(self) -> pl.DataFrame:
        outcomes = self._outcomes
        outside = self._total / np.where(self._scored > 0, self._scored, np.nan)
        inside = np.where(np.isnan(outside), np.nan, row_losses(outcomes, self._model.mean(outcomes.frame)))
        if lost := int((self._scored == 0).sum()):
            warn(
                f"{counted(lost, 'row')} had no out-of-bag prediction, and the losses leave them out. Use more "
                "replicates or, for levels with a single row, preparation=fw.Preparation()."
            )
        kinds = {"training": inside, "out_of_bag": outside, ".632": 0.368 * inside + 0.632 * outside}
        found = {name: known_mean(outcomes, losses) for name, losses in kinds.items()}
        table = pl.DataFrame([{"kind": name, "loss": it.value, "std_error": it.se} for name, it in found.items()])
        failures = int((self._left_out - self._scored).sum())
        return table.with_columns(rows=pl.lit(len(outside) - lost), unscored_predictions=pl.lit(failures))


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Result):
    """`values` has a row for each replicate and a column for each of `estimates`, NaN where it gave no estimate."""

    estimates: dict[str, float]
    values: Floats
    method: str
    separated: int
    failed: int
    findings: tuple[Finding, ...]
    _jackknife: Callable[[], Floats]
    _out_of_bag: Callable[[], pl.DataFrame] | None

    def replicates(self) -> pl.DataFrame:
        """A column for each term or statistic, null where a replicate gave no finite estimate."""
        self._require_statistics()
        return pl.DataFrame(dict(zip(self.estimates, self.values.T, strict=True)), nan_to_null=True)

    def coefficients(self, level: float = 0.95, interval: str = "percentile") -> pl.DataFrame:
        """Each estimate with its bootstrap bias, standard error and interval, and the replicates that they rest on.

        A "bca" interval moves the percentiles to Φ(z₀ + (z₀ + z) / (1 - a (z₀ + z))), where z₀ is the normal score of
        the share of replicates below the estimate, and a the jackknife's skewness over 6.
        """
        self._require_statistics()
        require_choice("interval", interval, ("percentile", "bca"))
        require_level(level)
        rows = []
        extreme = []
        for at, (name, estimate) in enumerate(self.estimates.items()):
            values = self.values[~np.isnan(self.values[:, at]), at]
            figures = [np.nan] * 4
            if len(values) > 1 and np.isfinite(estimate):
                shares = np.array([1 - level, 1 + level]) / 2
                if interval == "bca":
                    shares = _adjusted(shares, values, estimate, self._accelerations[at])
                if min(shares[0], 1 - shares[1]) * (len(values) + 1) < 1 - 1e-9:
                    extreme.append(name)
                figures = [values.mean() - estimate, values.std(ddof=1), *np.quantile(values, shares, method="weibull")]
            rows.append((name, estimate, *map(float, figures), len(values)))
        if extreme:
            warn(f"The intervals of {listed(extreme)} end at the most extreme replicate. Use more replicates.")
        names = ["term", "estimate", "bias", "std_error", "conf_low", "conf_high", "replicates"]
        return pl.DataFrame(rows, schema=names, orient="row").fill_nan(None)

    def out_of_bag(self) -> pl.DataFrame:
        """The loss on the training rows (too kind), on the rows that each replicate left out (too harsh), and Efron's
        .632 mixture of the two.
        """
        if self._out_of_bag is None:
            raise FitwellError(f"The {self.method} bootstrap leaves no row out. Resample rows or groups for that.")
        return self._out_of_bag()

    def _view(self) -> View:
        head = f"Bootstrap ({self.method}) with {counted(len(self.values), 'replicate')}"
        table = self.coefficients() if self.estimates else self.out_of_bag() if self._out_of_bag else ""
        return [head, table, *map(str, self.findings)]

    @cached_property
    def _accelerations(self) -> Floats:
        values = np.ma.masked_invalid(self._jackknife())
        influence = values.mean(axis=0) - values
        return np.asarray(((influence**3).sum(axis=0) / (6 * (influence**2).sum(axis=0) ** 1.5)).filled(0))

    def _require_statistics(self) -> None:
        if not self.estimates:
            raise FitwellError("This model has no coefficients. Give bootstrap() a `statistic`, or use out_of_bag().")


def _adjusted(shares: Floats, values: Floats, estimate: float, acceleration: float) -> Floats:
    below = np.mean(values < estimate) + np.mean(values == estimate) / 2
    bias = ndtri(np.clip(below, 0.5 / len(values), 1 - 0.5 / len(values)))
    z = bias + ndtri(shares)
    return np.asarray(ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-9)))


def bootstrap(
    estimator: Estimator,
    data: Any,
    y: Any = None,
    *,
    replicates: int = 1000,
    method: str | None = None,
    statistic: Statistic | None = None,
    group: str | None = None,
    seed: int = 0,
) -> Bootstrap:
    """Refit an estimator to resamples, and keep its coefficients or any other statistic.

    A plain GLM keeps the knots, reference levels and fills of all the rows, and its replicates are fitted together, to
    within 0.001 of a standard error. Any other estimator, or a `statistic`, takes a whole fit for each. Beyond 20,000
    rows or groups, each is taken a Poisson(1) number of times. A fit that separates on all the rows is refused.

    Parameters
    ----------
    estimator
        An estimator, which is copied for each fit and left as it is.
    data
        A frame, a file, or a folder or pattern of files.
    y
        The target, if the estimator's formula names none.
    replicates
        The number of resamples.
    method
        "rows", "groups" (the default if there is a group), "residuals" or "parametric". Random effects are resampled as
        whole groups if they are nested. Crossed ones are drawn afresh by "parametric", their default.
    statistic
        A function of the fitted estimator, to keep in place of the coefficients. It returns a number, an array or a
        dictionary of numbers.
    group
        The column whose groups are resampled whole; by default the estimator's own.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Bootstrap
        With `coefficients()` for standard errors and intervals, and the replicates' `values`.

    Examples
    --------
    >>> fw.bootstrap(fw.GLM("claims ~ age", family="poisson"), policies).coefficients(interval="bca")
    """
    require_whole("replicates", replicates, 2)
    estimator = with_roles(estimator, group, None)
    training = training_of(estimator, data, y, seed)
    if method in (None, "groups") and not training.task.group and (outermost := outermost_group(training)):
        estimator = with_roles(estimator, outermost, None)
        training = training_of(estimator, data, y, seed)
    method = _method(method, training)
    units = listed_units(training)
    findings = [*training.findings, *_cautions(training, units)]
    training = replace(training, findings=())
    fitted = estimator.refit(training)
    for finding in fitted.findings_:
        if finding.code in (SEPARATED, UNCONVERGED):
            raise FitwellError(f"The fit to all the rows has no estimates to bootstrap. {finding}")
    findings += fitted.findings_
    measure = measure_of(fitted, training, statistic)
    draws = BootstrapResamples(seed, units)
    singly = SerialRefitter(fitted, training, measure, measure(fitted))
    batched = BatchedRefitter.of(fitted, training) if statistic is None else None
    runner = batched or singly

    out_of_bag: Callable[[], pl.DataFrame] | None = None
    if method in ("residuals", "parametric"):
        values, faults = _gathered(singly.over(_new_responses(fitted, training, method, seed), replicates))
    elif batched:  # its models are small enough to keep, so that scoring them can wait until it is asked for
        models: dict[int, Model | None] = {}
        values, faults = _gathered(batched.run(draws, replicates), models.__setitem__)

        def scored() -> pl.DataFrame:
            bag = _OutOfBag(fitted.model, training, draws)
            for index, model in models.items():
                bag.add(index, model)
            return bag.table()

        out_of_bag = cache(scored)
    else:
        bag = _OutOfBag(fitted.model, training, draws)
        values, faults = _gathered(singly.run(draws, replicates), bag.add)
        out_of_bag = bag.table

    def jackknife() -> Floats:
        parts = _JACKKNIFE_PARTS if units is None else min(_JACKKNIFE_PARTS, len(units))
        return _gathered(runner.run(JackknifeResamples(parts, units), parts))[0]

    findings += _faults(singly.estimates, values, faults)
    announce(findings)
    separated = faults.count(SEPARATED)
    failed = sum(map(bool, faults)) - separated
    return Bootstrap(singly.estimates, values, method, separated, failed, tuple(findings), jackknife, out_of_bag)


def _method(method: str | None, training: Training) -> str:
    task = training.task
    if method is None:
        return "groups" if task.group else "parametric" if has_random_effects(training) else "rows"
    require_choice("bootstrap method", method, ("rows", "groups", "residuals", "parametric"))
    if method == "groups" and not task.group:
        raise FitwellError("To resample groups, name their column with `group`.")
    if method != "groups" and task.group:
        raise FitwellError(
            f"The {method} bootstrap takes rows to be independent, and they are grouped by `{task.group}`. Use "
            'method="groups", or an estimator without a group.'
        )
    if method == "residuals" and not task.family.has_constant_variance:
        raise FitwellError(
            f'Residuals of the {task.family.name} family cannot be moved between rows. Use method="parametric".'
        )
    return method


def _cautions(training: Training, units: Floats | None) -> list[Finding]:
    task = training.task
    findings = []
    noun = "group" if task.group else "row"
    if units is not None and len(units) < 2:
        raise FitwellError(f"The bootstrap needs at least 2 {noun}s, and there is only 1.")
    if units is not None and len(units) < _FEW_UNITS:
        message = f"With only {counted(len(units), noun)}, bootstrap intervals are too narrow."
        findings.append(Finding("few-units", "warning", message, "Prefer the model's own intervals."))
    if task.time and not task.group:
        message = (
            f"The bootstrap ignores the order of `{task.time}`, so correlation over time is left out of its errors."
        )
        findings.append(Finding("time-ignored", "warning", message, "Resample whole periods, with `group`."))
    return findings


def _new_responses(fitted: Estimator, training: Training, method: str, seed: int) -> Callable[[int], Training]:
    if training.task.weights and training.task.weights_count_rows and training.task.family.estimates_parameter:
        training = _written_out(training)
    noise = ResponseSampler.of(fitted, training, seed)
    draw = ResponseSampler.resampled if method == "residuals" else ResponseSampler.drawn

    def rows(index: int) -> Training:
        rng = stream(seed, index)
        about = noise.about(fitted._redrawn(rng)) if isinstance(fitted, GAM) else noise
        y = pl.Series(Y, draw(about, rng))
        return training.with_rows(rows_of(noise.outcomes.frame.with_columns(y)))

    return rows


def _written_out(training: Training) -> Training:
    """A row of weight w as ⌈w⌉ rows that share it, since each row that it stands for needs a draw of its own."""
    frame = training.frame()
    copies = frame[WEIGHT].ceil()
    if (total := int(copies.sum())) > max(_MAX_WRITTEN_OUT, len(frame)):
        raise FitwellError(
            f"This family's weights count rows, and `{training.task.weights}` stands for {total:,}. At most "
            f'{_MAX_WRITTEN_OUT:,} can be drawn. Scale the weights down, or use method="rows".'
        )
    shared = frame.with_columns(frame[WEIGHT] / copies)
    return training.with_rows(rows_of(repeated(shared, copies.cast(pl.Int64).to_numpy())))


def _gathered(
    replicates: Iterable[Replicate], visit: Callable[[int, Model | None], None] = lambda index, model: None
) -> tuple[Floats, list[str]]:
    values = []
    faults = []
    for index, replicate in enumerate(replicates):
        visit(index, replicate.model)
        values.append(replicate.values)
        faults.append(replicate.fault)
    return np.array(values), faults


def _faults(estimates: dict[str, float], values: Floats, faults: list[str]) -> list[Finding]:
    times = Counter(faults)
    findings = []

    def report(code: str, marked: list[bool], what: str, remedy: str) -> None:
        gaps = np.isnan(values[marked]) & np.isfinite(list(estimates.values()))
        count = sum(marked) if code != "replicates-incomplete" else int(gaps.any(axis=1).sum())
        if count:
            names = listed(name for at, name in enumerate(estimates) if gaps[:, at].any())
            effect = f" They are left out of the figures for {names}, which may be too narrow." if names else ""
            message = f"{count:,} of {counted(len(faults), 'replicate')} {what}.{effect}"
            findings.append(Finding(code, "warning", message, remedy, evidence={"replicates": count}))

    errors = [fault for fault in times if fault not in ("", SEPARATED)]
    reason = "" if not errors else "The fit did not converge." if errors[0] == UNCONVERGED else errors[0]
    if errors and not times[""] and not times[SEPARATED]:
        raise FitwellError(f"No replicate could be fitted. {reason}")
    thin = "Merge thin levels, or drop the term."
    report("replicates-separated", [fault == SEPARATED for fault in faults], "had separation", thin)
    report("replicates-failed", [fault in errors for fault in faults], "could not be fitted", f"The first: {reason}")
    report("replicates-incomplete", [not fault for fault in faults], "lacked the rows for some estimate", thin)
    return findings
