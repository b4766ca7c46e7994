"""The left side of a formula: a number, or classes."""

from dataclasses import replace

import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.families import Family
from fitwell.core.words import counted, listed
from fitwell.design import factors
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom
from fitwell.design.functions import variable
from fitwell.design.nodes import Lookup, Node
from fitwell.design.scales import by_number, by_scale
from fitwell.design.terms import Factor

MAX_CLASSES = 50  # a judgement: a target with more is usually a number or an identifier read as text


def learn_response(
    atom: Atom, column_stats: ColumnStatistics, family: Family, positive: object = None
) -> tuple[Node, tuple[str, ...]]:
    """The target as a number, and the labels of its classes. Of two classes, the event is 1 and comes last."""
    target = variable(atom, column_stats)
    if positive is not None and not family.is_binary:
        raise FitwellError(f"`positive` names the event of a binomial target, but the family is {family.name}.")
    if isinstance(target, Factor):
        if not family.has_classes:
            raise FitwellError(
                f"The target `{atom.label}` is text ({listed(target.levels, 3)}), and the {family.name} family needs "
                "numbers. Use the binomial family for two classes, or multinomial or ordinal for more."
            )
        if family.is_ordered and isinstance(target.code, Lookup) and target.code.reads_text:
            target = _in_order(target, column_stats.schema[atom.columns[0]] == pl.Enum)
    elif len(target.nodes) != 1:
        raise FitwellError(f"The target must be one column, and `{atom.label}` makes several.")
    else:
        node = target.nodes[0]
        if not family.has_classes:
            return node, ()
        is_boolean = atom.is_column and column_stats.schema[atom.label] == pl.Boolean
        if family.is_binary and positive is None and set(column_stats.value_counts(node).values) != {0, 1}:
            return node, ()  # proportions, whose range is checked with the rows
        target = factors.levels(column_stats, atom.label, node)
        if is_boolean and len(target.levels) == 2:
            target = replace(target, levels=("false", "true"))
    return _classes(target, family, positive)


def _in_order(target: Factor, is_declared: bool) -> Factor:
    """Levels that are only sorted as text may be in no true order, so their words or their numbers decide."""
    levels = list(target.levels)
    if len(levels) <= 2 or (is_declared and levels != sorted(levels)):
        return target
    order = by_scale(levels) or by_number(levels)
    if order is None and not is_declared:
        raise FitwellError(
            f"The ordinal family needs the order of the classes of `{target.label}` ({listed(levels, 4)}), and the "
            "table gives none. Make it an Enum or an ordered categorical or, in a study, list them with `--order`."
        )
    if order is None:
        return target
    assert isinstance(target.code, Lookup)
    code = replace(target.code, values=tuple(float(order.index(level)) for level in levels))
    return replace(target, code=code, levels=tuple(order))


def _classes(target: Factor, family: Family, positive: object) -> tuple[Node, tuple[str, ...]]:
    levels = target.levels
    name = target.label
    if len(levels) < 2:
        raise FitwellError(f"The target `{name}` has {counted(len(levels), 'class', 'classes')}. It needs at least 2.")
    if not family.is_binary:
        if family.is_ordered and len(levels) == 2:
            raise FitwellError(f"The target `{name}` has only two classes, so use the binomial family for it.")
        if len(levels) > MAX_CLASSES:
            raise FitwellError(
                f"The target `{name}` has {len(levels):,} classes, and the most is {MAX_CLASSES}. Merge classes or, "
                "if it is meant to be a number, correct the values that are not."
            )
        return target.code, levels
    if len(levels) > 2 and positive is None:
        raise FitwellError(
            f"The target `{name}` has {len(levels):,} classes ({listed(levels, 4)}), and the binomial family takes "
            "two. Use the multinomial family, or name the event with `positive`."
        )
    event = _event(name, levels, positive)
    assert isinstance(target.code, Lookup)
    code = replace(target.code, values=tuple(float(level == event) for level in levels))
    return code, (next(level for level in levels if level != event) if len(levels) == 2 else f"not {event}", event)


def _event(name: str, levels: tuple[str, ...], positive: object) -> str:
    by_folded = {level.strip().casefold(): level for level in levels}
    if positive is None:
        return by_folded.get("yes") or by_folded.get("true") or levels[-1]
    wanted = str(positive).strip().casefold()
    synonyms = {"true": "1", "false": "0", "1": "true", "0": "false"}
    for spelling in (wanted, wanted.removesuffix(".0"), synonyms.get(wanted)):
        if spelling in by_folded:
            return str(positive) if str(positive) in levels else by_folded[spelling]
    raise FitwellError(f"The target `{name}` has no class `{positive}`. {suggestion(str(positive), levels)}")
