"""The report of a rate change."""

import polars as pl

from fitwell.core.words import counted
from fitwell.deploy.whatif.rate_change import Proposal
from fitwell.report import rate_change_text as words
from fitwell.report.page import Chart, Findings, Part, Section, Table, Text, page
from fitwell.report.plot import changes

MAX_FARTHEST = 20  # policies, which is enough to check some by hand


def rate_change_report(proposal: Proposal) -> str:
    cost = words.limit_cost(proposal)
    sections = [
        Section("Read this first", [Findings(proposal.findings)] if proposal.findings else []),
        Section("The change", [Chart(changes.moves(proposal.bands), words.overall(proposal), proposal.bands)]),
        Section("What the limit costs", [Text(cost), Table(words.shown(proposal.limited))] if cost else []),
        Section("Who moves", _movers(proposal)),
    ]
    return page(f"A change to {proposal.column}", counted(len(proposal.policies), "row"), sections)


def _movers(proposal: Proposal) -> list[Part]:
    parts: list[Part] = []
    for table in proposal.segments.drop_nulls().partition_by("by"):
        name = table["by"][0]
        largest = table.row(table["change"].abs().arg_max() or 0, named=True)
        caption = f"By `{name}`, the policies with `{largest['segment']}` move most, by {largest['change']:+.1%}."
        bars = changes.bars(table["segment"].to_list(), 100 * table["change"], "Change in premium (%)", name)
        parts.append(Chart(bars, caption, words.shown(table.drop("by"))))
    distance = (pl.col("indicated") / pl.col("current")).log().abs()
    farthest = proposal.policies.drop_nulls(["change", "indicated"]).top_k(MAX_FARTHEST, by=distance)
    fold = "The policies that are farthest from their indicated premium"
    return [*parts, Table(farthest.sort(distance, descending=True), fold)]
