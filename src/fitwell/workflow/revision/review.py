"""What all the drafts of one review share: the study, its training rows, and the parts that can be refitted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.product import claims_of, product_of
from fitwell.fitted.tariff import Tariff
from fitwell.learn.claims import part_folds, part_trainings, product_model
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested
from fitwell.table.splits.folds import Folds
from fitwell.workflow.candidates import readable_of
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import Options, read_options
from fitwell.workflow.record import Record
from fitwell.workflow.rereading import set_up_under_seal
from fitwell.workflow.revision.refits import Refit, Refitter
from fitwell.workflow.scores import most_in_memory
from fitwell.workflow.setup import Setup

WHOLE = "readable"  # the name of the one part of a model that is not a product


@dataclass(frozen=True, eq=False)
class Review:
    """`record` is that of the run that is being revised."""

    folder: Folder
    record: Record
    options: Options
    setup: Setup

    @classmethod
    def of(cls, folder: Folder, data: Any, losses: Any = None) -> "Review":
        """The table is read, sealed and audited as the run did, and must give the same training rows."""
        record = folder.with_all_looks(folder.record())
        if not record.rows_digest:
            raise FitwellError(
                f"The latest run in `{folder.path}` is by Fitwell {record.version}, and kept no plan of its tables. "
                "Run the study again in the same folder, and then revise it."
            )
        options = read_options(folder.options(record.run))
        remedy = "Give the table that was studied. For new rows, study them first, and then replay the edits."
        try:
            setup, options = set_up_under_seal(data, options, record, folder.sealed_keys(record), losses)
        except FitwellError as error:
            raise FitwellError(f"These are not the data of the study in `{folder.path}`. {error} {remedy}") from None
        if setup.rows_digest != record.rows_digest:
            counts = f"it read {record.rows_read:,} rows, and this table has {setup.rows_read:,}"
            why = "some values differ" if setup.rows_read == record.rows_read else counts
            raise FitwellError(f"These are not the data of the study in `{folder.path}`: {why}. {remedy}")
        return cls(folder, record, options, replace(setup, training=replace(setup.training, task=record.task)))

    @cached_property
    def searched(self) -> Record:
        """The record of the latest run that was a study, and no revision."""
        record = self.record
        while record.revisions:
            record = self.folder.record(record.run - 1)
        return record

    @property
    def training(self) -> Training:
        return self.setup.training

    @cached_property
    def folds(self) -> Folds:
        return self.training.folds(self.record.folds, self.options.seed)

    @cached_property
    def sample(self) -> Training:
        return self.training.sample(most_in_memory(len(self.training.column_stats.schema)), self.options.seed)

    @cached_property
    def rows(self) -> Outcomes:
        return Outcomes(self.sample.task, self.sample.frame())

    @cached_property
    def tested(self) -> Outcomes:
        return tested(self.sample, self.folds)

    @cached_property
    def refitters(self) -> dict[str, Refitter]:
        trainings = self._parts(self.training)
        samples = trainings if self.sample is self.training else self._parts(self.sample)
        rules = readable_of(self.training, self.options).rules
        folds = part_folds(self.folds) if self.training.task.claims else self.folds
        return {name: Refitter(one, samples[name], folds, rules(one)) for name, one in trainings.items()}

    def _parts(self, training: Training) -> dict[str, Training]:
        return part_trainings(training) if training.task.claims else {WHOLE: training.for_fitting()}

    @cached_property
    def unrevised(self) -> dict[str, Refit]:
        """The study's own readable model, part by part."""
        fits = {}
        for name, refitter in self.refitters.items():
            tariff = self.folder.model(self.searched, name).predictor
            assert isinstance(tariff, Tariff)
            fits[name] = refitter.refit(tariff.plan, refitter.training.model(tariff))
        return fits

    def model(self, fits: Mapping[str, Refit]) -> Model:
        """The study's kind of model, from its parts."""
        if WHOLE not in fits:
            return product_model(self.training, fits["frequency"].model, fits["severity"].model)
        return self._for_study(fits[WHOLE].model)

    def fold_fits(self, fits: Mapping[str, Refit]) -> FoldFits:
        """That model without each of the study's folds."""
        if WHOLE in fits:
            return FoldFits(self.folds, list(map(self._for_study, fits[WHOLE].fold_models)))
        loading = claims_of(self.training.task).loading
        models = []
        for fold in range(self.folds.count):
            parts = {name: fit.fold_models[fold] for name, fit in fits.items()}
            frequency, severity = (part.predictor for part in parts.values())
            assert isinstance(frequency, Tariff)
            assert isinstance(severity, Tariff)
            models.append(replace(self.training.model(product_of(frequency, severity, loading)), parts=parts))
        return FoldFits(self.folds, models)

    def _for_study(self, model: Model) -> Model:
        return replace(model, task=replace(model.task, rate_weighted=self.training.task.rate_weighted))
