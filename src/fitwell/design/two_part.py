"""Formulas such as `y ~ x | z`, which have terms for the counts and terms for the zeros."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fitwell.core.errors import FitwellError
from fitwell.design.formula import Formula, Product, parse, split_at_bar

Key = frozenset[str]  # the labels of a term's variables


@dataclass(frozen=True)
class TwoPartFormula(Formula):
    """`terms` are those of either part, and `count` and `zero` list each part's. A term that a preparation adds later
    belongs to both.
    """

    count: tuple[Key, ...] = ()
    zero: tuple[Key, ...] = ()

    def __str__(self) -> str:
        count, zero = parts_of(self)
        return f"{count} | {str(zero).removeprefix('~ ')}"


def parse_two_parts(text: str, columns: Sequence[str], reserved: Collection[str], shares_offset: bool) -> Formula:
    """Without a bar, both parts have the same terms. The zero part may repeat the offset if it `shares_offset`."""
    before, after = split_at_bar(text) if isinstance(text, str) else (text, None)
    count = parse(before, columns, reserved)
    if after is None:
        return count
    response = f"{count.response} " if count.response else ""
    zero = parse(f"{response}~ {after}", columns, reserved)
    if zero.offsets and not (shares_offset and zero.offsets == count.offsets):
        raise FitwellError("The zero part cannot have an offset of its own. Write the offset before the bar.")
    counts = {_key(term): term for term in count.terms}
    zeros = {_key(term): term for term in zero.terms}
    intercept = count.intercept and zero.intercept
    both = TwoPartFormula(count.response, (), intercept, count.offsets, tuple(counts), tuple(zeros))
    return both.with_terms((counts | zeros).values())


def parts_of(formula: Formula) -> tuple[Formula, Formula]:
    """The formula of the counts, and the right side of that of the zeros."""
    listed = (formula.count, formula.zero) if isinstance(formula, TwoPartFormula) else ((), ())
    terms = {_key(term): term for term in formula.terms}
    shared = [key for key in terms if not any(key in keys for keys in listed)]
    count, zero = (tuple(terms[key] for key in (*keys, *shared) if key in terms) for keys in listed)
    return Formula(formula.response, count, formula.intercept, formula.offsets), Formula(None, zero, formula.intercept)


def _key(term: Product) -> Key:
    return frozenset(atom.label for atom in term)
