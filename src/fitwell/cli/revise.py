"""The command that replays edits by hand."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from fitwell.cli import arguments as shared
from fitwell.cli.printing import echo_step


def revise(
    folder: shared.StudyFolder,
    data: shared.Data,
    edits: Annotated[Path, Option(metavar="FILE.toml", help="The edits, which are made to `readable` in order.")],
    losses: shared.Losses = None,
    new_rows: Annotated[
        bool, Option("--new-rows", help="Study DATA first, with the options of the latest run, as for a later year.")
    ] = False,
) -> None:
    """Replay edits on a study's readable model, and save them as a run."""
    from fitwell.api.revise import revise
    from fitwell.api.study import study
    from fitwell.report.sections.revisions import revision_table
    from fitwell.report.terminal import plain_table
    from fitwell.workflow.folder import OPTIONS, Folder
    from fitwell.workflow.revision.edits import read_edits

    read_edits(edits)  # a bad file is refused before any long step
    if new_rows:
        Folder(folder).record()
        study(data, out=folder, config=folder / OPTIONS, losses=losses, final=False, progress=echo_step)
    saved = revise(folder, data, losses=losses, fresh=True).replay(edits).save(echo_step)
    echo(f"\n{plain_table(revision_table(saved.record).drop('reason'))}\n\n{saved}")
