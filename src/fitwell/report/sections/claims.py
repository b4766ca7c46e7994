"""The sections of a report on the cost of claims: the reconciliation, large losses, and frequency and severity."""

from collections.abc import Mapping
from dataclasses import replace

from fitwell.core.words import figure
from fitwell.fitted.drivers import Wording, sentence
from fitwell.fitted.model import Model
from fitwell.fitted.product import claims_of
from fitwell.report.labels import Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot.rating import rating_table
from fitwell.report.sections.scores import part_scores
from fitwell.workflow.claims.figures import reconciliation_table, threshold_table
from fitwell.workflow.record import Record

MAX_CHARTS = 8  # of each part; the product's tables have all their figures


def claims(record: Record) -> list[Part]:
    if (figures := record.claims) is None:
        return []
    cap = claims_of(record.task).cap
    parts: list[Part] = [
        Text(
            "A claim counts only if it cost something. Each reconciliation runs from the totals that were read to "
            "those that were used, over the whole table."
        ),
        *(Table(reconciliation_table(items)) for items in (figures.losses, figures.policies) if items),
        Text("Large losses", "heading"),
        Text(
            "What each cap on a single claim would do in the training rows. The excess over it is loaded back on every "
            "row alike. A lower cap steadies the severity, whose need for claims goes with the square of the "
            "coefficient of variation. But it leaves less of the cost to the rating factors."
            + (" No cap was used: `--cap` sets one." if cap is None else "")
        ),
        Table(threshold_table(figures.thresholds, cap)),
    ]
    if not figures.losses:
        note = "The table has each row's total, so a row's claims are taken to be equal. `--losses` gives them singly."
        parts.append(Text(note, "note"))
    return parts


def frequency_and_severity(
    record: Record, models: Mapping[str, Model], wording: Wording, drawn: bool = True
) -> list[Part]:
    """Each part's leading tables as charts or, if they are not `drawn`, all of them as figures."""
    if not record.parts:
        return []
    is_capped = claims_of(record.task).cap is not None
    loading = " times the loading for large losses" if is_capped else ""
    parts: list[Part] = [
        Text(
            f"`{record.tabled}` is `frequency` times `severity`{loading}. "
            "The two have the same seal and folds as every other model, and each is scored by its own loss, against "
            "the average of the rows that are tested. Severity is learned from the rows with claims, weighted by their "
            f"number, and is that of one {'capped ' if is_capped else ''}claim."
        ),
        Table(part_scores(record, {model.name: model.cv for model in record.parts})),
    ]
    for model in record.parts:
        parts += [Text(model.name.capitalize(), "heading"), *_tables(model.name, models[model.name], wording, drawn)]
    return parts


def _tables(name: str, model: Model, wording: Wording, drawn: bool) -> list[Part]:
    rating = model.rating
    assert rating is not None
    base = figure(float(rating.base_value[0]), 4)
    if not rating.tables:
        return [Text(f"No column clearly bears on it, so it is {base} for every row.")]
    if name == "severity":
        wording = replace(wording, labels={**wording.labels, rating.task.target: "cost of a claim"})
    if not drawn:
        tables = (Table(table.frame(), caption=sentence(rating, table, wording)) for table in rating.tables)
        return [Text(f"The base value is {base}."), *tables]
    volume = "claims" if name == "severity" else Terms.of(rating.task).volume
    return [
        Text(f"The base value is {base}. Grey bars show the {volume}."),
        *(
            Chart(rating_table(table), sentence(rating, table, wording), table.frame())
            for table in rating.tables[:MAX_CHARTS]
        ),
    ]
