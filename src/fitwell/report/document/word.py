"""The parts of a report, written as paragraphs, tables and pictures of a Word file. A user's text stays text."""

import io
import re
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import polars as pl
from docx.document import Document
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Inches, Pt
from docx.text.paragraph import Paragraph

from fitwell.core.finding import Finding
from fitwell.report.canvas import png, short
from fitwell.report.document.prompts import BLANK
from fitwell.report.document.styles import TABLE, TABLE_POINTS, TEXT_WIDTH, empty_document
from fitwell.report.labels import label
from fitwell.report.page import Chart, Findings, Part, Region, Section, Table, Text, cells, heading, split_names

CHART_SCALE = 0.72  # which leaves a chart's text at 7 points, and two charts with their tables to a page
MAX_CHART_HEIGHT = Inches(7.5)  # so that its caption fits on the page
MAX_UNBROKEN_ROWS = 16  # of a table that is kept on one page
MAX_UNBROKEN_LETTERS = 1200  # likewise, since long cells make tall rows
MAX_WORD = 24  # letters that a column makes room for; a longer word is broken
MAX_STRETCH = 1.5  # of a narrow table, whose figures would drift apart across the page
MAX_TITLE = 255  # letters, in a file's properties
LETTER_WIDTH = 0.52 * Pt(TABLE_POINTS)  # a little more than a digit of the tables' type
CELL_MARGINS = Pt(12)  # left and right together

