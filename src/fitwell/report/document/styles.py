"""An empty Word document with Fitwell's page and styles. A firm can restyle all of it by changing these."""

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Mm, Pt, RGBColor

from fitwell.report.canvas import BLUE, GREY, INK, PALE

PAGE_WIDTH = Mm(210)  # A4
PAGE_HEIGHT = Mm(297)  # A4
MARGIN = Mm(20)  # a customary one
TEXT_WIDTH = PAGE_WIDTH - 2 * MARGIN  # which bounds tables and charts
TABLE = "Figures"  # the name of the tables' style
TABLE_POINTS = 8.5  # the size of their type; a judgement, small enough for wide tables

# Each style's size in points, its colour, and the points before and after it.
_PARAGRAPHS = {
    "Normal": (10.5, INK, 0, 6),
    "Title": (24, INK, 0, 8),
    "Subtitle": (12, GREY, 0, 12),
    "Heading 1": (15, BLUE, 18, 6),
    "Heading 2": (12, INK, 12, 4),
    "Caption": (9.5, INK, 2, 6),
    "Note": (9, GREY, 0, 6),
    "Code": (8.5, INK, 0, 6),
    "Cell": (TABLE_POINTS, INK, 1.5, 1.5),
    "Number": (TABLE_POINTS, INK, 1.5, 1.5),
    "Picture": (10.5, INK, 8, 0),
    "After Table": (4, INK, 0, 4),
    "toc 1": (10.5, INK, 0, 1),
    "Footer": (8, GREY, 0, 0),
}
_RULE = f'w:val="single" w:sz="4" w:color="{PALE[1:]}"'  # a faint line of half a point, which Word measures in eighths
# As XML, since python-docx has no setting for a table style's borders.
_TABLE_STYLE = f"""<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="{TABLE}">
<w:name w:val="{TABLE}"/><w:basedOn w:val="TableNormal"/>
<w:tblPr><w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/><w:insideH {_RULE}/></w:tblBorders></w:tblPr>
<w:tblStylePr w:type="firstRow"><w:rPr><w:b/></w:rPr>
<w:tcPr><w:shd w:val="clear" w:color="auto" w:fill="{PALE[1:]}"/></w:tcPr></w:tblStylePr>
</w:style>"""


def empty_document() -> Document:
    document = docx.Document()
    page = document.sections[0]
    page.page_width = PAGE_WIDTH
    page.page_height = PAGE_HEIGHT
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN

    styles = document.styles
    for name, (size, colour, before, after) in _PARAGRAPHS.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
        style = styles[name]
        style.font.size = Pt(size)
        style.font.color.rgb = RGBColor.from_string(colour[1:])
        style.paragraph_format.space_before = Pt(before)
        style.paragraph_format.space_after = Pt(after)
        style.paragraph_format.line_spacing = 1
    styles["Normal"].font.name = "Calibri"
    styles["Code"].font.name = "Courier New"
    styles["Caption"].font.bold = False
    styles["Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    styles["Picture"].paragraph_format.keep_with_next = True
    styles.element.append(parse_xml(_TABLE_STYLE))

    # The library's template is for Word 2010, which later versions open in "Compatibility Mode".
    for setting in document.settings.element.xpath("w:compat/w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")
    return document
