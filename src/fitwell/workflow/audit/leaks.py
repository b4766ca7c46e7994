"""Columns that all but determine the target, or whether it is zero, by their value or by being missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.table.source import ROW
from fitwell.table.values import numbers
from fitwell.workflow.audit.audited_table import AuditedTable, Feature, set_aside
from fitwell.workflow.audit.names import CATEGORY, EARLIER, TIME, words
from fitwell.workflow.audit.series import is_random_walk
from fitwell.workflow.audit.strength import (
    TargetView,
    cell_errors,
    curve_errors,
    gain,
    joint_skill,
    ranks,
    spread,
    views,
)

# The option that keeps the column is added to its end.
REMEDY = "A column filled in after the outcome gives scores that new rows will not match. If it is known before, give"

CLASS_LIMIT = 0.9  # the skill at which one column is suspected of leaking classes; a judgement
NUMBER_LIMIT = 0.99  # the same for a number, which honest columns can predict very well
EXACT = 0.9995  # the skill at which a column is the target in other words, but for rounding and a few errors

MIN_SUPPORT = 0.5  # the skill of the other columns that shows a target to be easy to predict
MAX_ERROR_RATIO = 10  # of their error to a suspect's, up to which it is merely the best of several good measurements
WORTH_A_TREE = 0.5  # the share of the error that the means by band may leave in a leak
MIN_ROWS = 30  # in fewer, a column fits by luck
MIN_EVENTS = 5  # a rule of thumb: fewer can be matched by chance


@dataclass(frozen=True)
class _Suspect:
    feature: Feature
    view: TargetView
    skill: float
    by_blanks: bool = False


def leaks(audited: AuditedTable) -> Iterator[Finding]:
    seen = list(views(audited))
    seen.sort(key=lambda view: view.is_number)  # of a count that is mostly 0, ranks say little more than that
    suspects = {}
    for feature in audited.features:
        tests = (test(audited, feature, view) for view in seen for test in (_by_blanks, _by_value))
        if suspect := next(filter(None, tests), None):
            suspects[feature] = suspect
    others = [feature for feature in audited.features if feature not in suspects]
    support = cache(partial(joint_skill, audited, others))
    for suspect in suspects.values():
        if _is_the_target(suspect) or (others and not _is_in_keeping(suspect, support(suspect.view))):
            yield _finding(suspect)


def _is_the_target(suspect: _Suspect) -> bool:
    """In other words or other units. A measurement that parts two classes may be no more than a good one."""
    feature = suspect.feature
    is_label = feature.kind == "text" or feature.distinct <= 2 * suspect.view.y.shape[1]
    return suspect.by_blanks or (suspect.skill >= EXACT and (suspect.view.is_number or is_label))


def _is_in_keeping(suspect: _Suspect, support: float) -> bool:
    """A leak tells far more than all the honest columns together, which an iris's petals do not beside its sepals."""
    one_row = 0 if suspect.view.is_number else 1 / spread(suspect.view.y).sum()  # the least error that could be seen
    error = max(1 - suspect.skill, one_row)
    return support >= MIN_SUPPORT and 1 - support <= MAX_ERROR_RATIO * error


def _finding(suspect: _Suspect) -> Finding:
    what = suspect.view.what
    removes = f"alone, it removes {suspect.skill:.1%} of the error on held-out rows"
    if not suspect.by_blanks:
        reason = f"its value all but determines {what} ({removes})"
    elif suspect.skill >= CLASS_LIMIT:
        reason = f"whether it is missing all but determines {what} ({removes})"
    else:
        reason = f"it is filled in for one outcome alone, so having a value gives away {what}"
    code = "leak-by-blanks" if suspect.by_blanks else "leak"
    return set_aside(code, "warning", suspect.feature.name, reason, REMEDY, skill=suspect.skill)


def _by_blanks(audited: AuditedTable, feature: Feature, view: TargetView) -> _Suspect | None:
    blank = np.isnan(feature.x)
    if view.is_number or min(blank.sum(), (~blank).sum()) < MIN_EVENTS:
        return None
    skill = gain(cell_errors(blank.astype(np.int64), view.y, audited.fold), spread(view.y), audited.sample.cluster)
    if _is_beyond(skill, CLASS_LIMIT) or _belongs_to_one_class(view.y, ~blank):
        return _Suspect(feature, view, skill.value, by_blanks=True)
    return None


def _belongs_to_one_class(y: Floats, filled: Mask) -> bool:
    """The filled rows are all of one smaller class, and at least half of it."""
    y = np.c_[y, 1 - y] if y.shape[1] == 1 else y
    own = y[:, y[filled].sum(axis=0).argmax()]
    return bool(own.mean() <= 0.6 and own[filled].mean() >= 0.995 and own[filled].sum() >= max(MIN_ROWS, own.sum() / 2))


def _by_value(audited: AuditedTable, feature: Feature, view: TargetView) -> _Suspect | None:
    known = ~np.isnan(feature.x)
    if not known.all() and known.sum() < MIN_ROWS:
        return None
    x = feature.x[known]
    y = view.y[known]
    fold = audited.fold[known]
    baseline = spread(y)
    if not view.is_number and baseline.sum() < MIN_EVENTS / 2:
        return None
    errors = cell_errors(feature.bands[known], y, fold)
    if not (errors.sum() < WORTH_A_TREE * baseline.sum() or (not view.is_number and _is_apart(x, y))):
        return None
    if view.is_number:
        y = ranks(y[:, 0])[:, None]
        errors = cell_errors(feature.bands[known], y, fold)
        baseline = min([spread(y), *(curve_errors(z[known], y, fold, True) for z in _scales(audited))], key=np.sum)
    if feature.kind != "text":
        errors = min(errors, curve_errors(x, y, fold, view.is_number), key=np.sum)
    cluster = audited.sample.cluster
    skill = gain(errors, baseline, None if cluster is None else np.unique(cluster[known], return_inverse=True)[1])
    # Last year's sales, a tree's age or a country may come as close as a noisy copy does, and only the name can tell.
    number_limit = EXACT if words(feature.name) & (EARLIER | TIME | CATEGORY) else NUMBER_LIMIT
    is_suspect = _is_beyond(skill, number_limit if view.is_number else CLASS_LIMIT)
    return _Suspect(feature, view, skill.value) if is_suspect else None


def _is_apart(x: Floats, y: Floats) -> bool:
    """Whether a class too rare to fill a band lies at one end of the column."""
    rare = y[:, 0] == (y[:, 0].mean() < 0.5)
    return bool(0 < rare.mean() < 0.05 and abs(ranks(x)[rare].mean() - 0.5) > 0.4)


def _scales(audited: AuditedTable) -> list[Floats]:
    """What everything may grow with: the exposure, the weights and time. A column gets no credit for following them.

    The order of the rows stands for the time in a series that has no column for it.
    """
    task = audited.training.task
    frame = audited.sample.frame
    scales = [numbers(frame[name]) for role, name in task.roles.items() if role != "group"]
    order = numbers(frame[ROW])
    return [*scales, order] if not task.time and is_random_walk(ranks(audited.sample.y)[np.argsort(order)]) else scales


def _is_beyond(skill: Estimate, limit: float) -> bool:
    """Past the limit, and sure to be near it: in a small table an honest column can reach it by luck."""
    return skill.value >= limit and skill.value - 3 * skill.se >= 1 - 1.4 * (1 - limit)
