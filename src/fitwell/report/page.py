"""Reports as single offline pages, built from a few kinds of part. All text is escaped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from fitwell.core.finding import Finding
from fitwell.core.words import figure
from fitwell.report.canvas import svg
from fitwell.report.labels import label

_MAX_ROWS = 200  # shown of one table; a judgement that keeps the page light
_MAX_UNBROKEN = 30  # characters of code that are kept on one line; more would overflow a narrow page
_HEADINGS = {"std_error": "std error", "conf_low": "low", "conf_high": "high"}  # shorter headings for these columns
_BARE_FLAG = re.compile(r"(?<![\w-])(--[a-z][a-z-]*[a-z])")  # an option such as --group, outside backticks


@dataclass(frozen=True)
class Text:
    """A paragraph, in which `backticks` mark names. A "note" is set smaller, and "code" is set as it stands.
    A document also has a "bullet", and a "prompt" for what its author must write.
    """

    text: str
    kind: Literal["text", "note", "heading", "code", "bullet", "prompt"] = "text"


@dataclass(frozen=True)
class Table:
    """Floats are shown to four digits, so format any that need more care as text. With a `fold`, the table is hidden
    behind that label until it is asked for. A `caption` stands beside it, in the place of a chart. A long table is cut
    short, unless it is needed `whole`.
    """

    frame: pl.DataFrame
    fold: str = ""
    caption: str = ""
    whole: bool = False
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class Chart:
    """A figure, a sentence that says what it shows for this data, and its numbers. Neighbours sit side by side unless
    they are `wide`. The numbers are folded away, or with `beside` stand next to the figure and print with it.
    """

    figure: Figure
    caption: str
    numbers: pl.DataFrame | None = None
    wide: bool = False
    beside: bool = False
    kind: Literal["chart"] = "chart"


@dataclass(frozen=True)
class Findings:
    findings: Sequence[Finding]
    kind: Literal["findings"] = "findings"


@dataclass(frozen=True)
class Region:
    """Parts that `with_region` can replace in the finished page."""

    name: str
    parts: Sequence["Part"]
    kind: Literal["region"] = "region"


Part = Text | Table | Chart | Findings | Region


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def page(title: str, subtitle: str, sections: Sequence[Section], template: str = "page.html", **more: object) -> str:
    """A template that extends page.html may fill its `lead` block from `more`. Empty sections are left out."""
    sections = [section for section in sections if section.parts]
    return _environment().get_template(template).render(title=title, subtitle=subtitle, sections=sections, **more)


def framed(document: str) -> str:
    """A page in a frame that keeps its style apart from a notebook's."""
    frame = Markup('<iframe sandbox srcdoc="{}" style="width:100%;height:760px;border:0"></iframe>')
    return str(frame.format(document))


def fragment(template: str, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def region_html(parts: Sequence[Part]) -> Markup:
    return Markup().join(map(_environment().get_template("parts.html").module.part, parts))  # type: ignore[attr-defined]


def with_region(document: str, name: str, content: Markup) -> str:
    """Escaping leaves no comment in a user's text, so the comments that mark a region are our own."""
    before, _, rest = document.partition(f"<!--{name}-->")
    return f"{before}<!--{name}-->{content}<!--/{name}-->{rest.partition(f'<!--/{name}-->')[2]}"


def split_names(text: str) -> list[str]:
    """Every second piece is a name that stood in backticks."""
    return text.split("`") if text.count("`") % 2 == 0 else [text]


def heading(column: str) -> str:
    return _HEADINGS.get(column) or label(column)


def _prose(text: str, labelled: bool = True) -> Markup:
    """Names stand out, by their labels if `labelled`. Flags and commands are set as code, and kept on one line."""
    marked = []
    for place, piece in enumerate(split_names(text)):
        if place % 2 == 0:
            marked += [_typed(bit) if i % 2 else escape(bit) for i, bit in enumerate(_BARE_FLAG.split(piece))]
        elif piece.startswith(("--", "fitwell ")):
            marked.append(_typed(piece))
        else:
            marked.append(Markup("<code>{}</code>").format(label(piece) if labelled else piece))
    return Markup().join(marked)


def _typed(text: str) -> Markup:
    """Of a long command, the first word alone is kept on one line."""
    first, space, rest = text.partition(" ") if len(text) > _MAX_UNBROKEN else (text, "", "")
    return Markup("<kbd><span>{}</span>{}{}</kbd>").format(first, space, rest)


def cells(frame: pl.DataFrame) -> list[tuple[str, ...]]:
    """Rows as text. A whole number in a column of fractions gets their digits, and so does a column of base ratios."""
    columns = []
    for column in frame:
        is_fraction = column.dtype.is_float() and ((column.drop_nans() % 1 != 0).any() or (column == 1).all())
        names_columns = column.name in ("factor", "term", "first", "second")
        columns.append([_cell(label(value) if names_columns else value, is_fraction) for value in column])
    return list(zip(*columns, strict=True))


def _cell(value: object, is_fraction: bool = False) -> str:
    if value is None or value != value:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if not is_fraction and value.is_integer() and abs(value) < 1e15 else figure(value, 4)
    return f"{value:,}" if isinstance(value, int) else str(value)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fitwell.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _prose,
        "cell": _cell,
        "cells": cells,
        "heading": heading,
        "svg": lambda drawn: Markup(svg(drawn)),
    }
    environment.globals["most_rows"] = _MAX_ROWS
    return environment
