"""A model by the groups of each protected trait, and the columns that can stand in for the trait."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from fitwell.assess.calibration import Band, calibration
from fitwell.assess.explain.gaps import Gaps, gaps_of
from fitwell.core.arrays import Floats, Mask
from fitwell.core.finding import Finding, Option
from fitwell.core.metrics import Estimate
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import figure, listed
from fitwell.design.binning import Bands
from fitwell.fitted.actual_expected import ActualExpectedRows, Interval
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.strength import TargetView, quick_skill, ranks
from fitwell.workflow.setup import Setup

MIN_PROXY_SKILL = 0.02  # a column that says less about a trait is not worth a reader's time
STRONG_PROXY_SKILL = 0.25  # a correlation of a half
MAX_PROXIES = 10  # as many as one sentence can list
MIN_GAP = 0.05  # of the predicted rate, or of the outcomes' spread if that is less; a smaller gap does not matter


@dataclass(frozen=True)
class Group:
    """Rates are per unit of exposure. For more than two classes they are of the likeliest class being right. The last
    two shares are for two classes alone, and each needs `MIN_CELL` rows.
    """

    label: str
    rows: int
    predicted: float
    actual: Interval
    differs: bool
    loss: Estimate
    calibration: tuple[Band, ...]
    false_positives: float | None = None
    false_negatives: float | None = None


@dataclass(frozen=True)
class Proxy:
    """`skill` is the share of the squared error in guessing the trait that the column removes, out of sample."""

    column: str
    skill: Estimate


@dataclass(frozen=True)
class Trait:
    """`hidden` counts the rows of groups that are too small to show."""

    name: str
    groups: tuple[Group, ...]
    proxies: tuple[Proxy, ...]
    hidden: int
    gaps: Gaps | None = None


@dataclass(frozen=True)
class Fairness:
    traits: tuple[Trait, ...] = ()
    loss_name: str = ""
    outputs: int = 1
    cutoff: float | None = None
    findings: tuple[Finding, ...] = ()


def fairness(
    outcomes: Outcomes, mean: Floats, setup: Setup, cutoff: float | None = None, model: Model | None = None
) -> Fairness:
    """`mean` is out of fold. Errors in two classes are counted at `cutoff`, by default the event's overall rate. With
    the `model`, the gaps between the groups' predictions are shared out among its factors.
    """
    if not setup.protected:
        return Fairness()
    task = outcomes.task
    audited = AuditedTable.of(setup.training, frozenset(), setup.sealed.seal.seed)
    if len(task.classes) != 2 or task.outputs > 1:
        cutoff = None
    elif cutoff is None:
        cutoff = float(np.average(outcomes.y, weights=outcomes.weight))
    traits = []
    for name in setup.protected:
        bands = _bands(outcomes, name)
        groups = _groups(outcomes, mean, bands, cutoff)
        hidden = len(mean) - sum(group.rows for group in groups)
        gaps = None if model is None else gaps_of(model, outcomes, bands)
        traits.append(Trait(name, groups, _proxies(audited, name), hidden, gaps))
    findings = tuple(finding for trait in traits for finding in _findings(trait))
    return Fairness(tuple(traits), task.loss_name, task.outputs, cutoff, findings)


def _bands(outcomes: Outcomes, name: str) -> Bands:
    column = outcomes.frame[name]
    if kind_of(name, column.dtype) == "date":  # the end of a band of birth dates would be someone's
        column = column.dt.year()
    elif column.dtype == pl.Boolean:
        column = column.cast(pl.String)
    return Bands.of(column, outcomes.volume, max_bands=5, max_levels=12, max_values=8)


def _groups(outcomes: Outcomes, mean: Floats, bands: Bands, cutoff: float | None) -> tuple[Group, ...]:
    """A group `differs` if its gap passes a 5% test over all the groups, and is large enough to matter."""
    y = outcomes.y
    weight = outcomes.weight
    if mean.ndim == 2:
        right = (mean.argmax(axis=1) == y) * 1.0
        compared = ActualExpectedRows.by_family(outcomes.task, right, weight, mean.max(axis=1), outcomes.exposure)
        compared = replace(compared, cluster=outcomes.cluster)
    else:
        compared = ActualExpectedRows.of(outcomes, mean)
    totals = compared.totals(bands.index)
    volume = bands.sums(outcomes.volume)
    actual = totals.intervals(volume)
    predicted = totals.expected / volume
    least_gap = MIN_GAP * np.minimum(np.abs(predicted), np.std(compared.actual / outcomes.volume))
    is_clear = np.abs(totals.z()) > -ndtri(0.025 / len(volume))
    differs = is_clear & (np.abs(totals.actual / volume - predicted) > least_gap)

    def share(rows: Mask, among: Mask) -> float | None:
        return float(np.average(rows[among], weights=weight[among])) if among.sum() >= MIN_CELL else None

    def group(place: int) -> Group:
        here = bands.index == place
        return Group(
            bands.labels[place],
            int(here.sum()),
            float(predicted[place]),
            actual[place],
            bool(differs[place]),
            Outcomes(outcomes.task, outcomes.frame.filter(here)).loss(mean[here]),
            calibration(outcomes, mean, 5, among=here),
            false_positives=None if cutoff is None else share(mean >= cutoff, here & (y == 0)),
            false_negatives=None if cutoff is None else share(mean < cutoff, here & (y == 1)),
        )

    return tuple(map(group, bands.shown.tolist()))


def _proxies(audited: AuditedTable, name: str) -> tuple[Proxy, ...]:
    column = audited.sample.frame[name]
    if kind_of(name, column.dtype) == "text" or column.n_unique() <= 8:
        bands = _bands(audited.sample, name)
        view = TargetView(name, np.eye(len(bands.labels))[bands.index], False)
    else:
        view = TargetView(name, np.nan_to_num(ranks(numbers(column)), nan=0.5)[:, None], True)
    proxies = [Proxy(feature.name, quick_skill(audited, feature, view)) for feature in audited.features]
    notable = [proxy for proxy in proxies if proxy.skill.value >= MIN_PROXY_SKILL and proxy.skill.low > 0]
    return tuple(sorted(notable, key=lambda proxy: -proxy.skill.value)[:MAX_PROXIES])


def _findings(trait: Trait) -> list[Finding]:
    findings = []
    skills = {proxy.column: proxy.skill.value for proxy in trait.proxies}
    if strong := {column: skill for column, skill in skills.items() if skill >= STRONG_PROXY_SKILL}:
        shares = listed([f"`{column}` ({skill:.0%})" for column, skill in strong.items()], 4, "")
        message = f"The protected `{trait.name}` can be guessed in good part from {shares}, which the models may use."
        options = tuple(Option("drop", name) for name in strong)
        remedy = f"If that is not acceptable, give for example {options[0]}."
        findings.append(Finding("proxy", "warning", message, remedy, (trait.name, *strong), strong, options))
    if odd := [group for group in trait.groups if group.differs]:
        gaps = [f"{g.label} ({figure(g.actual.value)} actual, {figure(g.predicted)} predicted)" for g in odd]
        message = f"By `{trait.name}`, the predictions are off beyond noise for {listed(gaps, 3, '')}."
        remedy = "Leaving out a trait that goes with the target has this effect. Weigh it before using the model."
        findings.append(Finding("group-calibration", "warning", message, remedy, (trait.name,)))
    return findings
