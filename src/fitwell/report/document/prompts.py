"""The places in a document that only a person can fill."""

from collections.abc import Sequence

import polars as pl

from fitwell.report.page import Part, Section, Table, Text

BLANK = "[To complete]"  # marks what only the author can write, so that it can be searched for


def prompt(text: str) -> Text:
    return Text(text, "prompt")


def open_points(sections: Sequence[Section]) -> list[Part]:
    """Every prompt of the sections, in one list."""
    rows = [
        (section.title, part.text.replace("`", ""))
        for section in sections
        for part in section.parts
        if isinstance(part, Text) and part.kind == "prompt"
    ]
    text = "No program can know these. Each is marked in its section: write there, and then delete its line here."
    return [Text(text), Table(pl.DataFrame(rows, ["section", "what is needed"], orient="row"))]
