"""A fitted model as text."""

from collections.abc import Iterable, Sequence
from math import isfinite
from textwrap import fill

import polars as pl

from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import counted, figure
from fitwell.design.terms import Design
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.statistics import Fit

_WIDTH = 100  # characters, which fit a notebook's cell
_MARKS = {"***": 0.001, "**": 0.01, "*": 0.05, ".": 0.1}  # R's significance stars


class Summary(str):
    """Text that shows as itself at a prompt, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def summary(
    title: str,
    task: Task,
    design: Design,
    fit: Fit,
    table: pl.DataFrame,
    lines: Sequence[str],
    findings: Iterable[Finding],
    tables: Sequence[str] = (),
) -> Summary:
    """`table` holds the coefficients, and `tables` and `lines` follow. What makes them invalid comes first."""
    right = " + ".join((["0"] if not design.intercept else []) + list(design.groups)) or "1"
    head = [title, f"Formula: {task.target} ~ {right}", *class_lines(task)]
    roles = [f"{role} `{name}`" for role, name in task.roles.items()]
    head.append("; ".join([f"Rows: {fit.rows:,}", *roles]))
    return assembled(head, [coefficient_lines(table, fit.test_df), *tables, _wrapped(lines)], findings)


def model_summary(head: Sequence[str], table: pl.DataFrame | None, df: float, findings: Iterable[Finding]) -> Summary:
    """Of a model that may have no coefficients, or no tests of them."""
    if table is None:
        return assembled(head, [], findings)
    table = table.rename({"part": "class"}, strict=False)  # which follows a term's name in the same way
    if table["p_value"].count():
        return assembled(head, [coefficient_lines(table, df)], findings)
    term = pl.format("{} | {}", "term", "class") if "class" in table.columns else pl.col("term")
    figures = ["estimate", "std_error"] if table["std_error"].count() else ["estimate"]
    return assembled(head, [text_table("Coefficients", table.select(term, *figures))], findings)


def class_lines(task: Task) -> list[str]:
    if task.family.is_ordered:
        return [f"Classes: {' < '.join(task.classes)}. A positive effect means higher ones."]
    if task.linear_predictors > 1:
        return [f"Classes: each against `{task.classes[0]}`"]
    return [f"Event: `{task.classes[1]}`, against `{task.classes[0]}`"] if task.classes else []


def assembled(head: Iterable[str], body: Iterable[str], findings: Iterable[Finding]) -> Summary:
    notes = sorted(findings, key=lambda finding: finding.severity == "info")
    dangers = [f"WARNING: {note}" for note in notes if note.severity == "danger"]
    others = [f"Note: {note}" for note in notes if note.severity != "danger"]
    return Summary("\n\n".join(filter(None, [_wrapped(head), _wrapped(dangers), *body, _wrapped(others)])))


def fit_lines(fit: Fit) -> list[str]:
    """How well a likelihood fits."""
    values = fit.statistics()
    df = f"{counted(fit.df_residual, 'degree')} of freedom"
    if fit.family.is_least_squares and "sigma" in values:
        lines = [
            f"Residual standard error: {figure(values['sigma'], 4)} on {df}",
            f"R-squared: {values['r2']:.4f}, adjusted: {values['adj_r2']:.4f}"
            + (" (about zero, as there is no intercept)" if not fit.null_rank else ""),
        ]
    else:
        lines = [
            f"Deviance: {figure(fit.deviance, 5)} on {df}",
            f"Null deviance: {figure(fit.null_deviance, 5)} on {fit.rows - fit.null_rank:,}; "
            f"share explained: {values['r2']:.4f}",
            f"Dispersion: {figure(fit.dispersion, 4) if fit.family.estimates_dispersion else 'fixed at 1'}"
            + "".join(f"; {name}: {figure(values[name], 4)}" for name in fit.family.parameters),
        ]
    if isfinite(fit.overall.p_value):
        lines.append(f"All terms together: {described(fit.overall)}")
    if "aic" in values:
        lines.append(
            f"Log-likelihood: {values['log_likelihood']:,.2f}, AIC: {values['aic']:,.2f}, BIC: {values['bic']:,.2f}"
        )
    if not fit.family.is_least_squares:
        lines.append(f"{'Converged in' if fit.converged else 'NOT CONVERGED after'} {counted(fit.steps, 'step')}")
    return lines


def described(test: Test) -> str:
    name, df = ("F", f"{test.df:,} and {test.df_residual:,}") if isfinite(test.df_residual) else ("chi-square", test.df)
    equals = "= " if test.p_value >= 1e-16 else ""  # a smaller one is written as a bound
    return f"{name} = {figure(test.statistic, 4)} on {df} df, p {equals}{_p(test.p_value)}"


def text_table(title: str, table: pl.DataFrame) -> str:
    """The title stands over the first column."""

    def cell(name: str, value: float | None) -> str:
        return "-" if value is None else _p(value) if name == "p_value" else f"{value:.4g}"

    names = table.columns[1:]
    rows = [[label, *map(cell, names, values)] for label, *values in table.iter_rows()]
    return "\n".join(_aligned([[title, *names], *rows]))


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def _wrapped(lines: Iterable[str]) -> str:
    return "\n".join(fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)


def _p(p_value: float) -> str:
    return "< 1e-16" if p_value < 1e-16 else f"{p_value:.1e}" if p_value < 1e-4 else f"{p_value:.4f}"


def coefficient_lines(table: pl.DataFrame, df: float) -> str:
    letter = "t" if isfinite(df) else "z"
    rows = [["", "Estimate", "Std. error", f"{letter} value", f"Pr(>|{letter}|)"]]
    marks = [""]
    for row in table.iter_rows(named=True):
        cells = ["aliased" if row["estimate"] is None else f"{row['estimate']:.5g}", "-", "-", "-"]
        p_value = 1.0 if row["p_value"] is None else row["p_value"]
        if row["p_value"] is not None:
            cells[1:] = f"{row['std_error']:.4g}", f"{row['statistic']:.3f}", _p(p_value)
        rows.append([f"{row['term']} | {row['class']}" if "class" in row else row["term"], *cells])
        marks.append(next((mark for mark, below in _MARKS.items() if p_value < below), ""))
    lines = [f"{line} {mark}".rstrip() for line, mark in zip(_aligned(rows), marks, strict=True)]
    legend = ", ".join(f"{mark} p < {below}" for mark, below in _MARKS.items())
    return "\n".join(lines + (["---", legend] if any(marks) else []))
