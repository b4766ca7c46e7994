"""The main job: from a table to a study folder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from fitwell.api.saved import Study, finalize
from fitwell.core.errors import FitwellError
from fitwell.core.garbage import seldom_collected
from fitwell.design.preparation import Preparation
from fitwell.learn.roles import given_roles, with_role_columns
from fitwell.report.study import study_report
from fitwell.table.scale.resources import resources
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import Effort, named_options, read_options
from fitwell.workflow.saving import save_run
from fitwell.workflow.study import run_study


def study(
    data: Any,
    target: str | None = None,
    *,
    out: str | Path,
    family: str | None = None,
    link: str | None = None,
    power: float | None = None,
    order: str | Sequence[str | float] | None = None,
    positive: str | float | None = None,
    event: str | None = None,
    horizon: float | None = None,
    exposure: str | ArrayLike | None = None,
    offset: str | ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    group: str | ArrayLike | None = None,
    time: str | ArrayLike | None = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    location: str | Sequence[str] | None = None,
    protected: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    current: str | None = None,
    claims: str | None = None,
    losses: Any = None,
    key: str | Sequence[str] | None = None,
    cap: float | str | None = None,
    goal: Literal["auto", "explain", "predict"] | None = None,
    metric: str | None = None,
    effort: Effort | None = None,
    test_size: float | None = None,
    balance: Literal["none", "oversample", "undersample"] | None = None,
    cutoff: str | float | None = None,
    seed: int | None = None,
    final: bool | None = None,
    save_predictions: bool | None = None,
    preparation: Preparation | Mapping[str, Any] | None = None,
    readable: Mapping[str, Any] | None = None,
    severity: Mapping[str, Any] | None = None,
    losses_reading: Mapping[str, Any] | None = None,
    about: Mapping[str, Any] | None = None,
    columns: Mapping[str, Mapping[str, str]] | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header_line: int | None = None,
    missing: str | None = None,
    ragged: str | None = None,
    extra_rows: str | None = None,
    text: str | None = None,
    config: str | Path | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: Callable[[str], None] | None = None,
    **others: Any,
) -> Study:
    """Audit a table, seal test rows, compare models, and write them to a folder with a report.

    An option that is None comes from the `config` file, or else has its default. A study that was interrupted takes up
    its finished fits when it is run again.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    target
        The column to predict.
    out
        The study's folder: a new one, or an earlier study's.
    family, link, power
        The target's distribution, its link, and a Tweedie power. By default the target decides.
    order
        The target's classes from the lowest to the highest, for the ordinal family.
    positive
        The class that is the event.
    event
        The column that says whether the target, a duration, ended in the event or was censored.
    horizon
        The time by which to predict the chance of that event; by default about the median duration.
    exposure, offset, weights
        The columns with those roles. These, `group` and `time` may also name a pandas index, or hold a value for each
        row.
    group
        A column whose rows stay on one side of every split.
    time
        A column by which later rows are tested on earlier ones.
    drop, keep
        Columns to leave out, and columns to use as they are whatever the audit finds.
    categorical
        Columns of numbers to use as levels.
    location
        A place's longitude, latitude and any postcode. By default they are found by name and range.
    protected
        Columns to keep out of the models, and to check them by.
    control
        Columns, such as the year, that every model allows for when it is fitted, and none uses to predict.
    current
        The column of today's premiums, which is no predictor, and which the chosen model is compared with.
    claims
        The column that counts the claims whose cost is the target. The readable model is then their frequency times
        their severity.
    losses, key
        A frame or file with a row for each claim and the target's amounts, and the column or columns that match it to
        `data`.
    cap
        The most that one claim counts for, or "auto". The excess is loaded back on every row.
    goal
        Whether to choose the readable model or the most accurate. By default, "auto", the gap decides.
    metric
        The name of a metric to choose and report by, such as "auc" or "mae"; by default the loss.
    effort
        How hard to search; by default "normal".
    test_size
        The share of the rows to seal; by default 0.2.
    balance
        How to resample classes; by default "none".
    cutoff
        A probability, or a rule of `fw.cutoff`.
    seed
        Seeds the seal, the folds and the models; by default 0.
    final
        Open the test rows at the end.
    save_predictions
        Keep the out-of-fold predictions.
    preparation, readable, severity, losses_reading, about, columns
        The config file's tables of those names.
    sheet, separator, encoding, decimal, dates, header_line, missing, ragged, extra_rows, text
        As in `fw.read`.
    config
        A TOML file of options.
    memory, scheduler
        As in `fw.resources`.
    progress
        Called with each step as it begins.
    others
        Any other key of the config file. An unknown one is refused, with the nearest that is known.

    Returns
    -------
    Study
        Its `verdict` says whether its model can be used.

    Examples
    --------
    >>> fw.study("policies.csv", target="claims", exposure="years", out="motor").predict("new.csv")
    """
    given = named_options(locals())
    data, roles = with_role_columns(data, given_roles(given))
    chosen = read_options(given | roles | others, config)
    folder = Folder(Path(out))
    progress = progress or (lambda step: None)
    if chosen.final and not chosen.test_size:
        raise FitwellError("--final opens the test rows, and --test-size 0 seals none. Leave one of them out.")
    earlier = folder.earlier()
    with resources(memory, scheduler), seldom_collected():
        result = run_study(data, chosen, folder, earlier, progress, losses)
        progress("Writing the models and the report")
        record = save_run(folder, result, earlier, study_report)
    return finalize(folder.path) if chosen.final else Study(folder.path, record)
