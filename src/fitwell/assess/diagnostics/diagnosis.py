"""Running the checks on a fitted model, and trying their remedies."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from textwrap import fill, indent
from typing import Any, Literal

import polars as pl

from fitwell.assess.checks import CHECKS, NEED_NO_RESIDUALS
from fitwell.assess.checks.checked_model import ALPHA, SAMPLE_ROWS, CheckedModel, NotApplicable, OutOfFold, Passed
from fitwell.assess.diagnostics.class_pairs import class_pairs
from fitwell.assess.diagnostics.remedies import Regression, Remedy, restated
from fitwell.assess.diagnostics.residuals import QuantileResiduals, fitted_training, frozen_outcomes
from fitwell.assess.diagnostics.trials import RemedyTester, RemedyTrial
from fitwell.assess.held_out import refuse_training_rows
from fitwell.assess.inputs import Fitted
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice, require_whole
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.design.formula import Atom, Formula
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.own_distribution import own_distribution
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.rows import frozen_training
from fitwell.learn.penalised.gam import GAM
from fitwell.table.source import rows_of

Status = Literal["passed", "failed", "not applicable"]

_WIDE = 100  # coefficients, past which refits are costly, and fewer are made


@dataclass(frozen=True)
class Check:
    """One check's result. `message` says what was found or why it does not apply; a failed one has a `finding`."""

    code: str
    status: Status
    message: str
    evidence: dict[str, float] = field(default_factory=dict)
    finding: Finding | None = None
    trials: tuple[RemedyTrial, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Result):
    """What `check` found. `diagnosis["exposure"]` is one check; `notes` say what was sampled or left untried.

    For charts, it keeps the `residuals` and `influence` that the checks worked out, and the model's `predictors`.
    """

    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    residuals: QuantileResiduals | None = None
    influence: pl.DataFrame | None = None

    def __getitem__(self, code: str) -> Check:
        by_code = {one.code: one for one in self.checks}
        require_choice("check", code, by_code)
        return by_code[code]

    @property
    def findings(self) -> list[Finding]:
        return [one.finding for one in self.checks if one.finding]

    def table(self) -> pl.DataFrame:
        """`check`, `status`, `p_value` and `message`."""
        rows = [(one.code, one.status, one.evidence.get("p_value"), one.message) for one in self.checks]
        return pl.DataFrame(rows, {"check": str, "status": str, "p_value": float, "message": str}, orient="row")

    def remedies(self) -> pl.DataFrame:
        """A row for each remedy tried: its verdict, the deciding measure with its paired change, and its code."""
        rows = []
        for one in self.checks:
            for trial in one.trials:
                first = [(c.measure, c.before, c.after, c.change.value, c.change.se) for c in trial.comparisons]
                figures = first[0] if first else (None,) * 5
                rows.append((one.code, trial.remedy, trial.verdict, *figures, trial.effect, trial.code))
        schema: dict[str, type] = dict.fromkeys(("check", "remedy", "verdict", "measure"), str)
        schema |= dict.fromkeys(("before", "after", "change", "std_error"), float) | {"effect": str, "code": str}
        return pl.DataFrame(rows, schema, orient="row")

    def _view(self) -> View:
        def wrapped(text: str, depth: int, first: str = "") -> str:
            return fill(text, 100, initial_indent=first.ljust(depth), subsequent_indent=" " * depth)

        statuses = [one.status for one in self.checks]
        counts = [f"{statuses.count(status)} {status}" for status in ("failed", "passed", "not applicable")]
        lines = [f"{counted(len(statuses), 'check')}: {', '.join(counts)}"]
        shown = set()
        for one in self.checks:
            if one.finding:
                lines += ["", f"{one.code} ({one.finding.severity})", wrapped(str(one.finding), 2)]
            for trial in one.trials:
                lines.append(
                    wrapped(f"{trial.remedy}: {trial.verdict}. {trial.effect * (trial not in shown)}", 4, "  -")
                )
                lines += (
                    [indent(trial.code.partition("\n\n")[2], " " * 6)] if trial.helps and trial not in shown else []
                )
                shown.add(trial)
        for status in ("passed", "not applicable"):
            lines += ["", status.capitalize()] if status in statuses else []
            lines += [wrapped(one.message, 20, f"  {one.code}") for one in self.checks if one.status == status]
        return ["\n".join([*lines, *([""] if self.notes else []), *(wrapped(note, 0) for note in self.notes)])]


