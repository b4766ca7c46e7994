"""Classes of the target with too few rows to be learned, tested or named."""

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.factors import levels
from fitwell.design.nodes import Column, evaluate
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.source import Rows, where
from fitwell.workflow.options import Options

_MAX_SHARE = 0.2  # of the rows; a target that would lose more is a label or a number with typing errors


def without_rare_classes(rows: Rows, target: str, options: Options) -> tuple[Rows, list[Finding]]:
    """A class that some fold has never seen costs a model whatever it happens to give the unseen, and that would
    decide which model wins. Two classes are always kept, and so are all if one is named as the event.
    """
    column_stats = ColumnStatistics(rows)
    is_classes = column_stats.is_text(target) or str(options.family).lower() == "multinomial"
    if not is_classes or options.positive is not None:
        return rows, []
    factor = levels(column_stats, target, Column(target))

    def classes(frame: pl.DataFrame) -> Ints:
        return np.nan_to_num(evaluate(factor.code, frame), nan=len(factor.levels)).astype(int)

    counts = rows.reduce(lambda frame: np.bincount(classes(frame), minlength=len(factor.levels) + 1))[:-1]
    rare = np.flatnonzero(counts < MIN_CELL)
    if len(counts) <= 2 or not len(rare):
        return rows, []
    if len(counts) - len(rare) < 2 or counts[rare].sum() > _MAX_SHARE * counts.sum():
        raise FitwellError(
            f"The target `{target}` has {len(counts):,} classes, and {len(rare):,} of them have under {MIN_CELL} "
            "training rows. Merge classes or, if it is meant to be a number, correct the values that are not."
        )

    def is_rare(frame: pl.DataFrame) -> Mask:
        return np.isin(classes(frame), rare)

    left_out = rows.reduce(lambda frame: OffendingRows.of(frame, is_rare(frame)))
    message = (
        f"Left out {left_out} in {counted(len(rare), 'class', 'classes')} of `{target}` with under {MIN_CELL} training "
        "rows, which is too few to learn or to test. The models never predict those classes."
    )
    remedy = "Merge them with other classes to use those rows."
    finding = Finding("rare-classes", "warning", message, remedy, (target,), {"rows": left_out.count})
    return where(rows, lambda frame: ~is_rare(frame)).cache(), [finding]
