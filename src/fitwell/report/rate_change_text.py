"""A rate change, as sentences and tables for a terminal or a page."""

from math import inf

import polars as pl

from fitwell.core.words import counted, figure
from fitwell.deploy.whatif.rate_change import MoveLimits, Proposal
from fitwell.report.terminal import paragraphs, plain_table
from fitwell.report.whatif_text import named_segments


def rate_change_text(proposal: Proposal) -> str:
    blocks = [paragraphs([overall(proposal)])]
    if cost := limit_cost(proposal):
        blocks += [paragraphs([cost]), plain_table(shown(proposal.limited))]
    blocks += [plain_table(moves_table(proposal)), plain_table(shown(named_segments(proposal.segments)))]
    return "\n\n".join([*blocks, paragraphs(f"{f.severity}: {f}" for f in proposal.findings)]).strip()


def overall(proposal: Proposal) -> str:
    book = proposal.segments.row(0, named=True)
    changes = proposal.policies["change"].drop_nulls().to_numpy()
    return (
        f"Over {counted(book['rows'], 'policy', 'policies')}, `{proposal.column}` goes from "
        f"{figure(book['current'], 6)} to {figure(book['proposed'], 6)} ({proposal.total:+.1%}). A premium is "
        f"{figure(proposal.base, 6)} times the model's prediction{_limits(proposal.limits)}. Moves run from "
        f"{changes.min():+.1%} to {changes.max():+.1%}."
    )


def limit_cost(proposal: Proposal) -> str:
    """Nothing, if no limit holds a premium."""
    down, up, _ = proposal.limited.iter_rows(named=True)
    if not down["rows"] + up["rows"]:
        return ""
    loading = proposal.base / proposal.unlimited_base - 1
    return (
        "The indicated premiums are those that would give the same total with no limit. The limit holds down "
        f"{counted(down['rows'], 'policy', 'policies')}, which pay {_gap(down)} than indicated, and holds up "
        f"{up['rows']:,}, which pay {_gap(up)}. To make up the total, each of the others pays {abs(loading):.2%} "
        f"{'more' if loading >= 0 else 'less'} than indicated."
    )


def moves_table(proposal: Proposal) -> pl.DataFrame:
    return proposal.bands.with_columns(_percents(proposal.bands["share"], ".1%"))


def shown(totals: pl.DataFrame) -> pl.DataFrame:
    changes = [_percents(totals[name], "+z.1%") for name in ("indicated_change", "change")]
    return totals.with_columns(changes).rename({"indicated_change": "indicated change"})


def _percents(shares: pl.Series, form: str) -> pl.Series:
    return pl.Series(shares.name, [None if share is None else format(share, form) for share in shares], pl.String)


def _gap(group: dict[str, float]) -> str:
    gap = group["proposed"] - group["indicated"]
    return f"{figure(abs(gap), 4)} {'more' if gap > 0 else 'less'}"


def _limits(limits: MoveLimits) -> str:
    bounds = [f"falls by at most {100 * limits.fall:g}%"] if limits.fall < 1 else []
    bounds += [f"rises by at most {100 * limits.rise:g}%"] if limits.rise < inf else []
    return f", but {' and '.join(bounds)}" if bounds else ""