def check(
    model: Fitted,
    data: Any,
    *,
    only: str | Iterable[str] | None = None,
    remedies: bool | int | None = None,
    rows: int = SAMPLE_ROWS,
    seed: int = 0,
) -> Diagnosis:
    """Run the diagnostic checks that suit a fitted model, and try remedies for those that fail.

    Parameters
    ----------
    model
        A fitted estimator. A frozen or saved model, or a study, is checked on its residuals alone. No remedy is
        then tried, and the training rows of a model that could have overfitted them are refused.
    data
        The table, or the `Training`, that the estimator was fitted to.
    only
        The codes of the checks to run; by default all.
    remedies
        The most that are tried: False for none, True for all, and by default 8, or 2 for a model of more than 100
        coefficients.
    rows
        Searches and cross-validation use a sample of at most about so many.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Diagnosis
        With `table()` and `findings`. `diagnosis["exposure"]` is one check.

    Examples
    --------
    >>> print(fw.check(model, policies))
    """
    codes = list(CHECKS) if only is None else [only] if isinstance(only, str) else list(only)
    for code in codes:
        require_choice("check", code, CHECKS)
    if remedies is not None and (not isinstance(remedies, int) or remedies < 0):
        raise FitwellError(f"`remedies` is True, False or the most to try, not {remedies!r}.")
    require_whole("rows", rows, 100)
    if not isinstance(model, Estimator):
        return _of_frozen(model_of(model), data, codes, seed, rows)
    training = fitted_training(model, data)
    if isinstance(model, Regression) and training.count != model.fit_.rows:
        raise FitwellError(
            f"The model was fitted to {counted(model.fit_.rows, 'row')}, and this table has {training.count:,} that it "
            "can use. Give the table that it was fitted to."
        )
    checked = CheckedModel(model, training, seed, rows)
    return _by_class(checked, codes) if checked.task.linear_predictors > 1 else diagnose(checked, codes, remedies)


def _of_frozen(model: Model, data: Any, codes: Collection[str], seed: int, rows: int) -> Diagnosis:
    outcomes, mean = frozen_outcomes(model, data)
    refuse_training_rows(model, outcomes, "its residuals would look better than they are")
    formula = Formula(Atom.of(model.task.target), tuple((Atom.of(name),) for name in model.predictor.columns))
    training = replace(frozen_training(model, rows_of(outcomes.frame)), formula=formula)
    checked = CheckedModel(OutOfFold(outcomes, mean, own_distribution(model)), training, seed, rows)
    if checked.task.linear_predictors > 1:
        return _by_class(checked, codes)
    diagnosis = diagnose(checked, codes, remedies=0)
    note = "A frozen model cannot be fitted again, so the residuals are its own on these rows, and no remedy is tried."
    return replace(diagnosis, notes=(note,))


def _by_class(checked: CheckedModel, codes: Collection[str]) -> Diagnosis:
    results = {pair.task.classes: diagnose(pair, codes, remedies=0).checks for pair in class_pairs(checked)}
    checks = [_worst(dict(zip(results, same, strict=True))) for same in zip(*results.values(), strict=True)]
    note = (
        "Each class was checked against the largest, on the rows of those two, and the worst result is shown. No "
        "remedy is tried for more than two classes."
    )
    return Diagnosis(tuple(checks), (note,), tuple(checked.formula.columns))


def _worst(by_classes: dict[tuple[str, ...], Check]) -> Check:
    """One check's result over the pairs of classes, with Bonferroni's rule for their number."""
    applied = []
    for (largest, other), one in by_classes.items():
        if one.status == "not applicable":
            continue
        p_value = one.evidence.get("p_value", 0) * len(by_classes)
        evidence = one.evidence | ({"p_value": min(p_value, 1)} if "p_value" in one.evidence else {})
        message = f"For `{other}` against `{largest}`: {one.message}"
        if one.finding and p_value >= ALPHA:
            one = Check(one.code, "passed", f"No class fails it beyond chance, among {len(by_classes)} comparisons.")
            message = one.message
        finding = one.finding and replace(one.finding, message=message, evidence=evidence)
        applied.append(replace(one, message=message, evidence=evidence, finding=finding))
    if not applied:
        return next(iter(by_classes.values()))
    return min(applied, key=lambda one: (one.finding is None, one.evidence.get("p_value", 1)))


