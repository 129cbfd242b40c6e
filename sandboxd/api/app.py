"""The application: its routes, its token, and how errors are sent."""

import hmac
import logging
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from sandboxd import metrics
from sandboxd.api import commands, erasures, files, sandboxes, templates
from sandboxd.errors import SandboxError, TooLarge, Unauthorized, Unavailable, explain
from sandboxd.host.host import Host
from sandboxd.host.tunnels import Tunnels

log = logging.getLogger(__name__)

MAX_JSON_BYTES = 1 << 20
_STREAMED = ("/file", "/archive", "/templates")


class Problem(BaseModel):
    """`error` is the name of a class in `sandboxd`."""

    error: str
    message: str


def make_app() -> FastAPI:
    app = FastAPI(
        title="sandboxd",
        version=version("perennial-agents"),
        docs_url=None,
        redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))],  # For the document. `Door` does the checking.
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((SandboxError, RequestValidationError, OSError), _answer),
    )
    for module in templates, sandboxes, erasures, commands, files:
        app.include_router(module.router, prefix="/v1")

    @app.get("/metrics", response_class=Response)
    async def show_metrics() -> Response:
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    return app


class Door:
    """Checks a request before any of its body is read. Only /healthz and /readyz need no token."""

    def __init__(self, host: Host, tunnels: Tunnels, token: str) -> None:
        app = make_app()
        app.state.host, app.state.tunnels = host, tunnels
        self._app: ASGIApp = app
        self._host = host
        self._expected = f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = Headers(scope=scope), self._app
        size = MAX_JSON_BYTES + 1 if "transfer-encoding" in headers else int(headers.get("content-length", 0))
        if scope["path"] == "/healthz":
            answer = Response("ok\n")
        elif scope["path"] == "/readyz":
            answer = Response("ok\n") if self._host.is_ready else Response("not ready\n", 503)
        elif not hmac.compare_digest(headers.get("authorization", "").encode("latin-1"), self._expected):
            answer = _response(Unauthorized("The token is missing or wrong. Set SANDBOXD_TOKEN."))
        elif size > MAX_JSON_BYTES and not scope["path"].endswith(_STREAMED):
            answer = _response(
                TooLarge(f"This request needs a Content-Length of at most {MAX_JSON_BYTES:,}.")
            )
        await answer(scope, receive, send)


async def _answer(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return _response(SandboxError(f"The request is wrong. {explain(error)}."))
    if isinstance(error, SandboxError):
        return _response(error)
    log.error("A request failed.", exc_info=error)
    return _response(Unavailable(f"The host failed: {error}."))


def _response(error: SandboxError) -> Response:
    return JSONResponse(Problem(error=type(error).__name__, message=str(error)).model_dump(), error.status)
