"""A user's preparation, written into the training rows and their formula so that every estimator honours it."""

import ast
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.formula import Atom, Formula
from fitwell.design.nodes import Column, evaluate
from fitwell.design.preparation import Preparation, Treatment
from fitwell.design.treatment import TreatedAtom, cap_limits, incomplete_columns, without_columns
from fitwell.learn.training import Training
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.schema import match_column

_DROPS = ("drop_rows", "drop_column")  # the ways to impute that leave something out rather than fill it


def prepared(training: Training, preparation: Preparation | None, *, learn: bool = True) -> Training:
    """Preparing twice changes nothing. Without `learn`, the steps that each fold must take for itself are left out."""
    if preparation is None or preparation._only_pools:
        return training
    treatments = _treatments(training, preparation)
    sparse = incomplete_columns(training.column_stats, training.formula, preparation)
    training = _complete(
        training, [n for n, one in treatments.items() if one.impute == "drop_rows" and n not in sparse]
    )
    formula = training.formula
    findings = []
    if learn and sparse:
        formula = without_columns(formula, sparse)
        message = f"Left out {listed(sparse)} for having too many missing values, as the preparation asks."
        findings.append(Finding("columns-missing", "info", message, "Impute them to use them.", tuple(sparse)))
    kinds = training.inputs.kinds
    own = preparation._choices(treatments)
    numbers = {
        name: treatments[name]
        for name in formula.columns
        if kinds[name] == "number" or (kinds[name] == "date" and name in own)
    }
    formula = _with_combinations(formula, preparation, list(numbers))
    formula = formula.with_terms(
        tuple(TreatedAtom(a.label, a.columns, a.tree, numbers) for a in t) for t in formula.terms
    )
    findings += _capping(training, numbers) if learn else []
    new = [finding for finding in findings if finding not in training.findings]
    return replace(training, formula=formula, findings=(*training.findings, *new))


def _treatments(training: Training, preparation: Preparation) -> dict[str, Treatment]:
    names = training.formula.columns
    own = preparation._choices(names)
    for name in filter(None, (match_column(name, names) for name in preparation._combined)):
        if training.inputs.kinds[name] != "number":
            raise FitwellError(
                f"`{name}` is text or dates, and only numbers can be combined. Remove it from `combine`."
            )
    for name, choices in own.items():
        suits_text = choices.keys() <= {"impute"} and choices.get("impute", "auto") in ("auto", *_DROPS)
        if training.inputs.kinds[name] == "text" and not suits_text:
            raise FitwellError(
                f"`{name}` is text, so it cannot be filled, capped or scaled: its missing values are a level of their "
                "own. Remove its choices, or use impute 'drop_rows' or 'drop_column'."
            )
    return {name: preparation._treatment(own.get(name, {})) for name in names}


def _complete(training: Training, names: list[str]) -> Training:
    def lacking(frame: pl.DataFrame) -> Mask:
        return frame[names].fill_nan(None).select(pl.any_horizontal(pl.all().is_null())).to_series().to_numpy()

    if not names or not (found := training.rows.reduce(lambda frame: OffendingRows.of(frame, lacking(frame)))):
        return training
    if found.count == training.count:
        raise FitwellError(f"Every row is missing one of {listed(names)}, so none is left to fit. Impute them instead.")
    message = f"Learned without {found} with missing values in {listed(names)}, as the preparation asks."
    finding = Finding("rows-missing", "info", message, "Impute them to use those rows.", tuple(names))
    return replace(training.where(lambda frame: ~lacking(frame)), findings=(*training.findings, finding))


def _with_combinations(formula: Formula, preparation: Preparation, numbers: list[str]) -> Formula:
    k = preparation.clusters
    calls = [f"component({i + 1})" for i in range(preparation.components)]
    if k:
        as_label = preparation.cluster_features == "label"
        how = f"{k}, linkage={preparation.linkage!r}" if preparation.linkage else str(k)
        calls += [f"cluster({how})"] if as_label else [f"distance({i + 1}, {how})" for i in range(k)]
    if not calls:
        return formula
    chosen = {match_column(name, numbers) for name in preparation._combined}
    names = tuple(name for name in numbers if name in chosen or not chosen)
    if len(names) < max(preparation.components, 1):
        raise FitwellError(
            f"There {'is' if len(names) == 1 else 'are'} {counted(len(names), 'column')} of numbers to combine, too "
            f"few for `{calls[max(preparation.components - 1, 0)]}`. Ask for fewer, or name others in `combine`."
        )
    replaced = {*calls, *(names if preparation.components and not preparation.keep_combined else ())}
    kept = [term for term in formula.terms if len(term) > 1 or term[0].label not in replaced]
    return formula.with_terms([*kept, *((_over(names, label),) for label in calls)])


def _over(names: tuple[str, ...], label: str) -> Atom:
    """A call on many columns, under a label that leaves them out."""
    tree = ast.parse(label, mode="eval").body
    assert isinstance(tree, ast.Call)
    tree.args += [ast.Name(name) for name in names]
    return Atom(label, names, tree)


def _capping(training: Training, numbers: dict[str, Treatment]) -> list[Finding]:
    def beyond(name: str, pair: tuple[float, ...], frame: pl.DataFrame) -> int:
        x = evaluate(Column(name), frame)
        return int(np.count_nonzero((x < pair[0]) | (x > pair[1])))

    ends = {name: cap_limits(training.column_stats, Column(name), one.cap) for name, one in numbers.items()}
    counts = {name: training.rows.reduce(partial(beyond, name, pair)) for name, pair in ends.items() if pair}
    if not (counts := {name: count for name, count in counts.items() if count}):
        return []
    message = f"Capped {counted(sum(counts.values()), 'value')} of {listed(counts)}, as the preparation asks."
    evidence = {name: float(count) for name, count in counts.items()}
    return [Finding("values-capped", "info", message, "Set `cap` to 0 to keep them.", tuple(counts), evidence)]