def diagnose(checked: CheckedModel, codes: Collection[str], remedies: bool | int | None) -> Diagnosis:
    model = checked.estimator
    results = [_run(code, checked) for code in CHECKS if code in codes]
    checks = [one for one, _ in results]
    notes = _notes(checked)
    if remedies != 0 and isinstance(model, Regression) and any(proposed for _, proposed in results):
        checks, more = _tried(checked, model, results, remedies)
        notes += more
    return Diagnosis(tuple(checks), tuple(notes), tuple(checked.formula.columns), *checked.worked_out())


def _run(code: str, checked: CheckedModel) -> tuple[Check, tuple[Remedy, ...]]:
    try:
        if code not in NEED_NO_RESIDUALS:
            checked.residuals  # noqa: B018  (which says why there are none)
        result = CHECKS[code](checked)
    except NotApplicable as reason:
        return Check(code, "not applicable", str(reason)), ()
    if isinstance(result, Passed):
        return Check(code, "passed", result.message, result.evidence), ()
    finding = Finding(code, result.severity, result.message, result.advice, result.columns, result.evidence)
    return Check(code, "failed", result.message, result.evidence, finding), result.remedies


def _notes(checked: CheckedModel) -> list[str]:
    notes = []
    total = checked.training.count
    findings = checked.estimator.findings_ if isinstance(checked.estimator, Estimator) else []
    if warnings := [finding.message for finding in findings if finding.severity == "danger"]:
        notes.append(f"The fit itself is in doubt, and so are these checks. {' '.join(warnings)}")
    with suppress(NotApplicable):
        used = len(checked.residuals)
        sampled = checked.sampled.count
        if not checked.is_regression:
            sample = f", on a seeded sample of {sampled:,} of the {total:,} rows" if sampled < total else ""
            return [
                *notes,
                f"The residuals are those of cross-validation{sample}. Remedies are tried only for a GLM or a GAM.",
            ]
        if used < total:
            notes.append(f"Single rows were checked in a seeded sample of {used:,} of the {total:,}.")
        if sampled < total:
            notes.append(
                "The shape and spread of the residuals, collinearity, the searches for missed patterns and any "
                f"cross-validation used a seeded sample of {sampled:,} of the {total:,} rows."
            )
    return notes


def _tried(
    checked: CheckedModel, fitted: Regression, results: list[tuple[Check, tuple[Remedy, ...]]], asked: bool | int | None
) -> tuple[list[Check], list[str]]:
    """Every check's first remedy comes before any check's second. One that several propose is tried once."""
    base = restated(fitted, checked.training)
    rows = checked.residuals
    densities = checked.family.has_likelihood and rows.distribution.can_give(rows.y)
    folds, most = (5, 8) if isinstance(fitted, GAM) or fitted.linear.design.layout.width <= _WIDE else (3, 2)
    tester = RemedyTester(base, checked.training, checked.sampled, folds, checked.seed, densities)
    results = [(one, tuple(remedy for remedy in proposed if remedy.suits(base))) for one, proposed in results]
    rounds = zip_longest(*(proposed for _, proposed in results))
    distinct: dict[str, Remedy] = {}
    for remedy in filter(None, chain.from_iterable(rounds)):
        distinct.setdefault(remedy.code(base), remedy)
    queue = list(distinct.items())
    trials = {code: tester.trial(remedy) for code, remedy in queue[: None if asked is True else asked or most]}
    checks = [
        replace(one, trials=tuple(trials[code] for remedy in proposed if (code := remedy.code(base)) in trials))
        for one, proposed in results
    ]
    notes = []
    if any(trial.comparisons for trial in trials.values()):
        notes.append("Each remedy was tried alone, on rows that also suggested it, so a small gain may not last.")
    if len(checked.formula.terms) < len(checked.training.formula.terms):
        notes.append("Remedies start from a plain GLM of the terms selected, whose errors ignore the selection.")
    if left := [remedy.description for _, remedy in queue[len(trials) :]]:
        notes.append(f"Not tried: {'; '.join(left)}. Pass remedies=True to try them all.")
    return checks, notes
