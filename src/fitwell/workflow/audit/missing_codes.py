"""Numbers such as -999 that stand for missing."""

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.inputs import Repair
from fitwell.design.survey import Survey
from fitwell.table.tally import Tally, tally_of
from fitwell.table.values import numbers
from fitwell.workflow.audit.subject import keep

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_LARGE = [*_NINES, 98, 997, 998, 9997, 9998, 99998, 888, 8888, 99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99]
_CODES = np.array([-1, -7, -8, -9, -77, -88, *_LARGE, *np.negative(_LARGE)], np.float32)


def missing_codes(survey: Survey, name: str) -> tuple[Repair, Finding] | None:
    """A customary code is taken as one only where it does not belong with the column's other values."""
    if not survey.schema[name].is_numeric():
        return None

    def values(frame: pl.DataFrame, suspect: bool) -> Floats:
        x = numbers(frame.get_column(name))
        with np.errstate(over="ignore"):
            return np.extract(np.isin(x.astype(np.float32), _CODES) == suspect, x)

    column = survey.rows.only([name])
    suspects = tally_of(column, lambda frame: values(frame, True))
    if not suspects.total or len((rest := tally_of(column, lambda frame: values(frame, False))).values) < 2:
        return None
    found = {
        code: count
        for code, count in zip(suspects.values.tolist(), suspects.counts.tolist(), strict=True)
        if _is_code(code, count, rest)
    }
    if not found:
        return None
    rows, codes = sum(found.values()), listed([f"{code:.7g}" if code % 1 else int(code) for code in found], quote="")
    message = f"`{name}` is {codes} in {counted(rows, 'row')}, unlike its other values, and that is read as missing."
    remedy = f"New rows are read in the same way. If it is a real value, give {keep(name)}."
    return Repair(tuple(found)), Finding("missing-code", "warning", message, remedy, (name,), {"rows": rows})


def _is_code(code: float, count: int, rest: Tally) -> bool:
    values, counts = rest.values, rest.counts
    least, most = values[0], values[-1]
    if code > 0 and _are_price_points(values[np.argsort(-counts, kind="stable")[:10]]):
        return False
    gap = max(least - code, code - most) / (most - least)
    if abs(code) > 10 and gap >= (0.5 if count >= 3 else 5):
        return True
    if code < 0 <= least:
        if code < -10:
            return count >= 3
        # A small negative number may be the end of a scale, unless it is apart from it or piled up there.
        step = np.median(np.diff(values))
        apart = least - code >= 5 * step and (len(values) >= 10 or code < -1)
        return bool(count >= 3 and (apart or (len(values) >= 20 and count > 5 * counts[:5].max())))
    return bool(abs(code) >= 999 and len(values) >= 50 and count >= 10 * counts[values != 0].max())


def _are_price_points(commonest: Floats) -> bool:
    return bool(np.mean((np.floor(commonest) % 10 == 9) | np.isclose(commonest % 1, 0.99, atol=1e-4)) >= 0.5)
