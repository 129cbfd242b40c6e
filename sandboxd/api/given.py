"""What the routes are given."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import IO, Annotated

from fastapi import Depends, Header, Request

from sandboxd import wire
from sandboxd.errors import TooLarge
from sandboxd.host.host import Host
from sandboxd.host.sandbox import Claim, Sandbox
from sandboxd.host.tunnels import Tunnels

BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


async def _host(request: Request) -> Host:
    host: Host = request.app.state.host
    return host


async def _tunnels(request: Request) -> Tunnels:
    tunnels: Tunnels = request.app.state.tunnels
    return tunnels


TheHost = Annotated[Host, Depends(_host)]
TheTunnels = Annotated[Tunnels, Depends(_tunnels)]


async def _sandbox(host: TheHost, id: wire.Name) -> Sandbox:
    return host.sandbox(id)


async def _claim(
    sandboxd_incarnation: Annotated[
        int | None, Header(description="Do nothing at any other incarnation.")
    ] = None,
    sandboxd_caller: Annotated[str | None, Header(max_length=200, description="Whose epoch this is.")] = None,
    sandboxd_epoch: Annotated[
        int, Header(ge=0, description="Do nothing if the caller has shown a higher one.")
    ] = 0,
) -> Claim:
    return Claim(sandboxd_incarnation, sandboxd_caller, sandboxd_epoch)


TheSandbox = Annotated[Sandbox, Depends(_sandbox)]
TheClaim = Annotated[Claim, Depends(_claim)]


def spool(host: Host) -> IO[bytes]:
    """Bodies go through one, so that a slow client never holds up a checkpoint."""
    return tempfile.SpooledTemporaryFile(1 << 20, dir=str(host.services.machine.folder))


@asynccontextmanager
async def received(request: Request, host: Host, limit: int) -> AsyncIterator[tuple[IO[bytes], int]]:
    too_large = TooLarge(f"The upload is over the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    with spool(host) as body:
        async for piece in request.stream():
            if body.write(piece) and body.tell() > limit:
                raise too_large
        size = body.tell()
        body.seek(0)
        yield body, size


def pieces(body: IO[bytes]) -> Iterator[bytes]:
    with body:
        body.seek(0)
        while piece := body.read(1 << 20):
            yield piece
