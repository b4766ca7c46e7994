"""Studies and models that are on disk."""

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.fitted.model import Model
from fitwell.fitted.store import load_model
from fitwell.report.study_text import study_text
from fitwell.table.reading.scan import OpenedTable
from fitwell.workflow.folder import PREDICTIONS, REPORT, SEALED, Folder
from fitwell.workflow.looks import with_look, with_unscored_look
from fitwell.workflow.recognition import sealed_rows_in
from fitwell.workflow.record import Record

if TYPE_CHECKING:
    from fitwell.api.splitting import Split


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class StudyModel(Model):
    """A model that was loaded from a study, and so can tell when it is given that study's sealed rows."""

    folder: Folder
    record: Record
    name: str

    def _view(self) -> View:
        return ["\n".join([f"`{self.name}` of run {self.record.run} in {self.folder.path}", *self._outline("Model")])]

    def sealed_rows(self, table: OpenedTable, scored_by: str | None = None) -> list[Finding]:
        if (found := sealed_rows_in(table, self, self.folder, self.record)) is None:
            return []
        if not (scored_by and found.with_outcomes):
            return [found.finding()]
        try:
            self._count_look(scored_by, found.count)
        except FitwellError as error:
            return [found.finding(f"Their outcomes were scored, which is a look that could not be recorded: {error}")]
        return [found.finding("Their outcomes were scored, which is recorded as a look.")]

    def _count_look(self, by: str, rows: int) -> None:
        with self.folder.writing():
            latest = self.folder.with_all_looks(self.folder.record())
            _publish(self.folder, with_unscored_look(latest, self.record, self.name, by, rows))


@dataclass(frozen=True, repr=False)
class Study(Result):
    """A study folder, and the record of its latest run. `fw.study` and `Study.open` give one.

    Attributes
    ----------
    path
        The folder.
    record
        All that the run concluded, as saved in study.json.
    verdict, findings
        Whether the chosen model can be used, and what was noticed on the way.

    Examples
    --------
    >>> study = fw.Study.open("motor")
    >>> study.models()
    >>> study.predict(held_out)
    """

    path: Path
    record: Record

    @classmethod
    def open(cls, path: str | Path) -> "Study":
        """Open a study that was run earlier.

        Parameters
        ----------
        path
            Its folder.

        Returns
        -------
        Study

        Examples
        --------
        >>> fw.Study.open("motor").verdict
        """
        return cls(Path(path), Folder(Path(path)).record())

    @property
    def verdict(self) -> str:
        return self.record.verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.record.findings

    def models(self) -> pl.DataFrame:
        """Each model's cross-validated loss and skill, its paired gap from `best`, and any other metric."""
        rows = [
            (m.name, m.parameters, m.cv_loss, m.cv_se, m.cv.skill.value, m.cv.skill.se, m.cv.gap.value, m.cv.gap.se)
            for m in self.record.models
        ]
        names = ["name", "parameters", "cv_loss", "cv_se", "skill", "skill_std_error", "gap", "gap_std_error"]
        table = pl.DataFrame(rows, names, orient="row")
        for name in self.record.metrics:
            scores = [model.cv.metrics.get(name) for model in self.record.models]
            values = pl.Series(name, [score and score.value for score in scores], pl.Float64)
            errors = pl.Series(f"{name}_std_error", [score and score.se for score in scores], pl.Float64)
            table = table.with_columns(values, errors)
        return table

    def load(self, model: str | None = None) -> Model:
        """One of the latest run's models, frozen.

        Parameters
        ----------
        model
            Its name, such as "readable" or "best"; by default the chosen one.

        Returns
        -------
        Model

        Examples
        --------
        >>> fw.Study.open("motor").load("readable").summary()
        """
        return load(self.path, model, self.record.run)

    def predict(self, data: Any, model: str | None = None) -> Floats:
        """The predictions of one of the latest run's models.

        Parameters
        ----------
        data
            A frame, a file, or a folder or pattern of files.
        model
            Its name, such as "readable" or "best"; by default the chosen one.

        Returns
        -------
        numpy.ndarray
            As from the frozen model's `predict`.

        Examples
        --------
        >>> fw.Study.open("motor").predict(held_out)
        """
        return self.load(model).predict(data)

    def predictions(self) -> pl.DataFrame:
        """Each training row's number, target and out-of-fold predictions."""
        if not (Folder(self.path).run(self.record.run) / PREDICTIONS).exists():
            raise FitwellError("This run kept no out-of-fold predictions. Study again with --save-predictions.")
        return Folder(self.path).table(self.record, PREDICTIONS)

    def split(self, data: Any, *, losses: Any = None) -> "Split":
        """The rows that the study trains on and those that it seals, so that other models can have the same.

        Parameters
        ----------
        data : table or path
            The table that was studied, in any order. Added rows go where another run would put them.
        losses : table or path, optional
            The claims, if the study had them in a table of their own.

        Returns
        -------
        Split
            As from `fw.split`. Rows that the study cannot use are in neither part.

        Examples
        --------
        >>> training, test = Study.open("motor").split("policies.csv")
        """
        from fitwell.api.splitting import study_split  # which loads the libraries that fit

        return study_split(Folder(self.path), self.record, data, losses)

    def finalize(self) -> "Study":
        """The study after a look at its sealed test rows; see `fw.finalize`."""
        return finalize(self.path)

    def runs(self) -> pl.DataFrame:
        """Each run's chosen model and scores, and the options that differ from those of the run before."""
        folder = Folder(self.path)
        rows = []
        before: dict[str, Any] | None = None
        for number in range(1, self.record.run + 1):
            record = folder.record(number)
            options = folder.options(number)
            changes = [
                f"{name}={options.get(name, '(default)')}"
                for name in (options | before if before else ())
                if before and options.get(name) != before.get(name) and name != "seal"
            ]
            chosen = record.model()
            before = options
            if record.revisions:
                changes.append(counted(len(record.revisions), "edit"))
            rows.append(
                {
                    "run": number,
                    "when": f"{record.when:%Y-%m-%d %H:%M}",
                    "rows": record.rows_trained,
                    "verdict": record.verdict,
                    "chosen": record.chosen,
                    "cv loss": chosen.cv_loss,
                    "cv skill": chosen.cv.skill.value,
                    "std_error": chosen.cv.skill.se,
                    "test skill": record.look.scores[record.chosen].skill.value if record.look else None,
                    "changed": ", ".join(changes),
                }
            )
        return pl.DataFrame(rows, schema_overrides={"test skill": pl.Float64})

    def _view(self) -> View:
        return [study_text(self.record, self.path)]

    def _repr_html_(self) -> str:
        from fitwell.report.study import framed_lead

        return framed_lead(self.record)


