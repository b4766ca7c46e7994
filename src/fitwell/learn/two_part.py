"""Hurdle and zero-inflated models of counts."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from math import exp, inf, isfinite, log
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.families import Binomial, Family, Gaussian, NegativeBinomial
from fitwell.core.families.distribution import WHOLE_TOLERANCE
from fitwell.core.families.negative_binomial import MAX_THETA
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import counted, figure, listed
from fitwell.design.build import learn_design
from fitwell.design.formula import Formula
from fitwell.design.nodes import Column, Node, call
from fitwell.design.terms import Design
from fitwell.design.two_part import parse_two_parts, parts_of
from fitwell.engine.minimise import Minimum
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.engine.two_part import RowLikelihood, TwoPartProblem, hurdle_terms, inflated_terms
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.summary import Summary, assembled, coefficient_lines
from fitwell.fitted.two_part import NO_OFFSET, HurdleMean, InflatedMean, TwoPart
from fitwell.learn.estimator import Estimator
from fitwell.learn.likelihood import aliasing, named_columns, ridge_penalty
from fitwell.learn.training import Training
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.source import OFFSET, WEIGHT, Y, collect

PARTS = ("count", "zero")  # in the order of their coefficients
MIN_SQUARES = Gaussian(link="identity")  # whose fit tells which columns are aliased


@dataclass(eq=False, repr=False)
class TwoPartEstimator(Estimator):
    """What `Hurdle` and `ZeroInflated` share."""

    _: KW_ONLY
    family: str = "poisson"
    ridge: float = 0.0

    _title: ClassVar[str]
    _is_truncated: ClassVar[bool]  # whether the count part learns only from the counts above 0

    @abstractmethod
    def _likelihood(self, task: Task) -> RowLikelihood: ...

    @abstractmethod
    def _predictor(self, count: Linear, zero: Linear, family: Family, task: Task) -> TwoPart: ...

    @abstractmethod
    def _zero_part(self, task: Task) -> str:
        """What the zero part's linear predictor is, in words."""

    def _parsed(self, text: str, columns: Sequence[str], reserved: Collection[str]) -> Formula:
        return parse_two_parts(text, columns, reserved, shares_offset=self._is_truncated)

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        task = training.task
        self._require_suitable(training)
        log_rate = _log_rate(training)
        designs = [learn_design(part, training.column_stats, self.preparation) for part in parts_of(training.formula)]
        joint = Design(tuple(dict.fromkeys(term for design in designs for term in design.terms)))
        problem = Problem.of(training.blocks(joint))
        penalty = self.ridge * ridge_penalty(problem)
        count = _Part.of(training, designs[0], joint, self.ridge > 0, self._is_truncated)
        zero = _Part.of(training, designs[1], joint, self.ridge > 0, False)
        whole = TwoPartProblem(problem, self._likelihood(task), count.free, zero.free, penalty)
        whole, best = whole.solved(log_rate, task.family.estimates_parameter)

        *coefficients, log_theta = whole.split(best.beta)
        *roots, _ = whole.split(best.inverse.root())
        *marks, _ = whole.split(best.diverging.astype(float))
        has_errors = not self.ridge and (best.converged or best.diverging.any())
        linears = []
        findings = []
        for name, part, beta, root, diverging in zip(PARTS, (count, zero), coefficients, roots, marks, strict=True):
            is_infinite = diverging[part.columns] > 0
            linears.append(part.linear(problem.raw(beta), problem.raw(root) if has_errors else None, is_infinite))
            findings += part.findings(name, is_infinite)
        family = task.family
        if family.estimates_parameter:
            family = NegativeBinomial(link="log", theta=exp(log_theta[0]) if whole.has_theta else MAX_THETA)
        self.statistics_ = _statistics(training.count, whole, best, family)
        task = replace(task, family=family, weight_kind="frequency")
        model = replace(training.model(self._predictor(linears[0], linears[1], family, task)), task=task)
        return model, [*findings, *family.findings(), *_convergence(best)]

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """The estimates of each `part`, "count" and then "zero", with Wald tests and intervals."""
        return self.model.coefficients(level)

    def statistics(self) -> dict[str, float]:
        """`n`, `df_residual`, `log_likelihood`, `aic`, `bic`, any `theta`, `iterations` and `converged`."""
        self._require_fitted()
        return dict(self.statistics_)

    def probabilities(self, data: Any, up_to: int = 0) -> Floats:
        """Each row's chance of each count.

        Parameters
        ----------
        data : table
            Any rows with the model's columns.
        up_to : int
            The greatest count.

        Returns
        -------
        ndarray
            A column for each count from 0, with NaN for a row that cannot be scored.

        Examples
        --------
        >>> Hurdle("visits ~ age").fit(data).probabilities(data, up_to=3)
        """
        require_whole("up_to", up_to, 0)
        mean = self.predict(data)
        varies = mean > 0
        frame = collect(self.model.rows(self._new_rows(data))).filter(varies)
        distribution = self._fitted.distribution(frame, mean[varies], np.ones(len(frame)))
        chances = np.where(mean[:, None] == 0, np.arange(up_to + 1) == 0, np.nan)
        for count in range(up_to + 1):
            chances[varies, count] = distribution.tails(np.full(len(frame), count)).at
        return chances

    def summary(self) -> Summary:
        task = self.model.task
        values = self.statistics_
        roles = [f"{role} `{name}`" for role, name in task.roles.items()]
        head = [
            f"{self._title} of `{task.target}`: {task.family.name} counts",
            "; ".join([f"Rows: {values['n']:,}", *roles]),
        ]
        titles = ["Count part: the log of the counts' mean", f"Zero part: {self._zero_part(task)}"]
        tables = self.coefficients().partition_by("part", include_key=False)
        body = [f"{title}\n{coefficient_lines(table, inf)}" for title, table in zip(titles, tables, strict=True)]
        lines = [f"{name.capitalize()}: {figure(value, 4)}" for name, value in task.family.parameters.items()]
        lines.append(
            f"Log-likelihood: {values['log_likelihood']:,.2f}, AIC: {values['aic']:,.2f}, BIC: {values['bic']:,.2f}"
        )
        return assembled(head, [*body, "\n".join(lines)], self.findings_)

    @property
    def _fitted(self) -> TwoPart:
        assert isinstance(self.model.predictor, TwoPart)
        return self.model.predictor

    def _require_suitable(self, training: Training) -> None:
        family = training.task.family
        name = type(self).__name__
        if not (family.support.is_count and family.has_likelihood and family.link == "log"):
            raise FitwellError(
                f"{name} takes the poisson or the negative_binomial family with the log link, not {family.name} with "
                f"{family.link}."
            )
        if not training.formula.intercept:
            raise FitwellError(f"Both parts of {name} need the intercept. Remove `- 1` or `0 +`.")
        if not (isinstance(self.ridge, Real) and isfinite(self.ridge) and self.ridge >= 0):
            raise FitwellError(f"`ridge` is a number from 0 up, not {self.ridge!r}.")


