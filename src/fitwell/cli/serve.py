"""The command that serves a model over HTTP."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from fitwell.cli import arguments as shared


def serve(
    folder: shared.StudyFolder,
    model: shared.ModelName = None,
    run: shared.RunNumber = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any address but loopback requires a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 for any that is free.")] = 8000,
    token_file: Annotated[
        Path | None, Option(metavar="FILE", help="Holds the token that clients must send; or set FITWELL_TOKEN.")
    ] = None,
) -> None:
    """Score rows over HTTP, with a page where a person fills in a case and sees its prediction explained."""
    from fitwell.api.saved import load
    from fitwell.deploy.service.access import is_loopback, token_for
    from fitwell.deploy.service.answers import ServedModel
    from fitwell.deploy.service.app import application
    from fitwell.deploy.service.refusal import RequestLimits
    from fitwell.deploy.service.server import address, listen, server
    from fitwell.workflow.folder import Folder

    token = token_for(host, token_file)
    name = folder.resolve().name
    if folder.is_dir():
        record = Folder(folder).record(run)
        model = record.model(model).name
        run = record.run
        name = f"{name}, model {model} of run {run}"
    scorer = ServedModel(load(folder, model, run), name, RequestLimits())
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        scorer.warm()
        app = application(scorer, token)
        echo(f"Serving {name} at {address(listener)}{' with a token' if token else ''}. Ctrl+C stops it.", err=True)
        if not is_loopback(host):
            echo("HTTP is not encrypted. Beyond a trusted network, put a proxy with TLS in front.", err=True)
        server(app).run([listener])
