"""The API's routes, and its OpenAPI document."""

from functools import cache
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from perennial.core.errors import NotFound, PerennialError
from perennial.core.text import shorten
from perennial.gateway.problems import refusal
from perennial.gateway.routes import (
    access,
    agents,
    computers,
    dead_letters,
    drafts,
    erasures,
    evals,
    harnesses,
    hooks,
    messages,
    signals,
    supervision,
    timers,
    trajectory,
)
from perennial.gateway.wire import Problem


@cache
def make_app() -> FastAPI:
    """It holds no state: each request brings the gateway's parts with it."""
    app = FastAPI(
        title="Perennial",
        version=version("perennial-agents"),
        description="A route's `security` names the least role that it needs. Times are milliseconds since the epoch.",
        openapi_url=None,  # A route of ours serves it, to those with a token.
        redirect_slashes=False,
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            (RequestValidationError, HTTPException, PerennialError, Exception), _answer
        ),
    )
    for module in (
        access,
        agents,
        messages,
        trajectory,
        timers,
        computers,
        drafts,
        signals,
        supervision,
        dead_letters,
        erasures,
        evals,
        harnesses,
        hooks,
    ):
        app.include_router(module.router, prefix="/v1", tags=[module.__name__.rpartition(".")[2]])
    return app


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case PerennialError():
            return refusal(error)
        case RequestValidationError():
            wrong = (
                f"{shorten('.'.join(map(str, each['loc'])), 100)}: {each['msg']}"
                for each in error.errors()[:10]
            )
            is_json = not error.body or "json" in request.headers.get("content-type", "")
            hint = "" if is_json else " Send the body as `Content-Type: application/json`."
            return refusal(PerennialError(f"The request is wrong. {'; '.join(wrong)}.{hint}"))
        case HTTPException(status_code=404):
            return refusal(NotFound("There is no such route. In an agent's ID, write the slash as %2F or ~."))
        case HTTPException():
            response = refusal(PerennialError(f"{error.detail}."), error.status_code)
            response.headers.update(error.headers or {})
            return response
    return refusal(PerennialError("The gateway failed. Its log says why."), 500)
