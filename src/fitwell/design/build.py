"""Learning a design from a formula and training rows."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from fitwell.core.errors import FitwellError
from fitwell.core.words import counted
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom, Formula, label_of
from fitwell.design.functions import variable
from fitwell.design.nodes import Column, call
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design, Factor, Numbers, Term, Variable
from fitwell.design.treatment import incomplete_columns, without_columns

MAX_COLUMNS = 1_000_000  # a guard on memory, against crossing factors of many levels

_Coding = dict[Atom, bool]  # the factors of a term, and whether each has a column for every level


def learn_design(formula: Formula, column_stats: ColumnStatistics, preparation: Preparation | None = None) -> Design:
    """A factor drops its reference level wherever the terms before it make that level's column redundant."""
    if preparation is not None and not preparation._only_pools:
        formula = without_columns(formula, incomplete_columns(column_stats, formula, preparation))
    atoms = dict.fromkeys(atom for term in formula.terms for atom in term)
    variables = {atom: variable(atom, column_stats, preparation) for atom in atoms}
    if preparation is not None and preparation._leaves_missing:
        require_filled(variables.values(), column_stats)
    spanned: set[frozenset[Atom]] = {frozenset()} if formula.intercept else set()
    terms = []
    for product in formula.terms:
        factors = [atom for atom in product if isinstance(variables[atom], Factor)]
        for coding in _codings(factors, frozenset(product) - set(factors), spanned):
            parts = [_coded(variables[a], coding.get(a, False)) for a in product if a in coding or a not in factors]
            terms.append(Term(label_of(product), tuple(parts)))
    if preparation is not None and preparation.impute != "none" and preparation.indicators:
        filled = [name for atom, part in variables.items() if isinstance(part, Numbers) for name in atom.columns]
        terms += missing_indicators(filled, column_stats)
    if (width := sum(term.width for term in terms)) > MAX_COLUMNS:
        raise FitwellError(
            f"The formula makes {width:,} columns, and the most is {MAX_COLUMNS:,}. Cross factors with fewer levels."
        )
    return Design(tuple(terms), formula.intercept)


def _codings(factors: list[Atom], numbers: frozenset[Atom], spanned: set[frozenset[Atom]]) -> list[_Coding]:
    """A term spans one piece for each subset of its factors. The pieces that are new are joined where they can be:
    a piece without a factor and the same piece with its contrasts make the piece with all of its levels.
    """
    subsets = (subset for size in range(len(factors) + 1) for subset in combinations(factors, size))
    pieces = [dict.fromkeys(subset, False) for subset in subsets if numbers.union(subset) not in spanned]
    spanned.update(numbers.union(piece) for piece in pieces)
    for factor in factors:
        for piece in [piece for piece in pieces if factor not in piece and piece | {factor: False} in pieces]:
            pieces[pieces.index(piece | {factor: False})][factor] = True
            pieces.remove(piece)
    return pieces


def _coded(part: Variable, full: bool) -> Variable:
    return replace(part, reference=None) if full and isinstance(part, Factor) else part


def require_filled(variables: Iterable[Variable], column_stats: ColumnStatistics) -> None:
    for part in variables:
        if count := column_stats.moments(part.nodes[0] if isinstance(part, Numbers) else part.code).missing:
            raise FitwellError(
                f"`{part.label}` is missing in {counted(count, 'row')}, and with impute 'none' this model cannot use "
                "them. Choose a way to fill them, or 'drop_rows'."
            )


def missing_indicators(filled: list[str], column_stats: ColumnStatistics) -> list[Term]:
    """A term for each column of numbers that has missing values, so that their fill is not taken at its word."""
    return [
        Term(f"missing({name})", (Numbers(f"missing({name})", (call("missing", Column(name)),)),))
        for name in dict.fromkeys(filled)
        if not column_stats.is_text(name) and column_stats.moments(Column(name)).missing
    ]