@dataclass(eq=False, repr=False)
class Hurdle(TwoPartEstimator):
    """A binomial model of whether there is any count, and a truncated model of the counts above 0, as in R's pscl.

    `predict` gives the mean count. The other options are those of every estimator, and weights count rows.

    Parameters
    ----------
    formula : str
        `y ~ x | z` has the terms of the counts before the bar, and those of the zeros after it. Without a bar, both
        parts have the same terms. In the zero part, a positive effect means fewer zeros.
    family : {"poisson", "negative_binomial"}
        Of the counts.
    exposure, offset : str or array, optional
        They enter both parts, and the zero part then has the cloglog link in place of the logit.
    ridge : float
        The precision of a normal prior on the effects, as in `GLM`. Such a fit has no standard errors.
    weights, group, time, preparation
        As for `GLM`.

    Examples
    --------
    >>> Hurdle("visits ~ age + health | insured", family="negative_binomial").fit(data).summary()
    """

    _title: ClassVar[str] = "Hurdle model"
    _is_truncated: ClassVar[bool] = True

    def _likelihood(self, task: Task) -> RowLikelihood:
        return partial(hurdle_terms, Binomial(link=HurdleMean.link_for(_offset(task))))

    def _predictor(self, count: Linear, zero: Linear, family: Family, task: Task) -> TwoPart:
        return HurdleMean(count, zero, family, _offset(task))

    def _zero_part(self, task: Task) -> str:
        return f"the {HurdleMean.link_for(_offset(task))} of the chance of a count above 0"


@dataclass(eq=False, repr=False)
class ZeroInflated(TwoPartEstimator):
    """A mixture of rows that are certain to be 0, under a logistic model, and rows of counts, as in R's pscl.

    `predict` gives the mean count. The other options are those of every estimator, and weights count rows.

    Parameters
    ----------
    formula : str
        `y ~ x | z` has the terms of the counts before the bar, and those of the zeros after it. Without a bar, both
        parts have the same terms. In the zero part, a positive effect means more zeros.
    family : {"poisson", "negative_binomial"}
        Of the counts.
    exposure, offset : str or array, optional
        They enter the count part alone, so the mean is proportional to the exposure.
    ridge : float
        The precision of a normal prior on the effects, as in `GLM`. Such a fit has no standard errors.
    weights, group, time, preparation
        As for `GLM`.

    Examples
    --------
    >>> ZeroInflated("claims ~ age + region | 1", exposure="years").fit(data).coefficients()
    """

    _title: ClassVar[str] = "Zero-inflated model"
    _is_truncated: ClassVar[bool] = False

    def _likelihood(self, task: Task) -> RowLikelihood:
        return inflated_terms

    def _predictor(self, count: Linear, zero: Linear, family: Family, task: Task) -> TwoPart:
        return InflatedMean(count, zero, family)

    def _zero_part(self, task: Task) -> str:
        return "the logit of the chance of a certain 0"


