"""The section of a report on controls, and on whether each factor holds from period to period."""

import polars as pl

from fitwell.assess.consistency import ALPHA, MIN_SPREAD, ByPeriod
from fitwell.core.words import figure
from fitwell.report.labels import Terms
from fitwell.report.page import Chart, Part, Table, Text
from fitwell.report.plot import pricing
from fitwell.report.plot.periods import factor_by_period
from fitwell.workflow.periods import OverTime

MAX_CHARTS = 6  # of each part; the other factors have their numbers


def controls_and_time(results: list[OverTime]) -> list[Part]:
    parts: list[Part] = []
    if any(result.controls for result in results):
        text = (
            "A control is fitted, so that it distorts no table, and is then left out. Its own effect is the gap "
            "between the actual outcomes of the training rows and those that the tables expect."
        )
        parts.append(Text(text))
    if any(result.factors for result in results):
        text = (
            "Each factor's effects are estimated again in each period, against its base line in that period, with the "
            "other tables held. A column with no table is cut into bands. A factor is not consistent if the p-value, "
            f"adjusted for all the factors, is under {ALPHA:g}, and the `spread` between periods, beyond noise, is "
            f"{MIN_SPREAD:.0%} or more. Bars are 95% intervals."
        )
        parts.append(Text(text))
    for result in results:
        own = [*_controls(result), *_factors(result)]
        parts += [Text(result.part.capitalize(), "heading"), *own] if result.part and own else own
    return parts


def _controls(result: OverTime) -> list[Part]:
    if result.controls is None:
        return []
    parts: list[Part] = []
    for control in (control for control in result.controls.factors if control.labels):
        gaps = control.actual - control.expected
        ends = [
            f"{figure(control.actual[place])} against {figure(control.expected[place])} at `{control.labels[place]}`"
            for place in dict.fromkeys([int(gaps.argmin()), int(gaps.argmax())])
        ]
        caption = f"By the control `{control.factor}`, actual and expected run from {' to '.join(ends)}."
        chart = pricing.actual_expected(result.controls, control.factor, Terms.of(result.task))
        parts.append(Chart(chart, caption, control.table().drop("factor", "std_error")))
    return parts


def _factors(result: OverTime) -> list[Part]:
    if result.time is None or not result.factors:
        return []
    tests = [
        {
            "factor": one.factor.name,
            "has a table": one.factor.has_table,
            "p value": one.p_value,
            "spread": f"{one.spread:.1%}",
            "result": _verdict(one),
        }
        for one in result.factors
    ]
    known = [one for one in result.factors if one.is_testable]
    charted = [one for one in known if one.factor.has_table or one.differs][:MAX_CHARTS]
    parts: list[Part] = [Table(pl.DataFrame(tests))]
    for one in charted:
        caption = f"`{one.factor.name}` by `{result.time}`: {_verdict(one)}."
        parts.append(Chart(factor_by_period(one, result.time), caption, one.frame()))
    if others := [
        one.frame().select(pl.lit(one.factor.name).alias("factor"), pl.all()) for one in known if one not in charted
    ]:
        parts.append(Table(pl.concat(others), fold="The other factors by period"))
    return parts


def _verdict(result: ByPeriod) -> str:
    if not result.is_testable:
        return "too few rows to tell"
    if result.follows:
        return f"moves only with {result.follows}"
    return "not consistent" if result.differs else "no clear change"
