"""Columns that every model of a study is fitted with, and that none of them reads."""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy.optimize import root_scalar

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import listed
from fitwell.design.formula import Atom
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Column
from fitwell.design.preparation import Preparation
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.glm import GLM
from fitwell.learn.readable.estimator import Readable
from fitwell.learn.training import Training
from fitwell.learn.wrapper import Wrapper
from fitwell.table.schema import find_columns, kind_of
from fitwell.table.source import OFFSET
from fitwell.table.values import numbers
from fitwell.workflow.options import Options

MAX_CONTROL_VALUES = 30  # of a number, as two years of months have; one with more is cut into bands
CONTROL_BANDS = 12  # enough to follow a trend that turns
_EFFECT = "__controls__"  # the name of their effect in the training rows


def control_columns(options: Options, schema: Collection[str], taken: Collection[str]) -> tuple[str, ...]:
    """The table's names for them. `taken` are the columns that have another part to play, other than the time."""
    names = find_columns(options.control, schema, "given as a control")
    if clash := [name for name in names if name in taken]:
        raise FitwellError(
            f"{listed(clash)} is a control, so it cannot be the target, be kept or dropped, or have any role but the "
            "time. Remove it from --control or from the other option."
        )
    return tuple(names)


def controlled(task: Task, controls: tuple[str, ...]) -> list[Finding]:
    """Says what the controls do, or refuses them."""
    if not controls:
        return []
    if task.linear_predictors > 1 or not task.family.takes_offset:
        raise FitwellError(
            f"A control is taken out of the models as an offset, which the {task.family.name} family cannot have. "
            "Leave out --control, or choose another family."
        )
    them = "it" if len(controls) == 1 else "them"
    message = (
        f"Every model allows for {listed(controls)} when it is fitted, and none uses {them} to predict. So new rows do "
        f"not need {them}. Predictions are at the training rows' average level, with no trend."
    )
    return [Finding("controlled", "info", message, columns=controls)]


@dataclass(eq=False, repr=False)
class Controlled(Wrapper):
    """A readable model fits the `controls` together with its tables. Any other takes their effects as an offset, so
    its level is right only once the study has balanced it. The rows must carry those columns.
    """

    estimator: Estimator
    controls: tuple[str, ...] = ()
    formula: str | None = field(default=None, kw_only=True)

    def _members(self) -> list[Estimator]:
        return [self._configured(self.estimator)]

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        (member,) = self._members()
        training = replace(training, findings=())
        if isinstance(member, Readable):
            own = [member.control] if isinstance(member.control, str) else member.control or []
            member = replace(member, control=[*own, *self.controls])
            self.estimator_: Estimator = member.refit(_with_terms(training, list(map(Atom.of, self.controls))))
        else:
            self.estimator_ = member.refit(with_control_offset(training, self.controls))
        return _with_inputs(self.estimator_.model, training.inputs), self.estimator_.findings_


def with_control_offset(training: Training, controls: Collection[str]) -> Training:
    """With the controls' effect added to the offset."""
    if not controls:
        return training
    effect = _effect(training, controls)
    return training.with_rows(training.rows.map(lambda frame: frame.with_columns(pl.col(OFFSET) + effect(frame))))


def with_control_effect(training: Training, controls: Collection[str]) -> Training:
    """With the controls' effect in a column, for `controlled_means`. That of the time is left out, since folds that
    follow it are fitted to other periods than they are tested on.
    """
    if not (controls := [name for name in controls if name != training.task.time]):
        return training
    effect = _effect(training, controls)
    return training.with_rows(training.rows.map(lambda frame: frame.with_columns(pl.Series(_EFFECT, effect(frame)))))


def controlled_means(outcomes: Outcomes, mean: Floats) -> Floats:
    """Means with the controls' effect put back, and with the same total.

    Without it, the outcomes favour a model that has picked up that effect through a column that goes with the control.
    """
    if _EFFECT not in outcomes.frame.columns or mean.ndim > 1:
        return mean
    family = outcomes.task.family
    effect = numbers(outcomes.frame[_EFFECT])
    eta = family.eta(mean) + effect
    with np.errstate(all="ignore"):
        level = root_scalar(
            lambda shift: outcomes.weight @ (family.mean(eta + shift) - mean), x0=0, x1=effect.std() or 1
        )
        moved = family.mean(eta + level.root)
    return moved if level.converged and family.accepts_mean(moved).all() else mean


def _effect(training: Training, controls: Collection[str]) -> Callable[[pl.DataFrame], Floats]:
    """Of the controls in a GLM of all the columns, on the scale of the link, less its mean."""
    joint = _with_terms(training, [_as_levels(training, name) for name in controls])
    linear = GLM(ridge=1, preparation=Preparation()).refit(joint).model.predictor.linear
    assert linear is not None
    terms = [(term, span) for term, span in linear.design if not set(term.columns).isdisjoint(controls)]

    def effect(frame: pl.DataFrame) -> Floats:
        return sum((term.effect(frame, linear.coefficients[span]) for term, span in terms), np.zeros(len(frame)))

    mean = training.rows.reduce(lambda frame: float(effect(frame).sum())) / training.count
    return lambda frame: effect(frame) - mean


def _with_terms(training: Training, atoms: Sequence[Atom]) -> Training:
    schema = training.column_stats.schema
    kinds = {name: kind_of(name, schema[name]) for atom in atoms for name in atom.columns}
    formula = training.formula.with_terms([*training.formula.terms, *((atom,) for atom in atoms)])
    return replace(training, formula=formula, inputs=replace(training.inputs, kinds=kinds | training.inputs.kinds))


def _with_inputs(model: Model, inputs: Inputs) -> Model:
    return replace(model, inputs=inputs, parts={name: _with_inputs(part, inputs) for name, part in model.parts.items()})


def _as_levels(training: Training, name: str) -> Atom:
    column_stats = training.column_stats
    if column_stats.is_text(name):
        return Atom.of(name)
    if len(column_stats.value_counts(Column(name)).values) <= MAX_CONTROL_VALUES:
        return Atom(f"C({name})", (name,), ast.Call(ast.Name("C"), [ast.Name(name)], []))
    bands = ast.Call(ast.Name("bands"), [ast.Name(name), ast.Constant(CONTROL_BANDS)], [])
    return Atom(f"bands({name})", (name,), bands)
