"""The routes, and the gate that every request passes."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from polars.exceptions import PanicException
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fitwell.deploy.service.access import require_local_name, require_token
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.refusal import Refusal, RequestLimits
from fitwell.deploy.service.schema import description, openapi

_JSON = "application/json"
_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_OPEN = {*_PAGE, "/health"}  # these say nothing of the model
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    b"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]
_SMALL_BODY = 16_000

_log = logging.getLogger("fitwell.service")


def application(scorer: ServedModel, token: str | None = None) -> ASGIApp:
    # FastAPI's own documentation pages load scripts from elsewhere, and its telemetry records errors' messages.
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_such_route},
    )
    for path, (name, kind) in _PAGE.items():
        app.add_route(path, _constant((files(__package__) / "page" / name).read_bytes(), kind))
    app.add_route("/health", _constant(to_json({"status": "ok"})))
    app.add_route("/model", _constant(to_json(description(scorer))))
    app.add_route("/openapi.json", _constant(to_json(openapi(scorer, token is not None))))
    # Scoring runs in threads, to keep the event loop free. Batches queue apart, so that single rows pass them.
    small = asyncio.Semaphore(2)
    large = asyncio.Semaphore(1)

    async def predict(request: Request) -> Response:
        try:
            explain = _wants_explanation(request)
            body = await _body(request, scorer.limits)
            async with small if len(body) <= _SMALL_BODY else large:
                return Response(await asyncio.to_thread(scorer.answer, body, explain), media_type=_JSON)
        except Refusal as refusal:
            return _refused(refusal)
        except (Exception, PanicException) as error:
            # An error's message may quote a row, so only its type and place are logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            _log.error("Scoring failed with %s at:\n%s", type(error).__name__, place)
            return _refused(Refusal(500, "Scoring failed through a fault in Fitwell. The service's log says where."))

    app.add_route("/predict", predict, ["POST"])
    return _Gate(app, token)


@dataclass(frozen=True)
class _Gate:
    """Turns away strangers before their body is read, and gives every answer the protective headers."""

    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        respond = self.app
        headers = Headers(scope=scope)
        try:
            if self.token is None:
                require_local_name(headers.get("host", ""))
            elif scope["path"] not in _OPEN:
                require_token(headers.get("authorization", ""), self.token)
        except Refusal as refusal:
            respond = _refused(refusal)
        await respond(scope, receive, protected)


def _wants_explanation(request: Request) -> bool:
    options = request.query_params
    choice = options.get("explain", "false").lower()
    if options.keys() - {"explain"} or choice not in ("true", "false", "1", "0"):
        raise Refusal(422, "The only parameter is `explain`, which is true or false.")
    return choice in ("true", "1")


async def _body(request: Request, limits: RequestLimits) -> bytes:
    """The body, which is refused as soon as its stated length, or what has come of it, passes the limit."""
    # Another site's page cannot send this type without asking first, and it is never told yes.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _JSON:
        raise Refusal(415, f"Send the header `Content-Type: {_JSON}`.")
    body = bytearray()
    stated = int(request.headers.get("content-length", 0))

    def require_room(size: int) -> None:
        if size > limits.body_bytes:
            raise Refusal(413, f"A body may have at most {limits.body_bytes:,} bytes. Split the batch.")

    require_room(stated)
    try:
        async with asyncio.timeout(limits.seconds):
            async for chunk in request.stream():
                require_room(len(body) + len(chunk))
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise Refusal(408, f"The body did not arrive within {limits.seconds:g} seconds. Send it again.") from None
    return bytes(body)


def _constant(content: bytes, kind: str = _JSON) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        return Response(content, media_type=kind)

    return respond


def _refused(refusal: Refusal) -> Response:
    headers = {"www-authenticate": "Bearer"} if refusal.status == 401 else None
    return Response(to_json({"message": str(refusal), "problems": refusal.problems}), refusal.status, headers, _JSON)


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    routes = "The routes are POST /predict, and GET /, /model, /openapi.json and /health."
    response = _refused(Refusal(error.status_code, f"{error.detail}. {routes}"))
    response.headers.update(error.headers or {})
    return response
