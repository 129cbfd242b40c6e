"""Tunnels to the apps on agents' computers, and to throwaway forks of them as they once were."""

import asyncio
import logging
import secrets
from contextlib import suppress
from hashlib import sha256

import sandboxd
from perennial.client.computers import connected
from perennial.client.errors import RateLimited
from perennial.client.throwaways import Lease, Throwaways
from perennial.core.erasure import root_of
from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.core.ids import event_id, tenant_of
from perennial.core.state import State
from perennial.gateway import wire
from perennial.tasks import now_ms

log = logging.getLogger(__name__)

LIVE_SECONDS, FORK_SECONDS, SWEEP_SECONDS = 3600, 900, 30
MAX_FORKS, MAX_FORKS_OF_TENANT = 32, 4
_IDLE_SECONDS = 120  # sandboxd then suspends a fork by itself, even if no gateway is left.


class Previews:
    def __init__(self, throwaways: Throwaways) -> None:
        self._throwaways, self._leasing = throwaways, asyncio.Lock()

    async def describe(self, head: State) -> wire.Sandbox:
        id = _computer_of(head)
        async with connected(tenant_of(head.agent)) as client:
            return wire.Sandbox(**dict(await client.sandbox(id).describe()))

    async def live(self, head: State, port: int | None) -> wire.Preview:
        id = _computer_of(head)
        if head.stop and head.stop.kills:
            raise PerennialError(
                f"{head.agent} is killed, and a preview would wake its computer. Resume it first."
            )
        async with connected(tenant_of(head.agent)) as client:
            return await _open(client.sandbox(id), port, now_ms() + LIVE_SECONDS * 1000)

    async def past(self, head: State, state: State, port: int | None) -> wire.Preview:
        """The fork has no way out, so what was running then can have no effect now."""
        if head.erased or not (state.computer and (checkpoint := state.computer.checkpoint)):
            raise NotFound(f"There is no checkpoint of a computer at {event_id(head.agent, state.seq)}.")
        async with connected(tenant_of(head.agent)) as client:
            lease = await self._lease(client, head, checkpoint)
            try:
                fork = await client.create(
                    checkpoint=checkpoint,
                    id=lease.sandbox,
                    egress=(),
                    gateways=(),
                    idle_seconds=_IDLE_SECONDS,
                )
                if lease not in await self._throwaways.leases():
                    raise Unavailable("Newer previews have taken this one's place. Try again.")
                preview = await _open(fork, port, lease.expires)
            except (Unavailable, sandboxd.NotFound):
                await self._end(client, lease)
                raise
        return preview.model_copy(update={"checkpoint": checkpoint, "behind": state.computer.behind})

    async def run(self) -> None:
        """Delete the forks whose time is up, whichever gateway made them."""
        while True:
            with suppress(Unavailable):
                for lease in await self._throwaways.leases():
                    if lease.expires < now_ms():
                        await self._sweep(lease)
            await asyncio.sleep(SWEEP_SECONDS)

    async def _sweep(self, lease: Lease) -> None:
        try:
            async with connected(lease.tenant) as client:
                await self._end(client, lease)
        except PerennialError as error:
            log.warning("The preview %s is not deleted yet. %s", lease.sandbox, error)

    async def _lease(self, client: sandboxd.Client, head: State, checkpoint: str) -> Lease:
        tenant, family = tenant_of(head.agent), root_of(head.agent, head.ancestors)
        stem = f"preview-{sha256(f'{family} {checkpoint}'.encode()).hexdigest()[:20]}-"
        async with self._leasing:
            leases = await self._throwaways.leases()
            own = [each for each in leases if each.tenant == tenant]
            for lease in own:
                if lease.sandbox.startswith(stem) and lease.expires > now_ms() + FORK_SECONDS * 1000 / 5:
                    return lease
            if len(leases) >= MAX_FORKS and not own:
                raise RateLimited(
                    "There is no room for another preview just now. Try again in a few minutes."
                )
            for lease in own[: max(len(own) + 1 - MAX_FORKS_OF_TENANT, len(leases) >= MAX_FORKS)]:
                await self._end(client, lease)
            lease = Lease(now_ms() + round(FORK_SECONDS * 1000), tenant, stem + secrets.token_hex(4))
            await self._throwaways.add(lease, family)
            return lease

    async def _end(self, client: sandboxd.Client, lease: Lease) -> None:
        with suppress(sandboxd.NotFound):
            await client.sandbox(lease.sandbox).delete()
        await self._throwaways.release(lease)


def _computer_of(head: State) -> str:
    if head.erased or not (head.computer and head.computer.id):
        raise NotFound(f"{head.agent} has no computer. One is made when a tool first needs it.")
    return head.computer.id


async def _open(sandbox: sandboxd.Sandbox, port: int | None, expires: int) -> wire.Preview:
    if not (port := port or (await sandbox.describe()).port):
        raise PerennialError("Give a `port`, since the computer's template names none.")
    tunnel = await sandbox.tunnel(port, expires_in=max((expires - now_ms()) / 1000, 1))
    return wire.Preview(
        url=tunnel.url, origin=tunnel.origin, port=port, expires=expires, checkpoint=None, behind=False
    )
