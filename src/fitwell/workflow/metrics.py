"""The metrics that a study reports beside its loss: the user's own, which also chooses, and for two classes the AUC."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitwell.assess.cutoff import CutoffRule, choose_cutoff
from fitwell.assess.scorers import AT_A_CUTOFF, USUAL_CUTOFF, Scorer, named_scorer, scorer_of
from fitwell.core.arrays import Floats, Ints
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.training import Training
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.options import Options
from fitwell.workflow.record import Record, Scores


@dataclass(frozen=True)
class StudyMetrics:
    """`own` is the user's metric, unless that is the loss. `rule` gives each model its cut-off."""

    own: Scorer | None = None
    reported: tuple[Scorer, ...] = ()
    rule: CutoffRule | None = None

    @classmethod
    def of(cls, task: Task, metric: str | None, cutoff: str | float | None = None) -> "StudyMetrics":
        asked = named_scorer("loss" if metric is None else metric, task)
        own = [] if asked.name == "loss" else [asked]
        usual = [named_scorer("auc", task)] if len(task.classes) == 2 and asked.name != "auc" else []
        return cls(next(iter(own), None), (*own, *usual), None if cutoff is None else CutoffRule.parse(cutoff))

    @classmethod
    def checked(cls, training: Training, options: Options) -> "StudyMetrics":
        """A metric that cannot score these rows is refused before any model is fitted."""
        metrics = cls.of(training.task, options.metric, options.cutoff)
        if metrics.own:
            name = metrics.own.name
            task = training.task
            training.rows.reduce(lambda frame: len(frame) and bool(scorer_of(name, Outcomes(task, frame))))
        return metrics

    @property
    def labels(self) -> dict[str, str]:
        return {scorer.name: scorer.label for scorer in self.reported}

    def preferred(self, ensemble: Ensemble, outcomes: Outcomes, means: Mapping[str, Floats], labels: Ints) -> Ensemble:
        """The one that the loss chose, unless a single model other than the baseline beats it by the user's metric."""
        if (own := self.own) is None:
            return ensemble
        rivals = {"best": ensemble.mean(outcomes.task.family, means, labels)}
        rivals |= {name: mean for name, mean in means.items() if name != "baseline"}
        cutoffs = self.cutoffs(outcomes, rivals)
        values = [own.score(outcomes, _as_judged(own, mean, cutoffs.get(name))).value for name, mean in rivals.items()]
        winner = list(rivals)[np.argmin(np.nan_to_num(own.sign * np.array(values), nan=np.inf))]
        return ensemble if winner == "best" else Ensemble({winner: 1.0}, {})

    def cutoffs(self, outcomes: Outcomes, means: Mapping[str, Floats]) -> dict[str, float]:
        """Those that the models will have, if the user's metric depends on them."""
        if not (self.rule and self.own and self.own.name in AT_A_CUTOFF):
            return {}
        return {name: choose_cutoff(outcomes, mean, self.rule).value for name, mean in means.items()}

    def added(
        self,
        scores: Mapping[str, Scores],
        outcomes: Outcomes,
        means: Mapping[str, Floats],
        cutoffs: Mapping[str, float | None],
    ) -> dict[str, Scores]:
        """The scores with these metrics. `means` has each model's predictions, those of "best" among them."""

        def judged(scorer: Scorer, name: str) -> Floats:
            return _as_judged(scorer, means[name], cutoffs.get(name))

        def of_model(name: str) -> Scores:
            values = {scorer.name: scorer.score(outcomes, judged(scorer, name)) for scorer in self.reported}
            gap = self.own.gap(outcomes, [judged(self.own, name)], [judged(self.own, "best")]) if self.own else None
            return replace(scores[name], metrics=values, metric_gap=gap)

        return {name: of_model(name) for name in scores}


def with_metrics(
    record: Record, scores: Mapping[str, Scores], outcomes: Outcomes, means: Mapping[str, Floats]
) -> dict[str, Scores]:
    """Scores on other rows with the metrics of a run, at the cut-offs that its models have."""
    cutoffs = {model.name: model.cutoff for model in record.compared}
    return StudyMetrics.of(record.task, record.metric).added(scores, outcomes, means, cutoffs)


def _as_judged(scorer: Scorer, mean: Floats, cutoff: float | None) -> Floats:
    """Decisions in place of chances where the metric is of those, so that models with different cut-offs compare."""
    if scorer.name not in AT_A_CUTOFF or mean.ndim > 1:
        return mean
    return np.asarray(mean >= (USUAL_CUTOFF if cutoff is None else cutoff), float)


NO_METRICS = StudyMetrics()  # of a study that is judged by its family's loss alone
