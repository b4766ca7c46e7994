"""Whether the effect of one column depends on another."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from fitwell.assess.checks.additions import ScoreTest, ScoreTests
from fitwell.assess.checks.checked_model import CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import extended
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats
from fitwell.core.words import counted, listed
from fitwell.design.formula import RANDOM, Atom, Formula, label_of
from fitwell.design.nodes import evaluate
from fitwell.design.penalised.calls import variables_of
from fitwell.design.terms import Factor, Term
from fitwell.learn.inference.rows import linear_of

_MAX_TERMS = 12  # main effects that are paired, which bounds the tests at 66
_MAX_LEVELS = 4  # of a factor, the largest that get a contrast; more would spread the test's power thin
MAX_ADDED = 3  # interactions in one remedy; a judgement of how many a reader will weigh at once


def pairs(checked: CheckedModel) -> tuple[list[ScoreTest], int]:
    """Among the main effects that vary most. A pair is named by the labels of its terms."""
    linear = linear_of(checked.regression.model)
    frame = checked.sample.frame
    alone = {label_of(term) for term in checked.formula.terms if len(term) == 1 and term[0].function != RANDOM}
    mains = [(term, span) for term, span in linear.design if term.label in alone and len(term.variables) == 1]
    mains = [(term, span) for term, span in mains if term.width]
    mains.sort(key=lambda main: -float(np.var(main[0].effect(frame, linear.coefficients[main[1]]))))
    parts = [(term, _contrasts(checked, term, linear.coefficients[span])) for term, span in mains[:_MAX_TERMS]]
    crossed = [set(term.columns) for term in linear.design.terms]
    return checked.once(ScoreTests.of).worthwhile(
        ((a.label, b.label), (x[:, None] * z).reshape(-1, len(frame)))
        for (a, x), (b, z) in combinations(parts, 2)
        if not any({*a.columns, *b.columns} <= columns for columns in crossed)
    )


def _contrasts(checked: CheckedModel, term: Term, coefficients: Floats) -> Floats:
    """A few columns that stand for a term: itself, or its fitted effect with its largest levels or its first column."""
    frame = checked.sample.frame
    (variable,) = term.variables
    columns = [term.effect(frame, coefficients)] if term.width > 1 else []
    if isinstance(variable, Factor):
        codes = term.codes(frame)
        largest = np.argsort(-np.bincount(codes), kind="stable")[: min(len(variable.levels) - 1, _MAX_LEVELS)]
        columns = columns * (term.width > _MAX_LEVELS) + [(codes == code).astype(float) for code in largest]
    else:
        columns.append(evaluate(variable.nodes[0], frame))
    return np.array([(x - x.mean()) / (x.std() or 1) for x in columns]).reshape(-1, len(frame))


def crossed(checked: CheckedModel, formula: Formula, found: Iterable[ScoreTest]) -> Formula:
    return extended(checked, formula, [_written(checked, one) for one in found])


def _written(checked: CheckedModel, pair: ScoreTest) -> str:
    """A ridge would crush the product of numbers that lie far from 0, so under one they are centred."""
    atoms = {label_of(term): term[0] for term in checked.formula.terms}
    first, second = sorted((atoms[label] for label in pair.columns), key=lambda atom: not atom.is_penalised)
    if first.is_penalised:
        return _varying(first, second)
    terms = checked.linear.design.terms if checked.is_glm and checked.glm.ridge else ()
    numbers = {term.label for term in terms if term.width == 1 and not term.is_coded}
    return ":".join(f"center({atom})" if atom.label in numbers else str(atom) for atom in (first, second))


def _varying(smooth: Atom, other: Atom) -> str:
    """The term that lets a curve vary with another curve's variable, or with a plain term."""
    if other.is_penalised:
        return f"ti({variables_of(smooth)[0]}, {variables_of(other)[0]})"
    return str(smooth.with_option("by", other.tree, other.columns))


def run(checked: CheckedModel) -> Passed | Failed:
    found, tested = checked.once(pairs)
    if not tested:
        raise NotApplicable("The model has no pair of main effects that it does not cross already.")
    if not found:
        return Passed(f"An interaction would add little, of {counted(tested, 'pair')} tested.")
    first = found[0]
    labels = [":".join(one.columns) if checked.is_glm else _written(checked, one) for one in found]
    remedies = [
        Remedy(
            f"Add {listed(labels[:count])}", "loss", {"formula": str(crossed(checked, checked.formula, found[:count]))}
        )
        for count in sorted({1, min(len(found), MAX_ADDED)})
    ]
    share = min(first.gain / checked.deviance, 1)
    others = f" After it: {listed(labels[1:], 3)}." if len(found) > 1 else ""
    columns = (
        name for term in linear_of(checked.regression.model).design.only(first.columns).terms for name in term.columns
    )
    return Failed(
        f"The effect of `{first.columns[0]}` differs with `{first.columns[1]}`. Their interaction would remove about "
        f"{share:.1%} of the deviance that is left ({p_text(first.p_value)}).{others}",
        "Add the interaction, or fit each segment by itself.",
        {"share": share, "p_value": first.p_value, "tested": tested},
        tuple(remedies),
        tuple(dict.fromkeys(columns)),
    )
