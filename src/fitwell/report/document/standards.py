"""Where a reviewer who works to ASOP 56 or TAS 100 will find what bears on each of their topics."""

from collections.abc import Mapping

import polars as pl

from fitwell.report.page import Part, Table, Text

# By a section's title: the sections of ASOP 56, and the topics of TAS 100.
_TOPICS = {
    "Summary": ("3.2 (understanding the model)", "Communications"),
    "Purpose": ("3.1 and 4.1(a) (intended purpose)", "Models: what it is for"),
    "Data and reconciliations": (
        "3.1.5 (data); 3.3 (data from others); 3.6.1(a) (reconciling inputs)",
        "Data",
    ),
    "Method": (
        "3.1.4 (structure); 3.1.6 (assumptions); 3.4, 3.5, 4.1(e) and 4.1(f) (reliance on others' models and experts)",
        "Models: how it works; assumptions",
    ),
    "Rating tables": ("3.2(a) (how it operates); 3.6.1(b) (checking formulas and tables)", "Models: what it does"),
    "Judgements": (
        "3.1.4 (judgements in the structure); 3.1.6(c), 3.1.6(e), 4.1(b) and 4.1(c) (assumptions taken together); "
        "4.2(a) (what the law prescribes)",
        "Judgement; assumptions",
    ),
    "Validation": (
        "3.1.4(d) (overfitting); 3.6.2(a), (b), (c) and (e) (actual results, hold-out data, statistical tests and "
        "other models); 3.6.1(c) and 3.6.2(d) (sensitivity, which is left to the author)",
        "Models: fitness for purpose and testing",
    ),
    "Controls and time": ("3.6.2(a) and (c) (actual results by period, and statistical tests)", "Models: testing"),
    "Against today's premiums": ("3.6.2(e) (comparison with another model)", "Models: testing"),
    "Fairness": ("No section of its own; 3.6 (model risk)", "Data and models: bias"),
    "Limits": (
        "3.2(b), 3.2(c) and 4.1(d) (weaknesses and limitations); 3.6.5 (misuse)",
        "Risk identification; models: limitations; communications",
    ),
    "Changes since the last run": (
        "3.1.6(d) (inputs that are reused); 3.6.1(d) (reconciling with earlier runs)",
        "Models: changes; communications",
    ),
    "Governance and reproduction": (
        "3.6.4 (governance and controls); 3.7 (documentation)",
        "Models: governance and controls; documentation",
    ),
    "Author and reviewer": ("3.6.3 (review by another professional)", "Documentation"),
}


def standards(numbered: Mapping[str, str]) -> list[Part]:
    """`numbered` has each section's title with its number, by its title."""
    rows = [(numbered[title], *topics) for title, topics in _TOPICS.items() if title in numbered]
    return [
        Text(
            "This table is a guide to where things are. It does not say that the work complies with either standard, "
            "or that either applies. Only the responsible actuary can judge that, from the standards themselves and "
            "from the versions in force."
        ),
        Table(pl.DataFrame(rows, ["section", "sections of ASOP 56", "topics of TAS 100"], orient="row")),
        Text(
            "ASOP 56 is the Actuarial Standards Board's Actuarial Standard of Practice No. 56, Modeling (December "
            "2019). It refers to ASOP 23 on data and ASOP 41 on communications, which are not mapped here. TAS 100 is "
            "the Financial Reporting Council's General Actuarial Standards, version 2.0 (2023), in which Principle 5 "
            "is on models and Principle 6 on documentation. TAS 200, on insurance, is not mapped.",
            "note",
        ),
    ]
