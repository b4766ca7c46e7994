"""Reports as single offline pages, built from a few kinds of part. All text is escaped."""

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

_MOST_ROWS = 200


@dataclass(frozen=True)
class Text:
    """A paragraph, in which `backticks` mark names. A "note" is set smaller, and "code" is set as it stands."""

    text: str
    kind: Literal["text", "note", "heading", "code"] = "text"


@dataclass(frozen=True)
class Table:
    """Floats are shown to four digits, so format any that need more care as text. With a `fold`, the table is hidden
    behind that label until it is asked for.
    """

    frame: pl.DataFrame
    fold: str = ""
    kind: Literal["table"] = "table"


@dataclass(frozen=True)
class Chart:
    """A figure, a sentence that says what it shows for this data, and its numbers. Neighbours sit side by side unless
    they are `wide`.
    """

    figure: Figure
    caption: str
    numbers: pl.DataFrame | None = None
    wide: bool = False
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


def fragment(template: str, **values: object) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def region_html(parts: Sequence[Part]) -> Markup:
    return Markup().join(map(_environment().get_template("parts.html").module.part, parts))  # type: ignore[attr-defined]


def with_region(document: str, name: str, content: Markup) -> str:
    """Escaping leaves no comment in a user's text, so the comments that mark a region are our own."""
    before, _, rest = document.partition(f"<!--{name}-->")
    return f"{before}<!--{name}-->{content}<!--/{name}-->{rest.partition(f'<!--/{name}-->')[2]}"


def _prose(text: str) -> Markup:
    pieces = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(Markup("<code>{}</code>").format(p) if i % 2 else escape(p) for i, p in enumerate(pieces))


def _cell(value: object) -> str:
    if value is None or value != value:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() and abs(value) < 1e15 else figure(value, 4)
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
    environment.filters |= {"prose": _prose, "cell": _cell, "svg": lambda drawn: Markup(svg(drawn))}
    environment.globals["most_rows"] = _MOST_ROWS
    return environment