# Word's paragraph style for each kind of text.
_STYLES = {"text": "Normal", "note": "Note", "heading": "Heading 2", "bullet": "List Bullet", "prompt": "Normal"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # the characters that XML cannot hold
# A cell that leaves its column one of numbers: a figure, a dash or nothing.
_FIGURE = re.compile(r"[-+]?[\d,.]+(e[-+]\d+)?%?|–|")


def word_file(title: str, subtitle: str, when: datetime, front: Sequence[Part], sections: Sequence[Section]) -> bytes:
    """The `front` parts stand on the first page, above the contents."""
    document = empty_document()
    properties = document.core_properties
    properties.title = short(title, MAX_TITLE)
    properties.author = properties.comments = ""
    properties.created = properties.modified = when

    footer = document.sections[0].footer.paragraphs[0]
    footer.add_run(f"{short(title, 60)}. {subtitle}. Page ")
    _begin_field(footer, "PAGE")
    _field_mark(footer, "end")

    document.add_paragraph(_legal(title), "Title")
    document.add_paragraph(subtitle, "Subtitle")
    _write(document, front)
    _contents(document, [section.title for section in sections])
    for section in sections:
        paragraph = document.add_paragraph(section.title, "Heading 1")
        paragraph.paragraph_format.page_break_before = section is sections[0] or section.title.startswith("Appendix")
        _write(document, section.parts)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _write(document: Document, parts: Sequence[Part]) -> None:
    for part in parts:
        match part:
            case Text(text, "code"):
                document.add_paragraph(_legal(text.rstrip()), "Code")
            case Text(text, kind):
                paragraph = document.add_paragraph(style=_STYLES[kind])
                if kind == "prompt":
                    _plain(paragraph, f"{BLANK} ")
                _prose(paragraph, text)
            case Table(frame, fold, caption):
                if title := caption or fold:
                    _prose(document.add_paragraph(style="Caption"), title)
                _table(document, frame)
            case Chart():
                _chart(document, part)
            case Findings(findings) if findings:
                _table(document, _finding_table(findings), _prose)
            case Region():
                _write(document, part.parts)


def _plain(paragraph: Paragraph, text: str) -> None:
    """A place that is left for a person to fill is highlighted."""
    if text.startswith(BLANK):
        paragraph.add_run(BLANK).font.highlight_color = WD_COLOR_INDEX.YELLOW
    paragraph.add_run(_legal(text.removeprefix(BLANK)))


def _prose(paragraph: Paragraph, text: str) -> None:
    """Names are in italics."""
    for place, piece in enumerate(split_names(text)):
        if piece:
            paragraph.add_run(_legal(label(piece) if place % 2 else piece), "Emphasis" if place % 2 else None)


def _finding_table(findings: Sequence[Finding]) -> pl.DataFrame:
    """A mere note goes without its remedy, which is advice to the analyst."""
    rows = [(one.severity, one.message if one.severity == "info" else str(one), one.code) for one in findings]
    return pl.DataFrame(rows, ["severity", "finding", "code"], orient="row")


def _chart(document: Document, chart: Chart) -> None:
    width, height = (Inches(inches) for inches in chart.figure.get_size_inches())
    scale = min(CHART_SCALE, TEXT_WIDTH / width, MAX_CHART_HEIGHT / height)
    if (lead := document.paragraphs[-1]).style == document.styles["Normal"]:
        lead.paragraph_format.keep_with_next = True
    run = document.add_paragraph(style="Picture").add_run()
    run.add_picture(io.BytesIO(png(chart.figure)), Emu(round(scale * width)))
    run.element.xpath(".//wp:docPr")[0].set("descr", _legal(chart.caption))  # for a screen reader
    _prose(document.add_paragraph(style="Caption"), chart.caption)
    if chart.beside and chart.numbers is not None:
        _table(document, chart.numbers)


def _table(document: Document, frame: pl.DataFrame, fill: Callable[[Paragraph, str], None] = _plain) -> None:
    """It stays with the paragraph that leads to it, and its headings repeat on each page."""
    if (lead := document.paragraphs[-1]).text:
        lead.paragraph_format.keep_with_next = True
    body = cells(frame)
    rows = [tuple(map(heading, frame.columns)), *body]
    is_number = [all(_FIGURE.fullmatch(row[place]) for row in body) for place in range(frame.width)]
    table = document.add_table(0, frame.width, TABLE)
    table.autofit = False
    for column, width in zip(table.columns, _widths(rows, is_number), strict=True):
        column.width = width
    is_short = len(body) <= MAX_UNBROKEN_ROWS and len("".join(map("".join, body))) <= MAX_UNBROKEN_LETTERS
    for number, texts in enumerate(rows):
        row = table.add_row()
        settings = row._tr.get_or_add_trPr()
        settings.extend(map(OxmlElement, ["w:cantSplit"] if number else ["w:cantSplit", "w:tblHeader"]))
        for place, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            paragraph._p.style = "Number" if is_number[place] else "Cell"  # by name, each would search all the styles
            if number < len(body) and (is_short or number in (0, len(body) - 1)):
                paragraph.paragraph_format.keep_with_next = True
            fill(paragraph, text)
    document.add_paragraph(style="After Table")


def _widths(rows: Sequence[Sequence[str]], is_number: list[bool]) -> list[Emu]:
    """Each column holds its longest word. Of those that are too wide for the page, the widest wrap first."""
    columns = list(zip(*rows, strict=True))
    words = [max(len(word) for text in column for word in text.split(" ")) for column in columns]
    least = LETTER_WIDTH * np.minimum(words, MAX_WORD) + CELL_MARGINS
    whole = LETTER_WIDTH * np.array([max(map(len, column)) for column in columns]) + CELL_MARGINS
    if whole.sum() > TEXT_WIDTH:
        whole[is_number] = 0  # their headings wrap
    limits = np.sort(np.r_[least, whole])
    totals = [np.maximum(least, np.minimum(whole, limit)).sum() for limit in limits]
    widths = np.maximum(least, np.minimum(whole, np.interp(TEXT_WIDTH, totals, limits)))
    widths *= min(TEXT_WIDTH / widths.sum(), MAX_STRETCH)
    return [Emu(round(width)) for width in widths.tolist()]


def _contents(document: Document, titles: Sequence[str]) -> None:
    """A field that holds the titles. Only a word processor knows their pages, which updating the field adds."""
    document.add_paragraph("Contents", "TOC Heading")
    paragraphs = [document.add_paragraph(style="toc 1") for _ in titles]
    _begin_field(paragraphs[0], r'TOC \o "1-1" \h')
    for paragraph, title in zip(paragraphs, titles, strict=True):
        paragraph.add_run(title)
    _field_mark(paragraphs[-1], "end")


def _begin_field(paragraph: Paragraph, instruction: str) -> None:
    _field_mark(paragraph, "begin")
    code = OxmlElement("w:instrText")
    code.text = instruction
    paragraph.add_run().element.append(code)
    _field_mark(paragraph, "separate")


def _field_mark(paragraph: Paragraph, kind: str) -> None:
    paragraph.add_run().element.append(OxmlElement("w:fldChar", {qn("w:fldCharType"): kind}))


def _legal(text: str) -> str:
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text)
