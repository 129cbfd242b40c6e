"""Templates."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from sandboxd import template_file, wire
from sandboxd.api.given import BYTES, TheHost, received
from sandboxd.errors import SandboxError, disk_errors

router = APIRouter(prefix="/templates", tags=["templates"])
_BACKLOG = 1000


@router.get("")
async def list_templates(host: TheHost) -> list[wire.BuiltTemplate]:
    return await asyncio.to_thread(host.services.records.templates)


@router.delete("/{name}", status_code=204)
async def delete_template(host: TheHost, name: wire.Name) -> None:
    """Its sandboxes go on."""
    await host.templates.delete(name)


@router.post("", openapi_extra={"requestBody": BYTES}, responses={200: {"model": wire.BuildLine}})
async def build_template(request: Request, host: TheHost, afresh: bool = False) -> StreamingResponse:
    """Takes a tar of template.yaml and the files that it names, and streams JSON lines. A hang-up does not stop it."""
    lines: asyncio.Queue[wire.BuildLine] = asyncio.Queue()
    stack = AsyncExitStack()
    archive, _ = await stack.enter_async_context(received(request, host, template_file.MAX_BYTES))

    def say(text: str) -> None:
        if text and lines.qsize() < _BACKLOG:
            lines.put_nowait(wire.BuildLine(log=text))

    async def build() -> None:
        last = wire.BuildLine(error="The build was cut short. sandboxd's log says why.")
        try:
            with disk_errors():
                async with stack:
                    last = wire.BuildLine(built=await host.templates.build(archive, say, afresh))
        except SandboxError as error:
            last = wire.BuildLine(error=str(error))
        finally:
            lines.put_nowait(last)

    async def stream() -> AsyncIterator[str]:
        while True:
            yield (line := await lines.get()).model_dump_json(exclude_defaults=True) + "\n"
            if not line.log:
                return

    host.jobs.start("build", build)
    return StreamingResponse(stream(), media_type="application/x-ndjson")
