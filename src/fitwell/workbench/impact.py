"""Who moves, and by how much."""

import polars as pl

from fitwell.deploy.service.schema import Json
from fitwell.workbench.session import Snapshot

DIGITS = 6  # of a move; a refit that changes nothing differs by less


def impact(snapshot: Snapshot, against: str = "") -> Json:
    """From `readable` to the draft or, `against` "current", from today's premiums. Each segment has a mean `move`."""
    inspection = snapshot.inspection
    current = inspection.state.review.setup.current
    if current and against == "current":
        proposal = inspection.rate_change(current)
        bands = proposal.bands
        segments = proposal.segments.with_columns(move=100 * pl.col("change"))
        moves = 100 * proposal.policies["change"]
        unit = "%"
    else:
        moved = inspection.movement()
        bands = moved.bands
        segments = moved.segments.with_columns(move="mean_move" if "mean_move" in moved.segments else "mean_size")
        moves = moved.rows["move"]
        unit = moved.unit
    moves = moves.round(DIGITS)
    return {
        "current": current,
        "unit": unit,
        "typical": moves.abs().median(),
        "least": moves.min(),
        "most": moves.max(),
        "bands": bands.to_dicts(),
        "segments": segments.drop_nulls("by").select("by", "segment", "rows", "move").to_dicts(),
    }
