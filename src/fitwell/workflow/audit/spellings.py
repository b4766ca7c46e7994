"""Several spellings of one level."""

import re
from collections import defaultdict
from unicodedata import normalize

from fitwell.core.finding import Finding, Option
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.inputs import Repair
from fitwell.workflow.audit.audited_table import ProposedRepair

MAX_LEVELS = 20_000  # more are labels of rows, and would take long to compare
# Spaces, and a hyphen or underscore between letters, which all count as one space.
_JOINS = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])|\s+")
# Abbreviations count only where they account for every level of the column.
_SYNONYMS = (
    dict.fromkeys(("y", "yes", "true"), "yes") | dict.fromkeys(("n", "no", "false"), "no"),
    dict.fromkeys(("f", "female"), "female") | dict.fromkeys(("m", "male"), "male"),
)


def spellings(column_stats: ColumnStatistics, name: str, is_target: bool) -> ProposedRepair | None:
    """Levels that differ only in case, spacing or a joining hyphen become the commonest of them.

    A rare spelling is repaired in the training rows, but neither quoted nor saved.
    """
    if not column_stats.is_text(name) or len(counts := column_stats.levels(name)) > MAX_LEVELS:
        return None
    levels = sorted((level for level in counts if level is not None), key=lambda level: (-counts[level], level))
    plain = {level: _JOINS.sub(" ", normalize("NFKC", level).casefold()).strip() for level in levels}
    meanings = next((table for table in _SYNONYMS if table.keys() >= set(plain.values())), {})
    sets = defaultdict[str, list[str]](list)
    for level in levels:
        sets[meanings.get(plain[level], plain[level])].append(level)
    if len(sets) in (1, len(levels)):  # with one left, case is all that tells levels apart, as in AA, Aa and aa
        return None
    filled = [alike for alike in sets.values() if sum(counts[level] for level in alike) >= MIN_CELL]
    mended = {other: usual for usual, *others in filled for other in others}
    if not mended:
        return None
    rows = sum(counts[level] for level in mended)
    common = {other: usual for other, usual in mended.items() if counts[other] >= MIN_CELL}
    examples = listed([f"“{other}” as “{usual}”" for other, usual in common.items()], 3, "") or "the usual spelling"
    message = f"`{name}` spells a level in more than one way. In {counted(rows, 'row')}, read {examples}."
    keep = Option("keep", name)
    remedy = f"New rows are read in the same way. If these are different levels, give {keep}."
    # New rows will be typed as carelessly, so the likely variants that training happened to lack are repaired too.
    variants = {spell(usual): usual for usual, *_ in filled for spell in (str.lower, str.upper, str.title)}
    variants = {variant: usual for variant, usual in variants.items() if variant in mended or variant not in counts}
    finding = Finding("spellings", "info", message, remedy, (name,), {"rows": rows}, (keep,))
    return ProposedRepair(Repair(spellings=variants | common), finding, Repair(spellings=mended))
