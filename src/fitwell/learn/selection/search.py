"""The stepwise search: a path through models, one term at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf, log

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.core.words import counted
from fitwell.engine.newton import MAX_COLUMNS
from fitwell.engine.quadratic import additions, removals
from fitwell.engine.submodels import FullDerivatives, Submodel
from fitwell.learn.selection.candidates import Candidates
from fitwell.learn.selection.criteria import SelectionCriterion, cp_variance, no_cp
from fitwell.learn.training import Training
from fitwell.table.source import WEIGHT, Y

_TIE = 1e-5  # scores closer than this are equal, and the term that was written first wins
_MAX_IDLE_STEPS = 5  # additions in a row that a path for cross-validation makes though none helps
_MAX_REFITTED = 100  # terms, for more than two classes, where each step fits every one: a search then takes a minute
_MIN_SLACK = 1.2  # the factor by which a score or Wald statistic may be wrong, however short the step

_Score = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True)
class StepwiseRules:
    direction: str
    criterion: str
    p_enter: float
    p_remove: float
    max_size: int | None
    screen: bool


@dataclass(frozen=True)
class SelectionStep:
    """A model on the path, and the `term` that was added or dropped to reach it. `coefficients` cover the design."""

    term: int | None
    terms: frozenset[int]
    size: int
    deviance: float
    value: float
    p_value: float | None
    coefficients: Floats
    family: Family


@dataclass(frozen=True)
class _Moves:
    """Terms to add or drop, with the rank that each would give, the least deviance that it might, and the factor by
    which its estimate may be wrong.
    """

    terms: Ints
    rank: Ints
    bound: Floats
    slack: Floats

    def only(self, wanted: Ints) -> "_Moves":
        return _Moves(self.terms[wanted], self.rank[wanted], self.bound[wanted], self.slack[wanted])


class StepwisePath:
    """Iterating gives the first model and then each step. `capped` then tells whether the size limit held it back."""

    def __init__(self, training: Training, candidates: Candidates, rules: StepwiseRules):
        self.training = training
        self.candidates = candidates
        self.rules = rules
        design = candidates.design
        if design.layout.width > MAX_COLUMNS:
            raise FitwellError(
                f"The candidates make {design.layout.width:,} columns, and stepwise selection takes at most "
                f"{MAX_COLUMNS:,}. Merge levels, leave terms out, or use fw.ElasticNet."
            )
        if training.task.linear_predictors > 1 and len(candidates.columns) > _MAX_REFITTED:
            raise FitwellError(
                f"There are {len(candidates.columns):,} terms, and for more than two classes stepwise selection takes "
                f"at most {_MAX_REFITTED}. Leave terms out, or use fw.Readable."
            )
        design.require_coefficients()
        self._room = training.count - training.task.family.estimates_dispersion
        if rules.direction == "backward" and design.layout.width > self._room:
            raise FitwellError(
                f"Backward selection starts from all {design.layout.width:,} coefficients, and there are only "
                f"{counted(training.count, 'row')}. Use direction='both', or fw.ElasticNet."
            )
        self.models = candidates.submodels(training)
        self.most = _roomy_size(training) if rules.max_size is None else rules.max_size
        self.capped = False
        self._seen: set[frozenset[int]] = set()
        self._every = frozenset(range(len(candidates.columns)))
        self._null = self.models.slopes(self.models.null)
        self._terms = self._every if rules.direction == "backward" else candidates.fixed
        self._dispersion = self._full_dispersion()
        self._slopes = self._null
        self._judge: SelectionCriterion | None = None

    def __iter__(self) -> Iterator[SelectionStep]:
        fit = self._refit(self._null, self._terms) if self._terms else self.models.null
        yield self._arrive(None, fit)
        idle = 0
        while True:
            move = self._next()
            idle = 0 if move else idle + 1
            if not (move := move or self._forced(idle)):
                return
            self._terms ^= {move[0]}
            yield self._arrive(*move)

    @property
    def judge(self) -> SelectionCriterion:
        assert self._judge is not None
        return self._judge

    def _arrive(self, term: int | None, fit: Submodel) -> SelectionStep:
        p_value = None
        last = self._slopes.fit
        if term is not None and self.rules.criterion == "p_value":
            p_value = float(np.exp(self._log_p(np.array([fit.deviance]), np.array([fit.rank]))[0]))
        if fit.family.estimates_parameter and fit is not self.models.null and fit.rank:
            fit = self.models.afresh(fit.columns)
        self._slopes = self.models.slopes(fit, self._slopes)
        self._seen.add(self._terms)
        dispersion = self._dispersion or self._pearson_dispersion(fit)
        if self._judge is None or fit.family != last.family:
            null = self.models.null.deviance
            self._judge = SelectionCriterion.of(self.rules.criterion, self.training, fit.family, null, dispersion)
        self._judge = replace(self._judge, dispersion=dispersion)
        value = self.judge.shown(fit.deviance, fit.rank)
        coefficients = self.models.coefficients(fit)
        size = fit.rank - self.models.null.rank
        return SelectionStep(term, self._terms, size, max(fit.deviance, 0), value, p_value, coefficients, fit.family)

    def _next(self) -> tuple[int, Submodel] | None:
        rules = self.rules
        fit = self._slopes.fit
        drops = self._drops() if rules.direction != "forward" else None
        if drops is not None and len(idle := drops.terms[drops.rank == fit.rank]):
            return int(idle[-1]), self._refit(self._slopes, self._terms - {int(idle[-1])})
        adds = self._adds() if rules.direction != "backward" else None
        if rules.criterion == "p_value":
            score: _Score = self._log_p
            bar = log(rules.p_enter)
            move = self._best([drops], lambda deviance, rank: -score(deviance, rank), -log(rules.p_remove))
        else:
            score = self.judge.score
            bar = float(score(np.array([fit.deviance]), np.array([fit.rank]))[0])
            move = None
        if adds is None:
            return move if rules.criterion == "p_value" else self._best([drops], score, bar)
        fits = adds.rank - self.models.null.rank <= self.most
        rivals = [adds.only(np.flatnonzero(fits)), None if rules.criterion == "p_value" else drops]
        move = move or self._best(rivals, score, bar)
        self.capped = move is None and self._best([adds.only(np.flatnonzero(~fits))], score, bar) is not None
        return move

    def _forced(self, idle: int) -> tuple[int, Submodel] | None:
        """The least harmful move, for a model that is too large, or a path that cross-validation will cut short."""
        rules = self.rules
        size = self._slopes.fit.rank - self.models.null.rank
        if rules.direction == "backward":
            if rules.criterion == "cv" or (rules.max_size is not None and size > rules.max_size):
                return self._best([self._drops()], self.judge.score, inf)
        elif rules.criterion == "cv" and idle <= _MAX_IDLE_STEPS:
            self.rules = replace(rules, direction="forward")  # or the path would wander about its best model
            adds = self._adds()
            fits = np.flatnonzero(adds.rank - self.models.null.rank <= self.most)
            return self._best([adds.only(fits)], self.judge.score, inf)
        return None

    def _best(self, offers: list[_Moves | None], score: _Score, bar: float) -> tuple[int, Submodel] | None:
        """The move with the lowest score below the bar. Moves are fitted in the order of the best that they might
        score, until none is left that might win.
        """
        bounds = [
            (bound, int(term), rank, slack)
            for moves in filter(None, offers)
            for bound, term, rank, slack in zip(
                score(moves.bound, moves.rank), moves.terms, moves.rank, moves.slack, strict=True
            )
            if bound < bar
        ]
        tried: list[tuple[float, int, Submodel]] = []
        limit = bar - _TIE
        for bound, term, rank, slack in sorted(bounds):
            if bound > limit:
                break
            terms = self._terms ^ {term}
            if terms in self._seen:
                continue

            def cannot_win(deviance: float, gain: float, rank: int = rank, slack: float = slack) -> bool:
                least = np.array([deviance - 2 * slack * gain])
                return bool(slack < inf and score(least, np.array([rank]))[0] > limit)  # noqa: B023

            fit = self.models.refit(self._slopes, self.candidates.columns_of(terms), cannot_win)
            if fit.deviance < inf and (value := score(np.array([fit.deviance]), np.array([fit.rank]))[0]) <= limit:
                tried.append((value, term, fit))
                limit = min(limit, value + _TIE)
        return min(((term, fit) for value, term, fit in tried if value <= limit), default=None, key=lambda m: m[0])

    def _adds(self) -> _Moves:
        slopes = self._slopes
        margins = self.candidates.margins
        terms = [t for t in sorted(self._every - self._terms) if margins[t] <= self._terms]
        groups = [self.candidates.columns[t] for t in terms]
        changes = additions(slopes.gram, slopes.gradient, slopes.fit.kept, groups, self.models.extent)
        slack = self._slack(changes.reach)
        rank = slopes.fit.rank + changes.rank
        bound = np.maximum(slopes.fit.deviance + np.minimum(changes.deviance, -1e-300) * slack, 0)
        moves = _Moves(np.array(terms, int), rank, bound, slack)
        return moves.only(np.flatnonzero((changes.rank > 0) & (rank <= self._room)))

    def _drops(self) -> _Moves:
        fit = self._slopes.fit
        columns = self.candidates.columns
        held = self.candidates.fixed.union(*(self.candidates.margins[t] for t in self._terms))
        terms = sorted(self._terms - held)
        users = Counter(column for t in self._terms for column in columns[t].tolist())
        shared = np.zeros(len(fit.beta), bool)
        shared[[column for column, count in users.items() if count > 1]] = True
        groups = [columns[t][~shared[columns[t]]] for t in terms]
        aliased = np.setdiff1d(fit.columns, fit.kept)
        changes = removals(self._slopes.gram, fit.beta, fit.kept, aliased, groups, self.models.extent)
        slack = self._slack(changes.reach)
        return _Moves(np.array(terms, int), fit.rank + changes.rank, fit.deviance + changes.deviance / slack, slack)

    def _slack(self, reach: Floats) -> Floats:
        """Under a log or logit link, a row's information changes by at most exp(|Δη|), and the statistic with it."""
        family = self.training.task.family
        if self.rules.screen and family.is_least_squares:
            return np.full(len(reach), 1 + 1e-6)
        is_log_linear = family.log_linear_power is not None or (family.link == "log" and family.support.is_count)
        if self.rules.screen and (is_log_linear or family.link in ("logit", "probit", "cloglog")):
            return _MIN_SLACK * np.exp(np.minimum(reach * (2 if family.link == "probit" else 1), 30))
        return np.full(len(reach), inf)

    def _log_p(self, deviance: Floats, rank: Ints) -> Floats:
        return self.judge.log_p(deviance, rank, self._slopes.fit.deviance, self._slopes.fit.rank)

    def _refit(self, near: FullDerivatives, terms: frozenset[int]) -> Submodel:
        return self.models.refit(near, self.candidates.columns_of(terms))

    def _full_dispersion(self) -> float | None:
        """A quasi-AIC divides by the dispersion of the full model or, if that is too large, of the current one."""
        if self.rules.criterion == "cp":
            full = self._refit(self._null, self._every)
            if (variance := cp_variance(full, self.models.null, self.training.count)) is None:
                raise no_cp(self.training.count)
            return variance
        if self.training.task.family.has_likelihood:
            return 1.0
        if 2 * self.candidates.design.layout.width > self.training.count:
            return None
        return self._pearson_dispersion(self._refit(self._null, self._every))

    def _pearson_dispersion(self, fit: Submodel) -> float:
        return self.models.pearson(fit) / max(self.training.count - fit.rank, 1) or 1.0


def _roomy_size(training: Training) -> int:
    """A third of the rows, where a yes/no target counts as twice its rarer class. Small tables get up to half."""
    rows = units = training.count
    if training.task.family.is_binary:
        events = training.rows.reduce(lambda frame: float(frame[Y].to_numpy() @ frame[WEIGHT].to_numpy()))
        units = min(rows, int(2 * min(events, training.weight - events) * max(1, rows / training.weight)))
    return max(units // 3, min(10, rows // 2))
