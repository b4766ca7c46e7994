"""What a server does with every request: it checks the sender, bounds the body and guards the answer."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Request, Response
from polars.exceptions import PanicException
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitwell.deploy.service.refusal import Refusal, RequestLimits

JSON = "application/json"  # the media type of an answer that names no other
# A Content-Security-Policy under which a page loads nothing from elsewhere.
OWN_CONTENT_ONLY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)

# Of the pages' own files; no other kind is served.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# On every answer: browsers must not guess its type, pass on its address or keep it.
_HEADERS = {b"x-content-type-options": b"nosniff", b"referrer-policy": b"no-referrer", b"cache-control": b"no-store"}

Route = Callable[[Request], Awaitable[Response]]

_log = logging.getLogger("fitwell.service")


@dataclass(frozen=True)
class Gate:
    """Turns away what `admit` refuses before its body is read, and gives every answer the protective headers that it
    does not set itself. `policy` is the Content-Security-Policy.
    """

    app: ASGIApp
    admit: Callable[[Request], None]
    policy: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = _HEADERS | {b"content-security-policy": self.policy.encode()} | dict(message["headers"])
                message["headers"] = list(headers.items())
            await send(message)

        respond = self.app
        try:
            self.admit(Request(scope))
        except Refusal as refusal:
            respond = refused(refusal)
        await respond(scope, receive, protected)


def bare_app(routes: str) -> FastAPI:
    """An application with no routes. One that is asked for in vain gets the sentence `routes`."""

    async def no_such_route(request: Request, error: HTTPException) -> Response:
        response = refused(Refusal(error.status_code, f"{error.detail}. {routes}"))
        response.headers.update(error.headers or {})
        return response

    # FastAPI's own documentation pages load scripts from elsewhere, and its telemetry records errors' messages.
    return FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: no_such_route},
    )


def page_routes(package: str) -> dict[str, Route]:
    """A route for each file in a package's folder `page`, so that no path is ever made from a request."""
    routes = {}
    for file in (files(package) / "page").iterdir():
        if kind := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            routes["/" if file.name == "index.html" else f"/{file.name}"] = constant(file.read_bytes(), kind)
    return routes


def constant(content: bytes, kind: str = JSON, headers: dict[str, str] | None = None) -> Route:
    async def respond(request: Request) -> Response:
        return Response(content, headers=headers, media_type=kind)

    return respond


def guarded(route: Route, work: str) -> Route:
    """The route, with an answer for a refusal and for a fault in its `work`."""

    async def respond(request: Request) -> Response:
        try:
            return await route(request)
        except Refusal as refusal:
            return refused(refusal)
        except (Exception, PanicException) as error:
            return refused(Refusal(500, logged_fault(work, error)))

    return respond


def logged_fault(work: str, error: BaseException) -> str:
    """What to tell the user. An error's message may quote a row, so only its type and place are logged."""
    _log.error(
        "%s failed with %s at:\n%s", work, type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
    return f"{work} failed through a fault in Fitwell. The service's log says where."


async def json_body(request: Request, limits: RequestLimits) -> bytes:
    """The body, which is refused as soon as its stated length, or what has come of it, passes the limit."""
    # Another site's page cannot send this type without asking first, and it is never told yes.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        raise Refusal(415, f"Send the header `Content-Type: {JSON}`.")

    def require_room(size: int) -> None:
        if size > limits.body_bytes:
            raise Refusal(413, f"A body may have at most {limits.body_bytes:,} bytes. Split the batch.")

    require_room(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(limits.seconds):
            async for chunk in request.stream():
                require_room(len(body) + len(chunk))
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {limits.seconds:g} seconds. Send it again.") from None
    return bytes(body)


def as_json(content: object) -> Response:
    """A number that is not finite is null."""
    return Response(to_json(content, inf_nan_mode="null", fallback=lambda array: array.tolist()), media_type=JSON)


def refused(refusal: Refusal) -> Response:
    headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else None
    return Response(to_json({"message": str(refusal), "problems": refusal.problems}), refusal.status, headers, JSON)
