"""The models that a study tries, for each level of effort."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import listed
from fitwell.design.preparation import Preparation
from fitwell.design.treatment import incomplete_columns
from fitwell.fitted.model import Model
from fitwell.learn.balance import Balanced
from fitwell.learn.elastic_net import ElasticNet
from fitwell.learn.estimator import Estimator
from fitwell.learn.glm import GLM
from fitwell.learn.penalised.credibility import WithCredibility, takes_credibility
from fitwell.learn.readable.estimator import Readable
from fitwell.learn.selection.stepwise import Stepwise
from fitwell.learn.training import Training
from fitwell.learn.trees.estimator import MAX_LEVELS
from fitwell.learn.trees.forest import Forest
from fitwell.learn.trees.tree import Tree
from fitwell.table.schema import find_column, find_columns
from fitwell.workflow.boosters import MAX_UNTRIED_ROWS, Boosters
from fitwell.workflow.claims.estimator import FrequencySeverity
from fitwell.workflow.controls import Controlled
from fitwell.workflow.counts import TwoParts, has_excess_zeros
from fitwell.workflow.networks import Networks, feature_count
from fitwell.workflow.options import Options

FOLDS = {"quick": 3, "normal": 5, "thorough": 10}  # the customary numbers, by effort
INNER_FOLDS = 3  # for the lasso and the single tree, which are there to be compared with
PATH_LENGTH = 25  # of the lasso's lambdas, for the same reason
MIN_THREADED_ROWS = 10_000  # with fewer, fits that take many short steps would mostly wait for Python's lock
MIN_THREADED_WIDTH = 100  # of a network's layers, from which its steps are long however few the rows


@dataclass(frozen=True)
class Candidate:
    """A study stops if an `essential` candidate fails. One that is `on_trial` is costly, and gets the other folds only
    if it does well in the first. One that is `bagged` is the mean of its folds' models, and is not fitted again.
    One with further `trials` is a blend of the few that do best, among those and the `estimator`. One that is
    `for_detail` is fitted only if the others show that there is some. One that is `serial` has no use for threads.
    """

    name: str
    description: str
    estimator: Estimator
    essential: bool = False
    on_trial: bool = False
    bagged: bool = False
    for_detail: bool = False
    serial: bool = False
    trials: tuple[Estimator, ...] = ()

    def wrapped(self, wrapper: Callable[[Estimator], Estimator]) -> "Candidate":
        return replace(self, estimator=wrapper(self.estimator), trials=tuple(map(wrapper, self.trials)))


@dataclass(eq=False, repr=False)
class Average(GLM):
    """One rate for every row."""

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        return super().learn(replace(training, formula=training.formula.with_terms(())))


# What every model's skill is measured against.
BASELINE = Candidate("baseline", "the average, for every row", Average(), essential=True)


def candidates(training: Training, options: Options) -> list[Candidate]:
    effort = options.effort
    seed = options.seed
    prepared = replace(options.preparation, thin=max(options.preparation.thin, MIN_CELL))
    prepared._require_among(training.formula.columns)
    boosters = Boosters(training.count, training.task.outputs, effort, seed, prepared)
    networks = Networks(feature_count(training), effort, seed, _for_trees(prepared, MIN_CELL))
    is_large = training.count > MAX_UNTRIED_ROWS
    is_small = training.count < MIN_THREADED_ROWS
    chosen = [
        Candidate("glm", "a GLM with every column as it stands", GLM(ridge=1, preparation=prepared), essential=True),
        Candidate(
            "readable",
            "rating tables of curves, bands and groups",
            readable_of(training, options),
            essential=True,
            serial=is_small,
        ),
        Candidate("boosting", "boosted trees", boosters.usual, essential=True, bagged=True),
    ]
    if training.task.claims:
        direct = replace(chosen[1], name="tweedie", essential=False)
        chosen[1:2] = [_product(training, options), replace(direct, description="rating tables of the cost itself")]
    if effort != "quick":
        lasso = ElasticNet(path_length=PATH_LENGTH, folds=INNER_FOLDS, seed=seed, preparation=prepared)
        tree = Tree(folds=INNER_FOLDS, seed=seed, preparation=_for_trees(prepared, MIN_CELL))
        chosen += [
            Candidate("lasso", "a GLM shrunk by the lasso", lasso),
            Candidate("tree", "one pruned tree", tree),
            Candidate("symmetric_boosting", "boosted symmetric trees", boosters.symmetric, bagged=True),
            Candidate("deep_boosting", "boosted deep random trees", boosters.deep, on_trial=is_large, bagged=True),
            Candidate("network", "a neural network", networks.narrow, on_trial=is_large, bagged=True, serial=is_small),
            Candidate(
                "wide_network",
                "a wider, rougher network",
                networks.wide,
                on_trial=is_large,
                bagged=True,
                for_detail=True,
                serial=is_small and networks.wide.width < MIN_THREADED_WIDTH,
            ),
        ]
        if training.task.outputs == 1:
            stepwise = Stepwise(criterion="bic", preparation=prepared)
            chosen.insert(4, Candidate("stepwise", "a GLM of the columns that BIC selects", stepwise))
    if effort == "thorough":
        forest = Forest(trees=100, seed=seed, preparation=_for_trees(prepared))
        chosen += [
            Candidate("forest", "a random forest", forest, on_trial=True),
            _tuned("tuned_boosting", "boosters", boosters.trials),
            replace(_tuned("tuned_network", "networks", networks.trials), for_detail=True),
        ]
    if columns := many_levelled(training, prepared):
        chosen = [_with_credibility(one, columns, prepared.thin) for one in chosen]
    if has_excess_zeros(training, prepared, seed):
        chosen.append(_two_parts(training, options, prepared))
    if options.balance != "none":
        chosen = [one.wrapped(lambda inner: Balanced(inner, options.balance, seed)) for one in chosen]
    if controls := tuple(find_columns(options.control, training.column_stats.schema)):
        chosen = [one.wrapped(lambda inner: Controlled(inner, controls)) for one in chosen]
    return [BASELINE, *chosen]


def _tuned(name: str, kind: str, trials: Sequence[Estimator]) -> Candidate:
    description = f"the best of {len(trials)} more {kind}, blended"
    return Candidate(name, description, trials[0], bagged=True, trials=tuple(trials[1:]))


def many_levelled(training: Training, preparation: Preparation) -> tuple[str, ...]:
    """The factors that get credibility: those with more well-filled levels than a GLM keeps, unless the user has said
    how many to keep.
    """
    if preparation.most_levels != Preparation.most_levels or not takes_credibility(training.task):
        return ()
    column_stats = training.column_stats
    gone = incomplete_columns(column_stats, training.formula, preparation)
    texts = [name for name in training.formula.columns if column_stats.is_text(name) and name not in gone]
    filled = {name: sum(rows >= preparation.thin for rows in column_stats.levels(name).values()) for name in texts}
    return tuple(name for name, count in filled.items() if count > preparation.most_levels)


def _with_credibility(candidate: Candidate, columns: tuple[str, ...], thin: int) -> Candidate:
    if candidate.name not in ("glm", "lasso"):
        return candidate
    description = f"{candidate.description}, and credibility for {listed(columns)}"
    return replace(candidate, description=description, estimator=WithCredibility(candidate.estimator, columns, thin))


def _for_trees(chosen: Preparation, thin: int = Preparation.thin) -> Preparation:
    """Trees pool fewer levels than a linear model does, unless the user has said how many."""
    return replace(
        chosen,
        thin=thin if chosen.thin == Preparation.thin else chosen.thin,
        most_levels=MAX_LEVELS if chosen.most_levels == Preparation.most_levels else chosen.most_levels,
    )


def _two_parts(training: Training, options: Options, preparation: Preparation) -> Candidate:
    is_proportional = bool(training.task.exposure or training.task.offset or options.control)
    name = "zero_inflated" if is_proportional else "hurdle"
    estimator = TwoParts(is_proportional=is_proportional, preparation=preparation)
    return Candidate(name, "one GLM for the zeros, and one for negative binomial counts", estimator)


def _product(training: Training, options: Options) -> Candidate:
    estimator = FrequencySeverity(**readable_of(training, options).get_params(deep=False), severity=options.severity)
    return Candidate("readable", "`frequency` times `severity`, as one set of rating tables", estimator, essential=True)


def readable_of(training: Training, options: Options) -> Readable:
    own = {field.name for field in fields(Readable)} - {field.name for field in fields(Estimator)}
    for name in (options.readable | options.severity).keys() - own:
        raise FitwellError(f"The readable model has no option `{name}`. {suggestion(name, sorted(own))}")
    shared: dict[str, Any] = {"effort": options.effort, "seed": options.seed, "preparation": options.preparation}
    if options.location is not None:
        shared["location"] = [
            find_column(name, training.formula.columns, "of the location") for name in options.location
        ]
    return Readable(**shared | options.readable)
