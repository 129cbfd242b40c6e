"""How errors are sent."""

from starlette.responses import JSONResponse, Response

from perennial.client.errors import STATUSES, kind_of
from perennial.core.errors import PerennialError
from perennial.core.text import clean

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def problem(error: PerennialError) -> dict[str, str]:
    return {"error": kind_of(error).__name__, "message": clean(str(error))}


def refusal(error: PerennialError, status: int | None = None) -> Response:
    status = status or STATUSES[kind_of(error)]
    return JSONResponse(problem(error), status, _HEADERS.get(status))
