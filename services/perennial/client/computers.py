"""Reaching sandboxd, with Perennial's errors."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from perennial.core.errors import NotFound, PerennialError, Unavailable

if TYPE_CHECKING:
    import sandboxd


@asynccontextmanager
async def connected(tenant: str) -> AsyncIterator["sandboxd.Client"]:
    import sandboxd  # Most clients never need it.

    try:
        async with sandboxd.Client(patience=5) as client:
            yield client.within(tenant)
    except sandboxd.SandboxError as error:
        kind = (
            NotFound if error.status == 404 else PerennialError if error.status in (400, 409) else Unavailable
        )
        raise kind(str(error)) from None
