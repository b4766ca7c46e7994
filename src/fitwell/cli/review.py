"""The command that opens the workbench."""

import sys
import webbrowser
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread
from typing import Annotated, Any

from typer import Argument, Option, echo

from fitwell.cli import arguments as shared
from fitwell.core.errors import FitwellError


@shared.reads_files
def review(
    paths: Annotated[
        list[str],
        Argument(metavar="[DIR] DATA", help="A study folder and the table that it studied, or a table alone."),
    ],
    losses: shared.Losses = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; by default any that is free.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, if the command is run in a terminal.")] = True,
    *,
    reading: dict[str, Any],
) -> None:
    """Open the workbench: see every factor, change it by hand, and know the cost at once."""
    from fitwell.workbench.app import Access, application  # first, since it names the extra to install  # noqa: I001
    from fitwell.api.review import Reviewed
    from fitwell.deploy.service.server import address, listen, server
    from fitwell.workbench.session import Session

    folder, data = _folder_and_data(paths)
    reviewed = Reviewed(folder, data, losses, reading)
    with listen("127.0.0.1", port) as listener, suppress(KeyboardInterrupt):
        echo(f"Reading {data}", err=True)
        session = Session(reviewed)
        if session.snapshot:
            kept = session.snapshot.history.start.review.options.reading
            if replace(kept, **reading) != kept:
                raise FitwellError(f"The study `{folder}` read its table with other flags. Leave these out.")
        elif losses:
            raise FitwellError("A file of losses needs a study that has matched it. Run `fitwell study` first.")
        access = Access()
        app = application(session, access)
        echo(f"The workbench for {folder} is at this address. Keep it to yourself. Ctrl+C stops it.", err=True)
        echo(f"{address(listener)}/{access.token}/")
        if browser and sys.stdout.isatty():
            # Some browsers are waited for until they close.
            Thread(target=webbrowser.open, args=[f"{address(listener)}/{access.ticket}"], daemon=True).start()
        server(app).run([listener])


def _folder_and_data(paths: list[str]) -> tuple[Path, str]:
    """A table alone is studied in the working folder, under its own name."""
    from fitwell.workflow.folder import RECORD

    *folders, data = paths
    if len(folders) > 1:
        raise FitwellError("Give a table, or a study folder and its table. Put a pattern of files in quotes.")
    if (Path(data) / RECORD).is_file():
        raise FitwellError(
            f"`{data}` is a study, which keeps no rows. Name its table after it: fitwell review DIR DATA"
        )
    name = Path(data).name.partition(".")[0].strip("*?[]_- ") or "fitwell"
    return Path(folders[0] if folders else f"{name}-study"), data
