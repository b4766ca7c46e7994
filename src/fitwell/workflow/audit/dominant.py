"""The question that data cannot answer: is a dominant column known before the outcome?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.design.formula import Atom
from fitwell.design.preparation import Preparation
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, FoldSplit, Splits, tested
from fitwell.table.source import RESERVED, rows_of
from fitwell.workflow.audit.audited_table import AuditedTable, Feature
from fitwell.workflow.audit.names import CATEGORY, EARLIER, LATER, SETTING, words
from fitwell.workflow.audit.strength import ranks, strongest, views

# The quick model is kept small, since it is fitted again without each suspect.
MAX_COLUMNS = 15
MAX_SUSPECTS = 3  # each costs a cross-validation
MAX_ROWS = 6000  # a judgement: enough to measure an effect that dominates
FOLDS = 3  # few, as each costs a fit for each suspect

MIN_ALONE = 0.03  # the skill of a column by itself, below which little can rest on it
MIN_SKILL = 0.05  # of the quick model, below which there is no score to be flattered
MIN_SHARE = 1 / 3  # of that skill, which is lost without the column
MIN_DURATIONS = 30  # a `time` with fewer values is a schedule of visits, and not how long something took
# The share of the loss that the other columns leave, and this one removes, at which it is asked about by that alone.
# Classes are seldom predicted as well as numbers are.
OVERWHELMING_FOR_CLASSES = 0.5
OVERWHELMING_FOR_NUMBERS = 0.8  # a judgement, as is the one for classes


def dominant(audited: AuditedTable) -> Iterator[Finding]:
    """Most honest tables have a strongest column. So a third of the skill must rest on it, and besides, either its name
    speaks of the outcome, or it overwhelms all the other columns and is not plainly something that is set beforehand.
    """
    task = audited.training.task
    overwhelming = OVERWHELMING_FOR_CLASSES if task.classes else OVERWHELMING_FOR_NUMBERS
    alone = strongest(audited, audited.features, next(views(audited)))
    suspects = [
        feature
        for feature, skill in alone.items()
        if feature.name not in audited.answered
        and skill.value >= max(MIN_ALONE, 2 * skill.se)
        and (_sounds_late(feature, task.target) or (skill.value >= overwhelming / 2 and not _sounds_early(feature)))
    ][:MAX_SUSPECTS]
    if not suspects or len(alone) < 2:
        return
    used = list(alone)
    if len(used) > MAX_COLUMNS:  # the best of many columns of noise would flatter the model
        used = [feature for feature in used[:MAX_COLUMNS] if alone[feature].value >= alone[feature].se]
    try:
        quick = _QuickModel.of(audited, used)
        baseline = quick.means([])
        full = quick.means(used)
        reduced = {suspect: quick.means([one for one in used if one is not suspect]) for suspect in suspects}
    except FitwellError:  # too few groups or times to fold, so nothing can be measured
        return
    whole = quick.outcomes.skill(full, baseline).value
    for feature, means in reduced.items():
        without = max(quick.outcomes.skill(means, baseline).value, 0)
        if whole < MIN_SKILL or without > (1 - MIN_SHARE) * whole or quick.outcomes.gap(means, full).low <= 0:
            continue
        if _sounds_late(feature, task.target) or whole - without >= overwhelming * (1 - without):
            yield _question(audited, feature, whole, without)


def _sounds_late(feature: Feature, target: str) -> bool:
    """Named as something that follows an outcome, or after the target itself."""
    found = words(feature.name)
    echoes = {word for word in words(target) - SETTING if len(word) > 3 and word in feature.name.casefold()}
    is_clock = found <= {"time", "days"} and feature.distinct < MIN_DURATIONS
    return bool(found & LATER or echoes) and not found & EARLIER and not is_clock


def _sounds_early(feature: Feature) -> bool:
    return bool(words(feature.name) & (SETTING | CATEGORY | EARLIER))


def _question(audited: AuditedTable, feature: Feature, whole: float, without: float) -> Finding:
    message = (
        f"Is `{feature.name}` known before `{audited.target}` is? In a quick model, {1 - without / whole:.0%} of the "
        "skill rests on it."
    )
    keep = Option("keep", feature.name)
    drop = Option("drop", feature.name)
    remedy = f"If it is, say so with {keep}. If not, give {drop}."
    evidence = {"skill_with": whole, "skill_without": without}
    return Finding("possible-leak", "info", message, remedy, (feature.name,), evidence, options=(keep, drop))


@dataclass(frozen=True)
class _QuickModel:
    """An additive GLM in cross-validation. `terms` are the columns that stand for each feature in the `splits`."""

    splits: Splits
    outcomes: Outcomes
    terms: dict[Feature, list[str]]

    @classmethod
    def of(cls, audited: AuditedTable, features: list[Feature]) -> "_QuickModel":
        training, terms = _quick_training(audited, features)
        folds = training.folds(FOLDS, audited.seed)
        return cls(Splits(training, folds, reused=True), tested(training, folds), terms)

    def means(self, features: Sequence[Feature]) -> Floats:
        terms = [(Atom.of(term),) for feature in features for term in self.terms[feature]]
        model = GLM(ridge=1, preparation=Preparation())

        def fitted(split: FoldSplit) -> Model:
            return model.refit(replace(split.train, formula=split.train.formula.with_terms(terms))).model

        return FoldFits(self.splits.folds, list(self.splits.map(fitted))).mean(self.outcomes.frame)


def _quick_training(audited: AuditedTable, features: list[Feature]) -> tuple[Training, dict[Feature, list[str]]]:
    """The sample, with each number as a line through its ranks that bends at a few of them if there are rows enough."""
    frame = audited.sample.frame
    task = audited.training.task
    knots = [0.0] if len(frame) < 100 * max(2, len(task.classes)) else [0.0, 0.2, 0.4, 0.6, 0.8, 0.95]
    columns: dict[Feature, list[pl.Series]] = {}
    for place, feature in enumerate(features):
        if feature.kind == "text":
            parts = [feature.sample]
        elif feature.distinct <= len(knots):
            parts = [pl.Series(feature.bands).cast(pl.String)]
        else:
            rank = ranks(feature.x)
            parts = [pl.Series(np.nan_to_num(np.maximum(rank - knot, 0))) for knot in knots]
            if feature.missing:
                parts.append(pl.Series(np.isnan(rank) * 1.0))
        columns[feature] = [part.alias(f"x{place}_{index}") for index, part in enumerate(parts)]
    own = [name for name in frame.columns if name in RESERVED or name in (task.target, *task.roles.values())]
    frame = frame[own].with_columns(part for parts in columns.values() for part in parts)
    task = replace(task, family=task.family.pilot)  # deviances compare only at one value of a parameter such as θ
    training = replace(audited.training, task=task, rows=rows_of(frame)).sample(MAX_ROWS, audited.seed + 1)
    return training, {feature: [part.name for part in parts] for feature, parts in columns.items()}
