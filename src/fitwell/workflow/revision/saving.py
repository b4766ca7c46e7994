"""A draft as a new run of its study: the models of the last search, and `revised` beside them.

The folds of `revised` hold its lines, which came from all the training rows, so their score would flatter it. It gets
the score of `readable`, whose search was repeated in each fold, plus the cost of the edits.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from math import hypot

import polars as pl

from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate, Skill
from fitwell.core.words import counted
from fitwell.fitted.model import Model
from fitwell.fitted.plan import Plan
from fitwell.fitted.survival import over_follow_up
from fitwell.learn.claims import part_trainings, product_model
from fitwell.learn.readable.estimator import Readable
from fitwell.learn.readable.fitting import fitted_model, one_mean
from fitwell.learn.training import Training
from fitwell.workflow.candidates import BASELINE, Candidate
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.ensemble import Ensemble
from fitwell.workflow.record import REVISED, ModelRecord, Record
from fitwell.workflow.revision.draft import State
from fitwell.workflow.revision.edits import as_toml
from fitwell.workflow.revision.review import WHOLE
from fitwell.workflow.saving import save_run
from fitwell.workflow.search import Search, search
from fitwell.workflow.study import StudyRun, concluded
from fitwell.workflow.verdict import judged


@dataclass(eq=False, repr=False)
class Planned(Readable):
    """Fits the given `plans`, one for each part of the model, with no search."""

    plans: Mapping[str, Plan] = field(default_factory=dict)

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        self.sizes_ = pl.DataFrame()
        if WHOLE in self.plans:
            return _fitted(training, self.plans[WHOLE]), []
        parts = {name: _fitted(rows, self.plans[name]) for name, rows in part_trainings(training).items()}
        return product_model(training, parts["frequency"], parts["severity"]), []


def _fitted(training: Training, plan: Plan) -> Model:
    return fitted_model(training, plan, one_mean(training)[1])


def save_revision(
    state: State, findings: Sequence[Finding], report: Callable[[StudyRun], str], progress: Callable[[str], None]
) -> Record:
    review = state.review
    edits = as_toml(state.edits)
    found = _searched(state, edits, progress)
    progress("Checking and explaining the model")
    choice = f"it is `readable` with {counted(len(state.edits), 'edit')} by hand"
    result = concluded(review.setup, found, review.options, REVISED, choice)
    earlier = {one.file: review.folder.model(review.searched, one.name) for one in review.searched.compared}
    earlier = {name: over_follow_up(model) for name, model in earlier.items()}
    if review.training.task.survival:  # whose saved baseline has a curve of its own, and would change the exposures
        del earlier["baseline"]
    own = {name: model for name, model in result.models.items() if name not in earlier}
    record = replace(
        result.record,
        models=(*review.searched.compared, *_rescored(state, result.record)),
        findings=(*result.record.findings, *findings),
        revisions=state.revisions,
        survival=_with_earlier_scores(result.record.survival, review.searched.survival),
    )
    progress("Writing the models and the report")
    result = replace(result, models=earlier | own, record=judged(record))
    return save_run(review.folder, result, review.record, report, edits)


def _with_earlier_scores(revised: SurvivalFit | None, earlier: SurvivalFit | None) -> SurvivalFit | None:
    return revised and earlier and replace(revised, scores=revised.scores | earlier.scores)


def _searched(state: State, edits: str, progress: Callable[[str], None]) -> Search:
    """The draft fitted to the study's folds, as the one model that is offered."""
    review = state.review
    estimator = Planned(plans={name: fit.plan for name, fit in state.fits.items()})
    candidates = [BASELINE, Candidate(REVISED, "`readable`, revised by hand", estimator, essential=True)]
    checkpoints = Checkpoints(review.folder, sha256(f"{review.searched.fingerprint}{edits}".encode()).hexdigest()[:24])
    found = search(review.training, candidates, review.folds, checkpoints, review.options.seed, progress)
    return replace(
        found,
        ensemble=Ensemble({REVISED: 1.0}, {}),
        best=found.model(REVISED),
        means=found.means | {"best": found.means[REVISED]},
    )


def _rescored(state: State, record: Record) -> list[ModelRecord]:
    """`revised` and any parts of it."""
    review = state.review
    models = [_at_cost(record.model(REVISED), review.searched.model("readable"), state.cost())]
    for part in record.parts:
        cost = review.refitters[part.name].cost(review.unrevised[part.name], state.fits[part.name])
        models.append(_at_cost(part, review.searched.model(part.name), cost))
    return models


def _at_cost(model: ModelRecord, unrevised: ModelRecord, cost: Estimate) -> ModelRecord:
    before = unrevised.cv
    loss = Estimate(before.loss.value + cost.value, model.cv.loss.se)
    left = (1 - before.skill.value) * loss.value / before.loss.value if before.loss.value else 0.0
    scores = replace(
        model.cv,
        loss=loss,
        skill=Skill(1 - left, model.cv.skill.se),
        gap=Estimate(before.gap.value + cost.value, hypot(before.gap.se, cost.se)),
    )
    optimism = loss.value - model.cv_loss
    fold_losses = tuple(own + optimism for own in model.fold_losses)
    return replace(model, cv_loss=loss.value, cv=scores, fold_losses=fold_losses)
