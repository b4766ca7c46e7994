"""The workbench's routes, all of which lie under its token."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from plotly.offline import get_plotlyjs
from pydantic import BaseModel, ValidationError
from starlette.types import ASGIApp

from fitwell.core.errors import FitwellError
from fitwell.deploy.service.access import is_local_name, is_token
from fitwell.deploy.service.gate import (
    OWN_CONTENT_ONLY,
    Gate,
    Route,
    as_json,
    bare_app,
    constant,
    guarded,
    json_body,
    page_routes,
)
from fitwell.deploy.service.refusal import Refusal, RequestLimits
from fitwell.workbench.factors import additions, factor, factor_list
from fitwell.workbench.history import NO_REASON, History
from fitwell.workbench.impact import impact
from fitwell.workbench.overview import answered, overview
from fitwell.workbench.quotes import quote, quote_form
from fitwell.workbench.session import Session
from fitwell.workbench.start import Choices, columns
from fitwell.workbench.status import status
from fitwell.workflow.folder import REPORT
from fitwell.workflow.record import REVISED
from fitwell.workflow.revision.edits import as_toml, edit_of

_POLICY = f"{OWN_CONTENT_ONLY}; style-src 'self' 'unsafe-inline'"  # plotly styles its charts inline
_LIMITS = RequestLimits(body_bytes=1_000_000)  # an edit that names ten thousand levels is a fifth of this


class Command(BaseModel):
    """What a tab asks for, with the `version` of the draft that it shows. Each `action` reads the fields it needs."""

    action: Literal["edit", "undo", "redo", "remove", "reason", "study", "answer", "save", "finalize"]
    version: str
    edit: dict[str, Any] = {}
    place: int = 0
    reason: str = ""
    choices: Choices | None = None
    option: str = ""
    value: str = ""


class Access:
    """The `token` lasts as long as the server. A browser is started with the `ticket`, which leads to the token once,
    since other users of the machine can read its command line.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.ticket = secrets.token_urlsafe(24)

    def admit(self, request: Request) -> None:
        host = request.headers.get("host", "")
        if not is_local_name(host):
            raise Refusal(400, "The Host header must be localhost or a loopback address.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "The workbench answers only its own page.")
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if is_token(given, self.ticket):
            self.ticket = secrets.token_urlsafe(24)
        elif not is_token(given, self.token):
            raise Refusal(403, "The token is missing or wrong. Open the whole address that `fitwell review` printed.")


def application(session: Session, access: Access) -> ASGIApp:
    app = bare_app("Open the address that `fitwell review` printed.")
    home = f"/{access.token}/"

    def screen(figures: Callable[..., object], *names: str) -> Route:
        def answer(request: Request) -> Response:
            return as_json(figures(session.current, **{name: request.query_params.get(name, "") for name in names}))

        return _route(answer)

    async def go_home(request: Request) -> Response:
        return RedirectResponse(home)

    plotly = constant(get_plotlyjs().encode(), "text/javascript", {"cache-control": "private, max-age=86400"})
    routes = page_routes("fitwell.deploy.service") | page_routes(__package__)
    routes |= {
        "/plotly.js": plotly,
        "/status": _route(lambda request: as_json(status(session))),
        "/columns": _route(lambda request: as_json(columns(session.table or session.library.read()))),
        "/overview": screen(overview),
        "/factors": screen(factor_list, "part"),
        "/factor": screen(factor, "name", "part", "outcome", "by"),
        "/additions": screen(additions, "part"),
        "/impact": screen(impact, "against"),
        "/form": screen(quote_form),
        "/report": _route(lambda request: _report(session)),
        "/download/{name}": _route(lambda request: _download(session, request.path_params["name"])),
    }
    for path, route in routes.items():
        app.add_route(f"/{access.token}{path}", route)
    app.add_route(f"{home}command", _posted(partial(_obey, session)), ["POST"])
    app.add_route(f"{home}quote", _posted(lambda body: as_json(quote(session.current, body))), ["POST"])
    for path in (access.token, access.ticket):
        app.add_route(f"/{path}", go_home)
    return Gate(app, access.admit, _POLICY)


def _route(answer: Callable[[Request], Response]) -> Route:
    return guarded(lambda request: _in_thread(answer, request), "The workbench")


def _posted(answer: Callable[[bytes], Response]) -> Route:
    async def respond(request: Request) -> Response:
        return await _in_thread(answer, await json_body(request, _LIMITS))

    return guarded(respond, "The workbench")


async def _in_thread(answer: Callable[[Any], Response], asked: object) -> Response:
    """So that a refit holds up no other request."""
    try:
        return await asyncio.to_thread(answer, asked)
    except Refusal:
        raise
    except FitwellError as error:
        raise Refusal(422, str(error)) from None


def _obey(session: Session, body: bytes) -> Response:
    try:
        command = Command.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        raise FitwellError(f"The command's `{'.'.join(map(str, fault['loc']))}` is wrong. {fault['msg']}.") from None
    version = command.version
    match command.action:
        case "edit":
            edit = edit_of({"reason": NO_REASON} | command.edit)
            session.change(version, lambda history: history.after(edit))
        case "undo":
            session.change(version, History.undo)
        case "redo":
            session.change(version, History.redo)
        case "remove":
            session.change(version, lambda history: history.without(command.place))
        case "reason":
            session.change(version, lambda history: history.with_reason(command.place, command.reason))
        case "study":
            session.study(version, command.choices.model_dump() if command.choices else {})
        case "answer":
            session.study(version, answered(session.current, command.option, command.value))
        case "save":
            session.save(version)
        case "finalize":
            session.finalize(version)
    return as_json(status(session))


def _report(session: Session) -> Response:
    return Response(session.folder.text(session.current.record.run, REPORT), media_type="text/html")


def _download(session: Session, name: str) -> Response:
    """The draft's edits, or a file of the rating tables of the latest run."""
    snapshot = session.current
    if name == "edits.toml":
        content = as_toml(snapshot.history.edits).encode()
    elif name in session.library.exports:
        with TemporaryDirectory() as place:
            path = Path(place) / name
            session.library.exports[name](REVISED if snapshot.record.revisions else "readable", path)
            content = path.read_bytes()
    else:
        raise Refusal(404, "There is no such file to download.")
    return Response(content, headers={"content-disposition": f'attachment; filename="{name}"'})
