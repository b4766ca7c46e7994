"""The service's routes."""

import asyncio

from fastapi import Request, Response
from pydantic_core import to_json
from starlette.types import ASGIApp

from fitwell.deploy.service.access import is_local_name, require_token
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.batching import Batcher
from fitwell.deploy.service.cases import case_of
from fitwell.deploy.service.gate import (
    JSON,
    OWN_CONTENT_ONLY,
    Gate,
    as_json,
    bare_app,
    constant,
    guarded,
    json_body,
    page_routes,
)
from fitwell.deploy.service.refusal import Refusal
from fitwell.deploy.service.schema import description, openapi

# The scoring page's Content-Security-Policy.
_POLICY = f"{OWN_CONTENT_ONLY}; style-src 'self'; require-trusted-types-for 'script'"
_SMALL_BODY = 16_000  # bytes; requests up to this size queue apart, so that one case never waits behind a batch


def application(scorer: ServedModel, token: str | None = None) -> ASGIApp:
    app = bare_app("The routes are POST /predict, and GET /, /model, /openapi.json and /health.")
    # These say nothing of the model, so they need no token.
    public = page_routes(__package__) | {"/health": constant(to_json({"status": "ok"}))}
    for path, route in public.items():
        app.add_route(path, route)
    app.add_route("/model", constant(to_json(description(scorer))))
    app.add_route("/openapi.json", constant(to_json(openapi(scorer, token is not None))))
    # Scoring runs in threads, to keep the event loop free. Batches queue apart, so that single rows pass them.
    small = asyncio.Semaphore(2)
    large = asyncio.Semaphore(1)
    batchers = {explain: Batcher(scorer, explain) for explain in (False, True)}

    async def predict(request: Request) -> Response:
        explain = _wants_explanation(request)
        body = await json_body(request, scorer.limits)
        if len(body) <= _SMALL_BODY:
            return Response(await batchers[explain].answer(body), media_type=JSON)
        async with large:
            return Response(await asyncio.to_thread(scorer.answer, body, explain), media_type=JSON)

    async def case(request: Request) -> Response:
        body = await json_body(request, scorer.limits)
        async with small if len(body) <= _SMALL_BODY else large:
            return as_json(await asyncio.to_thread(case_of, scorer, body))

    def admit(request: Request) -> None:
        if token is None and not is_local_name(request.headers.get("host", "")):
            raise Refusal(400, "Without a token, the Host header must be localhost or a loopback address.")
        if token is not None and request.scope["path"] not in public:
            require_token(request.headers.get("authorization", ""), token)

    app.add_route("/predict", guarded(predict, "Scoring"), ["POST"])
    app.add_route("/case", guarded(case, "Scoring"), ["POST"])
    return Gate(app, admit, _POLICY)


def _wants_explanation(request: Request) -> bool:
    options = request.query_params
    choice = options.get("explain", "false").lower()
    if options.keys() - {"explain"} or choice not in ("true", "false", "1", "0"):
        raise Refusal(422, "The only parameter is `explain`, which is true or false.")
    return choice in ("true", "1")
