"""Traits that the user keeps out of the models, and has them checked by."""

from collections.abc import Sequence

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.table.schema import kind_of
from fitwell.workflow.audit.personal import personal_kind


def protect(sample: pl.DataFrame, names: Sequence[str]) -> list[Finding]:
    """The groups' labels are reported, so they must not be anyone's own. Dates are reported by year."""
    for name in names:
        if kind_of(name, sample.schema[name]) != "date" and (what := personal_kind(sample[name])):
            raise FitwellError(
                f"`{name}` seems to hold {what}, so no report can be given by its groups. Remove it from --protected: "
                "personal data is kept out of the models anyway."
            )
    message = f"Kept {listed(names)} out of the models, as was asked. Other columns may still stand in for a trait."
    return [Finding("protected", "info", message, "", tuple(names))] if names else []
