"""Files, folders and archives. A relative `path` starts at the working folder."""

import asyncio
from collections.abc import Callable
from typing import IO, Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse

from sandboxd import wire
from sandboxd.api.given import BYTES, TheClaim, TheHost, TheSandbox, pieces, received, spool
from sandboxd.errors import TooLarge, disk_errors
from sandboxd.runtime.files import Files

router = APIRouter(prefix="/sandboxes/{id}", tags=["files"])
Count = Annotated[int, Query(ge=0, le=1 << 62)]
_TAKES_BYTES: dict[str, Any] = {"status_code": 204, "openapi_extra": {"requestBody": BYTES}}
_GIVES_BYTES: dict[str, Any] = {"response_class": StreamingResponse, "responses": {200: BYTES}}


@router.get("/file", **_GIVES_BYTES)
async def read_file(
    host: TheHost, sandbox: TheSandbox, claim: TheClaim, path: str, offset: Count = 0, length: Count = 1 << 62
) -> StreamingResponse:
    return await _download(host, sandbox, claim, lambda files, out: files.read(path, out, offset, length))


@router.put("/file", **_TAKES_BYTES)
async def write_file(
    request: Request,
    host: TheHost,
    sandbox: TheSandbox,
    claim: TheClaim,
    path: str,
    mode: Annotated[int | None, Query(ge=0, le=0o777)] = None,
) -> None:
    """Missing folders are made."""
    limit = (await sandbox.current()).template.limits.disk
    async with received(request, host, limit) as (body, size), sandbox.use(claim) as instance:
        await asyncio.to_thread(instance.files.write, path, body, size, mode)


@router.get("/folder")
async def list_folder(sandbox: TheSandbox, claim: TheClaim, path: str = ".") -> list[wire.FileEntry]:
    async with sandbox.use(claim) as instance:
        return await asyncio.to_thread(instance.files.entries, path)


@router.get("/archive", **_GIVES_BYTES)
async def download_archive(
    host: TheHost, sandbox: TheSandbox, claim: TheClaim, path: str = "."
) -> StreamingResponse:
    """A tar of what a folder holds."""
    return await _download(host, sandbox, claim, lambda files, out: files.pack(path, out))


@router.put("/archive", **_TAKES_BYTES)
async def upload_archive(
    request: Request, host: TheHost, sandbox: TheSandbox, claim: TheClaim, path: str = "."
) -> None:
    """Lay a tar, compressed or not, over a folder."""
    limit = (await sandbox.current()).template.limits.disk
    async with received(request, host, limit) as (body, _), sandbox.use(claim) as instance:
        await asyncio.to_thread(instance.files.unpack, path, body)


class _Bounded:
    """A sparse file can be far larger than the disk that holds it."""

    def __init__(self, out: IO[bytes], limit: int) -> None:
        self._out, self._limit, self.tell = out, limit, out.tell

    def write(self, data: bytes) -> int:
        if self.tell() + len(data) > self._limit:
            raise TooLarge(f"A download can have {self._limit:,} bytes, as much as the sandbox's disk.")
        with disk_errors():  # Or it would be taken for the sandbox's own.
            return self._out.write(data)


async def _download(
    host: TheHost, sandbox: TheSandbox, claim: TheClaim, fill: Callable[[Files, Any], None]
) -> StreamingResponse:
    out = spool(host)
    try:
        async with sandbox.use(claim) as instance:
            await asyncio.to_thread(fill, instance.files, _Bounded(out, instance.template.limits.disk))
    except BaseException:
        out.close()
        raise
    return StreamingResponse(
        pieces(out), 200, {"content-length": str(out.tell())}, "application/octet-stream"
    )
