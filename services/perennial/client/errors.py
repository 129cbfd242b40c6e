"""A gateway's refusals, and how any error travels from it: by name, with an HTTP status."""

from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.log.codec import Undecodable
from perennial.store import Lost


class Unauthorized(PerennialError):
    """The token is missing, wrong, expired or revoked."""


class Forbidden(PerennialError):
    """The token's role or tenant does not allow it."""


class TooLarge(PerennialError):
    pass


class RateLimited(Unavailable):
    pass


STATUSES: dict[type, int] = {
    PerennialError: 400,
    Undecodable: 400,
    Unauthorized: 401,
    Forbidden: 403,
    NotFound: 404,
    TooLarge: 413,
    RateLimited: 429,
    Lost: 500,
    Unavailable: 503,
}
KINDS: dict[str, type[PerennialError]] = {kind.__name__: kind for kind in STATUSES}


def kind_of(error: PerennialError) -> type:
    return next(kind for kind in type(error).__mro__ if kind in STATUSES)
