"""Missing values: how many, which go together, and whether they go with the target."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.strength import cell_errors, gain, spread, views

_MIN_BLANKS = 10  # fewer say nothing about the target: a rule of thumb
_INFORMATIVE = 0.01  # the skill of being missing alone that is worth a mention; a judgement


def blanks(audited: AuditedTable) -> Iterator[Finding]:
    incomplete = sorted(
        (feature for feature in audited.features if feature.missing), key=lambda feature: -feature.missing
    )
    if not incomplete:
        return
    count = audited.training.count
    view = next(views(audited))
    shares = listed([f"`{f.name}` ({counted(f.missing, 'row')}, {f.missing / count:.1%})" for f in incomplete], 5, "")
    message = f"Values are missing in {shares}. Those rows are kept, and the models learn what missing means."
    yield Finding(
        "blanks", "info", message, "", tuple(f.name for f in incomplete), {f.name: f.missing for f in incomplete}
    )

    patterns = defaultdict[tuple[int, bytes], list[str]](list)
    telling = []
    for feature in incomplete:
        if (blank := np.isnan(feature.x)).sum() >= _MIN_BLANKS:
            patterns[feature.missing, np.packbits(blank).tobytes()].append(feature.name)
            skill = gain(
                cell_errors(blank.astype(np.int64), view.y, audited.fold), spread(view.y), audited.sample.cluster
            )
            telling += [feature.name] if skill.value >= max(_INFORMATIVE, 2 * skill.se) else []
    for (rows, _), names in [pattern for pattern in patterns.items() if len(pattern[1]) > 1][:3]:
        message = f"{listed(names)} are missing in the same {rows:,} rows, which suggests one source."
        yield Finding("blanks-together", "info", message, "", tuple(names), {"rows": rows})
    if telling:
        message = f"`{audited.target}` differs between the rows that lack {listed(telling)} and those that do not."
        remedy = "Check that new rows will lack values for the same reasons."
        yield Finding("blanks-informative", "info", message, remedy, tuple(telling))