def load(path: str | PathLike[str] | Study, model: str | None = None, run: int | None = None) -> Model:
    """Load a study's model, or a model that `save` wrote to a file. Loading runs no code from the file.

    Parameters
    ----------
    path
        A study's folder, or a model's file.
    model
        The name of one of the study's models, such as "readable" or "best"; by default the chosen one.
    run
        The number of a run; by default the latest.

    Returns
    -------
    Model
        A frozen model, with `predict(data)` and `summary()`.

    Examples
    --------
    >>> fw.load("motor", "readable").predict(held_out)
    """
    if isinstance(path, Study):
        return load(path.path, model, path.record.run if run is None else run)
    if not Path(path).is_file():
        folder = Folder(Path(path))
        record = folder.record(run)
        frozen = folder.model(record, model)
        parts = {part.name: getattr(frozen, part.name) for part in fields(Model)}
        return StudyModel(**parts, folder=Folder(folder.path.absolute()), record=record, name=record.model(model).name)
    if model is not None or run is not None:
        raise FitwellError(f"`{path}` is a file, with one model. Name a study folder to choose a model or a run.")
    return load_model(Path(path))


def finalize(path: str | PathLike[str] | Study) -> Study:
    """Score the sealed test rows with every model of the latest run. The look is recorded for good.

    Parameters
    ----------
    path
        The study's folder.

    Returns
    -------
    Study
        With the test scores in its record and its report.

    Examples
    --------
    >>> fw.finalize("motor").models()
    """
    folder = Folder(path.path if isinstance(path, Study) else Path(path))
    folder.record()  # a folder that is not a study is refused before it is touched
    with folder.writing():
        record = folder.with_all_looks(folder.record())
        folder.require_unchanged(record, record.models)
        record = with_look(record, folder.rows(record, SEALED))
        _publish(folder, record)
    return Study(folder.path, record)


def _publish(folder: Folder, record: Record) -> None:
    from fitwell.report.study import refreshed

    folder.publish(record, refreshed(folder.text(record.run, REPORT), record))
