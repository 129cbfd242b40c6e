"""Errors that are meant for a person to read. The API sends them by name, and the client raises them again."""

import errno
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol


class SandboxError(Exception):
    """Says what happened, to what, and what to do next."""

    status = 400


class Unauthorized(SandboxError):
    status = 401


class Forbidden(SandboxError):
    status = 403


class NotFound(SandboxError):
    status = 404


class Conflict(SandboxError):
    status = 409


class Fenced(Conflict):
    """A caller with a higher epoch has taken over. Nothing was done."""


class RolledBack(Conflict):
    """The sandbox is not at the incarnation that the call names. Nothing was done."""


class Elsewhere(Conflict):
    """Another host has the sandbox. Nothing was done."""


class TooLarge(SandboxError):
    status = 413


class Corrupt(SandboxError):
    """Something in the object store is missing, or does not match its checksum."""

    status = 500


class Unavailable(SandboxError):
    """It may work if tried again."""

    status = 503


class Full(Unavailable):
    """No host has room for the sandbox. Nothing was done."""


class Stopping(Unavailable):
    """The client takes it as it would a refused connection."""


# After these a router asks another host.
DECLINED = Elsewhere, Full, Stopping

KINDS = {
    kind.__name__: kind
    for kind in (
        Unauthorized,
        Forbidden,
        NotFound,
        Conflict,
        Fenced,
        RolledBack,
        Elsewhere,
        TooLarge,
        Corrupt,
        Unavailable,
        Full,
        Stopping,
    )
}
# For a kind that only a newer sandboxd has.
_BY_STATUS = {
    kind.status: kind for kind in (Unauthorized, Forbidden, NotFound, Conflict, TooLarge, Unavailable)
}


def from_answer(status: int, body: bytes) -> SandboxError:
    """A 502, 503 or 504 that is not our own is from a proxy, which could not reach us."""
    try:
        problem = json.loads(body)
        return KINDS.get(problem["error"], _BY_STATUS.get(status, SandboxError))(problem["message"])
    except (ValueError, KeyError, TypeError):
        return (Stopping if status > 501 else SandboxError)(f"sandboxd answered with status {status}.")


def never_connected(error: Exception) -> bool:
    """Then the request was not sent, so any request can be sent again."""
    import aiohttp  # Here, so that the CLI starts quickly.

    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)


def disk_trouble(error: BaseException) -> str | None:
    """What to say if the host's disk is the cause. That is no bug, so it gets no traceback."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS):
        return f"The host's disk is full or failing ({error.strerror}). Make room in SANDBOXD_HOME."
    return None


@contextmanager
def disk_errors(kind: type[SandboxError] = Unavailable) -> Iterator[None]:
    """Raises the trouble of the host's disk as `kind`."""
    try:
        yield
    except OSError as error:
        if trouble := disk_trouble(error):
            raise kind(trouble) from None
        raise


class Invalid(Protocol):
    """pydantic's error, or FastAPI's."""

    def errors(self) -> Sequence[Any]: ...


def explain(error: Invalid) -> str:
    """Name each wrong field and why, but not its value, which may be huge or secret."""
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg'].removeprefix('Value error, ')}".removeprefix(
            ": "
        )
        for each in error.errors()[:10]
    )
