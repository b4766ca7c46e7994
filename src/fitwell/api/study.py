"""The main job: from a table to a study folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fitwell.api.saved import Study, finalize
from fitwell.core.errors import FitwellError
from fitwell.report.study import study_report
from fitwell.table.scale.resources import resources
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import read_options
from fitwell.workflow.saving import save_run
from fitwell.workflow.study import run_study


def study(
    data: Any,
    target: str | None = None,
    *,
    out: str | Path,
    config: str | Path | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: Callable[[str], None] = lambda step: None,
    **options: Any,
) -> Study:
    """Audit a table, seal test rows, compare models, and write them to the folder `out` with a report.

    The options are those of `fitwell study`, with underscores; they override those of the `config` file. `progress` is
    called with each step as it begins. `memory` and `scheduler` are those of `resources`. A study that was interrupted
    takes up its finished fits when it is run again.

        study("policies.csv", target="claims", exposure="years", out="motor").predict("new.csv")
    """
    chosen, folder = read_options(options | {"target": target}, config), Folder(Path(out))
    if chosen.final and not chosen.test_size:
        raise FitwellError("--final opens the test rows, and --test-size 0 seals none. Leave one of them out.")
    earlier = folder.earlier()
    with resources(memory, scheduler):
        result = run_study(data, chosen, folder, earlier, progress)
        progress("Writing the models and the report")
        record = save_run(folder, result, earlier, study_report)
    return finalize(folder.path) if chosen.final else Study(folder.path, record)
