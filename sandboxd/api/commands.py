"""Commands. Each call is short, and none holds any state, so a caller can always pick up where it was."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from sandboxd import wire
from sandboxd.api.given import BYTES, TheClaim, TheSandbox
from sandboxd.host.sandbox import Claim

router = APIRouter(prefix="/sandboxes/{id}/commands", tags=["commands"])
Offset = Annotated[int, Query(ge=0, le=1 << 62)]


@router.get("")
async def list_commands(sandbox: TheSandbox) -> list[wire.Command]:
    """Those that run, and the last few that ended."""
    async with sandbox.use() as instance:
        return await instance.guest.commands()


@router.put("/{command}")
async def start(
    sandbox: TheSandbox, claim: TheClaim, command: wire.CommandId, wanted: wire.NewCommand
) -> wire.Command:
    """An ID that is among the sandbox's last 4,096 is not started again."""
    async with sandbox.use(claim, repeats=command) as instance:
        return await instance.start(command, wanted)


@router.get("/{command}/output")
async def read_output(
    sandbox: TheSandbox,
    claim: TheClaim,
    command: wire.CommandId,
    stdout: Offset = 0,
    stderr: Offset = 0,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
) -> wire.Output:
    """What follows the offsets, waiting up to `wait` seconds for some."""
    async with sandbox.use(Claim(claim.incarnation)) as instance:
        return await instance.read(command, stdout, stderr, wait)


@router.post("/{command}/stdin", openapi_extra={"requestBody": BYTES})
async def write_stdin(
    request: Request, sandbox: TheSandbox, claim: TheClaim, command: wire.CommandId, close: bool = False
) -> int:
    """Returns how many bytes there was room for. Send the rest again; `close` acts only with the last."""
    data = await request.body()
    async with sandbox.use(claim, repeats=command) as instance:
        return await instance.guest.write(command, data, close)


@router.post("/{command}/signal", status_code=204)
async def send_signal(
    sandbox: TheSandbox,
    claim: TheClaim,
    command: wire.CommandId,
    number: Annotated[int, Query(ge=1, le=15)] = 9,
) -> None:
    """9 ends the command and all its descendants. Any other goes to its process group."""
    async with sandbox.use(claim, repeats=command) as instance:
        await instance.guest.signal(command, number)


@router.put("/{command}/size", status_code=204)
async def resize_terminal(sandbox: TheSandbox, command: wire.CommandId, size: wire.Size) -> None:
    async with sandbox.use() as instance:
        await instance.guest.resize(command, size)