@dataclass(frozen=True)
class _Part:
    """One part's design, and its `columns` in the design of both.

    Beside those that are `aliased` in all the rows, some are `uninformed`: only rows that it does not learn from tell
    them from the others.
    """

    design: Design
    columns: Ints
    aliased: Mask
    null_space: Floats
    uninformed: Mask

    @classmethod
    def of(cls, training: Training, design: Design, joint: Design, is_penalised: bool, is_truncated: bool) -> "_Part":
        spans = dict(iter(joint))
        columns = np.array([0, *(column for term in design.terms for column in spans[term])])
        none = np.zeros(len(columns), bool)
        if is_penalised:
            return cls(design, columns, none, np.zeros((0, 0)), none)
        blocks = training.blocks(design)
        of_all = solve(Problem.of(blocks, keep=False), MIN_SQUARES)
        own = solve(Problem.of(blocks.map(_above_zero), keep=False), MIN_SQUARES) if is_truncated else of_all
        return cls(design, columns, of_all.aliased, of_all.null_space, own.aliased & ~of_all.aliased)

    @property
    def free(self) -> Ints:
        return self.columns[~(self.aliased | self.uninformed)]

    def linear(self, coefficients: Floats, root: Floats | None, is_infinite: Mask) -> Linear:
        """From the coefficients of every column of both parts, and the root of their covariance."""
        if root is not None:
            root = np.where((is_infinite | self.uninformed)[:, None], np.nan, root[self.columns])
        aliased = tuple(np.flatnonzero(self.aliased).tolist())
        return Linear(self.design, coefficients[self.columns], root, aliased, self.null_space)

    def findings(self, name: str, is_infinite: Mask) -> list[Finding]:
        findings = [
            replace(one, message=f"In the {name} part, {one.message}") for one in aliasing(self.design, self.aliased)
        ]
        if self.uninformed.any():
            names, columns = named_columns(self.design, self.uninformed)
            message = f"The counts above 0 say nothing of {listed(names)}, so the count part takes that as 0."
            findings.append(Finding("aliased", "warning", message, "Merge levels, or drop the term.", columns))
        if is_infinite.any():
            names, columns = named_columns(self.design, is_infinite)
            message = f"In the {name} part, there is no finite estimate of {listed(names)}, and no valid test."
            remedy = "Give that part fewer terms, or shrink the effects (ridge=1). If it has none, a GLM may do."
            findings.append(Finding("separation", "danger", message, remedy, columns))
        return findings


def _above_zero(block: Block) -> Block:
    return replace(block, weight=block.weight * (block.y > 0))


def _offset(task: Task) -> Node:
    if task.exposure is None:
        return NO_OFFSET if task.offset is None else Column(task.offset)
    logged = call("log", Column(task.exposure))
    return logged if task.offset is None else call("+", logged, Column(task.offset))


def _log_rate(training: Training) -> float:
    """Of the counts above 0, which is where the search starts. A target that has no two parts is refused."""
    target = training.task.target

    def fractions(frame: pl.DataFrame) -> OffendingRows:
        return OffendingRows.of(frame, ((frame[Y] - frame[Y].round()).abs() >= WHOLE_TOLERANCE).to_numpy())

    def sums(frame: pl.DataFrame) -> Floats:
        y, weight, offset = frame.filter(pl.col(Y) > 0)[[Y, WEIGHT, OFFSET]].to_numpy().T
        return np.array([len(y), weight @ y, weight @ np.exp(offset)])

    if found := training.rows.reduce(fractions):
        raise FitwellError(f"`{target}` is not a whole number in {found}. Give counts, and any units as `exposure`.")
    rows, total, exposure = training.rows.reduce(sums)
    if not 0 < rows < training.count:
        raise FitwellError(f"`{target}` is 0 in {'no' if rows else 'every'} row, so it has no two parts. Use fw.GLM.")
    return log(total / exposure)


def _statistics(rows: int, problem: TwoPartProblem, best: Minimum, family: Family) -> dict[str, float]:
    size = len(problem.count) + len(problem.zero) + family.extra_parameters
    log_likelihood = problem.log_likelihood(best)
    return {
        "n": rows,
        "df_residual": rows - size,
        "log_likelihood": log_likelihood,
        "aic": 2 * size - 2 * log_likelihood,
        "bic": log(rows) * size - 2 * log_likelihood,
        **family.parameters,
        "iterations": best.steps,
        "converged": best.converged,
    }


def _convergence(best: Minimum) -> list[Finding]:
    if best.converged or best.diverging.any():
        return []
    message = f"The fit did not converge: after {counted(best.steps, 'step')}, its estimates are not valid."
    return [Finding("not-converged", "danger", message, "Use fewer terms, or shrink the effects (ridge=1).")]
