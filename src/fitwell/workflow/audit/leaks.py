"""Columns that all but determine the target, or whether it is zero, by their value or by being missing."""

from collections.abc import Iterator

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.table.source import ROW
from fitwell.table.values import numbers
from fitwell.workflow.audit.names import EARLIER, TIME, words
from fitwell.workflow.audit.strength import View, cell_errors, curve_errors, gain, ranks, spread, views
from fitwell.workflow.audit.subject import Feature, Subject, set_aside

_CLASSES, _NUMBERS, _EXACT = 0.9, 0.98, 0.9995  # the skill that makes a leak
_WORTH_A_TREE, _FEWEST_ROWS, _FEWEST_EVENTS = 0.5, 30, 5
_REMEDY = "A column filled in after the outcome gives scores that new rows will not match. If it is known before, give"


def leaks(subject: Subject) -> Iterator[Finding]:
    seen = list(views(subject))
    seen.sort(key=lambda view: view.is_number)  # of a count that is mostly 0, ranks say little more than that
    for feature in subject.features:
        tests = (test(subject, feature, view) for view in seen for test in (_by_blanks, _by_value))
        if finding := next(filter(None, tests), None):
            yield finding


def _by_blanks(subject: Subject, feature: Feature, view: View) -> Finding | None:
    blank = np.isnan(feature.x)
    if view.is_number or min(blank.sum(), (~blank).sum()) < _FEWEST_EVENTS:
        return None
    skill = gain(cell_errors(blank.astype(np.int64), view.y, subject.fold), spread(view.y), subject.sample.cluster)
    if _is_beyond(skill, _CLASSES):
        reason = f"whether it is missing all but determines {view.what} ({_removes(skill)})"
    elif _belongs_to_one_class(view.y, ~blank):
        reason = f"it is filled in for one outcome alone, so having a value gives away {view.what}"
    else:
        return None
    return set_aside("leak-by-blanks", "warning", feature.name, reason, _REMEDY, skill=skill.value)


def _belongs_to_one_class(y: Floats, filled: Mask) -> bool:
    """The filled rows are all of one smaller class, and at least half of it."""
    y = np.c_[y, 1 - y] if y.shape[1] == 1 else y
    own = y[:, y[filled].sum(axis=0).argmax()]
    return bool(
        own.mean() <= 0.6 and own[filled].mean() >= 0.995 and own[filled].sum() >= max(_FEWEST_ROWS, own.sum() / 2)
    )


def _by_value(subject: Subject, feature: Feature, view: View) -> Finding | None:
    known = ~np.isnan(feature.x)
    if not known.all() and known.sum() < _FEWEST_ROWS:
        return None
    x, y, fold = feature.x[known], view.y[known], subject.fold[known]
    baseline = spread(y)
    if not view.is_number and baseline.sum() < _FEWEST_EVENTS / 2:
        return None
    errors = cell_errors(feature.bands[known], y, fold)
    if not (errors.sum() < _WORTH_A_TREE * baseline.sum() or (not view.is_number and _is_apart(x, y))):
        return None
    if view.is_number:
        y = ranks(y[:, 0])[:, None]
        errors = cell_errors(feature.bands[known], y, fold)
        baseline = min([spread(y), *(curve_errors(z[known], y, fold, True) for z in _scales(subject))], key=np.sum)
    if feature.kind != "text":
        errors = min(errors, curve_errors(x, y, fold, view.is_number), key=np.sum)
    cluster = subject.sample.cluster
    skill = gain(errors, baseline, None if cluster is None else np.unique(cluster[known], return_inverse=True)[1])
    # Last year's sales or a tree's age may come as close as a noisy copy does, and only the name can tell.
    limit = _CLASSES if not view.is_number else _EXACT if words(feature.name) & (EARLIER | TIME) else _NUMBERS
    if not _is_beyond(skill, limit):
        return None
    reason = f"its value all but determines {view.what} ({_removes(skill)})"
    return set_aside("leak", "warning", feature.name, reason, _REMEDY, skill=skill.value)


def _is_apart(x: Floats, y: Floats) -> bool:
    """Whether a class too rare to fill a band lies at one end of the column."""
    rare = y[:, 0] == (y[:, 0].mean() < 0.5)
    return bool(0 < rare.mean() < 0.05 and abs(ranks(x)[rare].mean() - 0.5) > 0.4)


def _scales(subject: Subject) -> Iterator[Floats]:
    """What everything may grow with: the exposure, the weights and time. A column gets no credit for following these.

    The order of the rows stands for an undeclared time, unless they were sorted by the target.
    """
    task, frame = subject.training.task, subject.sample.frame
    yield from (numbers(frame[name]) for role, name in task.roles.items() if role != "group")
    steps = np.diff(subject.sample.y)
    if not task.time and min(np.mean(steps > 0), np.mean(steps < 0)) > 0:
        yield numbers(frame[ROW])


def _is_beyond(skill: Estimate, limit: float) -> bool:
    """Past the limit, and sure to be near it: in a small table an honest column can reach it by luck."""
    return skill.value >= limit and skill.value - 3 * skill.se >= 1 - 1.4 * (1 - limit)


def _removes(skill: Estimate) -> str:
    return f"alone, it removes {skill.value:.1%} of the error on held-out rows"
