"""Sandboxes, their checkpoints and their tunnels."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from sandboxd import wire
from sandboxd.api.given import TheClaim, TheHost, TheSandbox, TheTunnels

router = APIRouter(prefix="/sandboxes", tags=["sandboxes"])


@router.post("")
async def create(host: TheHost, wanted: wire.NewSandbox) -> wire.Sandbox:
    """Restore a template's golden checkpoint, or any other, as a new sandbox."""
    return (await host.create(wanted)).summary()


@router.get("")
async def list_sandboxes(host: TheHost) -> list[wire.Sandbox]:
    records = await asyncio.to_thread(host.services.records.sandboxes)
    return [record.summary() for record in records]


@router.get("/{id}")
async def describe(sandbox: TheSandbox) -> wire.Sandbox:
    """This does not wake it."""
    return (await sandbox.current()).summary()


@router.delete("/{id}", status_code=204)
async def delete(sandbox: TheSandbox, tunnels: TheTunnels) -> None:
    for tunnel in (await sandbox.delete()).tunnels.values():
        await tunnels.release(tunnel)


@router.post("/{id}/checkpoints")
async def checkpoint(sandbox: TheSandbox, claim: TheClaim) -> wire.Checkpoint:
    """Answers once it is in the object store. The sandbox runs on."""
    return (await sandbox.checkpoint(claim)).summary()


@router.get("/{id}/checkpoints")
async def list_checkpoints(
    host: TheHost, sandbox: TheSandbox, last: Annotated[int, Query(ge=1, le=1000)] = 100
) -> list[wire.Checkpoint]:
    records, id = host.services.records, (await sandbox.current()).id
    manifests = await asyncio.to_thread(
        lambda: list(map(records.manifest, records.checkpoint_ids(id)[-last:]))
    )
    return [each.summary() for each in manifests if not each.erased]


@router.post("/{id}/suspend")
async def suspend(sandbox: TheSandbox) -> wire.Sandbox:
    await sandbox.suspend()
    return sandbox.record.summary()


@router.post("/{id}/resume")
async def resume(sandbox: TheSandbox, force: bool = False) -> wire.Sandbox:
    """`force` takes it from another host, losing what it has done since its last checkpoint."""
    await sandbox.resume(force)
    return sandbox.record.summary()


@router.post("/{id}/rollback")
async def roll_back(
    host: TheHost, sandbox: TheSandbox, checkpoint: wire.CheckpointId | None = None
) -> wire.Sandbox:
    """By default to its last checkpoint."""
    await host.roll_back(sandbox.id, checkpoint)
    return sandbox.record.summary()


@router.post("/{id}/rebase")
async def rebase(host: TheHost, sandbox: TheSandbox, template: wire.Name | None = None) -> wire.Sandbox:
    """Keep its changes under the working folder, on the latest build of a template, by default its own."""
    await host.rebase(sandbox.id, template)
    return sandbox.record.summary()


@router.post("/{id}/forks")
async def fork(
    host: TheHost, sandbox: TheSandbox, count: Annotated[int, Query(ge=1, le=wire.MAX_FORKS)] = 1
) -> list[wire.Sandbox]:
    """Checkpoint it, and restore that `count` times."""
    return [record.summary() for record in await host.fork(sandbox.id, count)]


@router.put("/{id}/tunnels/{port}")
async def open_tunnel(
    tunnels: TheTunnels, id: wire.Name, port: wire.Port, wanted: wire.NewTunnel
) -> wire.Tunnel:
    """For a port that is open already, this gives a new token."""
    return await tunnels.open(id, port, wanted)


@router.delete("/{id}/tunnels/{port}", status_code=204)
async def close_tunnel(tunnels: TheTunnels, id: wire.Name, port: wire.Port) -> None:
    await tunnels.close(id, port)
