"""Erasing families of agents. Each part can be done twice, so an erasure that was cut short is simply run again."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from perennial import dead_letters
from perennial.client.connection import ACKNOWLEDGE_SECONDS, Connection
from perennial.client.throwaways import Throwaways
from perennial.client.whom import scope_of, user
from perennial.core.computer import computer_id
from perennial.core.erasure import root_of
from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.core.events import Erased
from perennial.core.ids import tenant_of
from perennial.core.text import clean
from perennial.history.directory import Summary
from perennial.tasks import in_batches, in_thread, now_ms, together

_LEVEL_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Erasure:
    """What an erasure takes: `agents` with their `computers`. It leaves `shared_computers`, which others can use.

    It cannot take `unsealed` agents, which were created before encryption was on. It was asked of `agent` or `tenant`.
    """

    agents: tuple[str, ...]
    families: tuple[str, ...]
    computers: tuple[str, ...]
    shared_computers: tuple[str, ...]
    unsealed: tuple[str, ...]
    agent: str | None = None
    tenant: str | None = None


class Eraser(Connection):
    async def erasure(self, agent: str | None = None, *, tenant: str | None = None) -> Erasure:
        """What erasing this agent or tenant would take. It changes nothing."""
        if agent:
            self._reach.agent(agent)
        self._reach.scope(scope_of(agent, {"tenant": tenant}))
        everyone = await self._everyone()
        roots = {_root(each) for each in everyone if each.id == agent or tenant_of(each.id) == tenant}
        if not roots:
            raise NotFound(f"There is no agent {agent}." if agent else f"The tenant {tenant} has no agents.")
        members = [each for each in everyone if _root(each) in roots]
        sealed = [each for each in members if each.family or each.status == "erased"]
        unsealed = [each for each in members if not (each.family or each.status == "erased")]
        if not sealed:
            raise PerennialError(
                f"{agent or tenant} cannot be erased: it was created without PERENNIAL_ENCRYPTION_KEY, "
                "so Kafka keeps its events in the clear."
            )
        used = {each.computer for each in sealed if each.computer}
        own = {computer_id(self._kafka.topics.identity, each.id) for each in sealed}
        kept = used - own if agent else used & {each.computer for each in unsealed}
        return Erasure(
            agents=tuple(each.id for each in sealed),
            families=tuple(sorted({_root(each) for each in sealed})),
            computers=tuple(sorted(used - kept)),
            shared_computers=tuple(sorted(kept)),
            unsealed=tuple(each.id for each in unsealed),
            agent=agent,
            tenant=tenant,
        )

    async def erase(self, erasure: Erasure, *, why: str = "", by: str | None = None) -> dict[str, int | None]:
        """It cannot be undone. Returns, for each topic that has copies in the clear, when they are gone, if ever."""
        erased = Erased(by=clean(by or user())[:200], why=clean(why)[:2000])
        await in_batches(self._keyring.destroy, erasure.families)
        try:
            members = await self._stop(set(erasure.families), erased)
        finally:
            await in_batches(self._keyring.delete_objects, erasure.families)
        await self._delete_dead_letters([each.id for each in members], erasure.tenant)
        if erasure.computers or any(each.computer for each in members):
            # Also those that were being made just now.
            own = {computer_id(self._kafka.topics.identity, each.id) for each in members}
            throwaways = Throwaways(self._keyring.plain, self._kafka.topics.identity)
            forks = await throwaways.of({_root(each) for each in members if each.computer})
            await _erase_computers(tenant_of(erasure.agents[0]), sorted({*erasure.computers, *own, *forks}))
        topics = self._kafka.topics
        copies = [topics.inbox, topics.commands, topics.replies, topics.dead_letter]
        keeps = await in_thread(lambda: self._kafka.admin.keeps_for(copies))
        return {topic: None if (ms := keeps[topic]) is None else now_ms() + ms for topic in copies}

    async def _stop(self, families: set[str], erased: Erased) -> list[Summary]:
        """Have each member's owner record it. That takes in forks and children that were born meanwhile."""
        told: set[str] = set()
        left = patience = 0
        while True:
            members = [each for each in await self._everyone() if _root(each) in families]
            if not (waiting := [each.id for each in members if each.family]):
                return members
            untold = [agent for agent in waiting if agent not in told]
            await in_batches(partial(self._command, body=erased), untold)
            told.update(waiting)
            if len(waiting) != left:
                left, patience = len(waiting), now_ms() + ACKNOWLEDGE_SECONDS * 1000
            elif now_ms() > patience:
                raise Unavailable(
                    f"The keys are destroyed, but no executor has stopped {waiting[0]}. "
                    "Start one, and erase again to finish."
                )
            await asyncio.sleep(0.2)

    async def _delete_dead_letters(self, agents: list[str], tenant: str | None) -> None:
        """Those that were too large for their topic, and so would never expire.

        A tenant also has some that are no agent's: its triggers', and first messages that were refused.
        """
        store, folders = self._keyring.plain, {dead_letters.folder_of(agent.encode()) for agent in agents}
        whole = tenant and dead_letters.folder_of_tenant(tenant.encode())
        theirs = [
            path
            for path in await store.list(dead_letters.FOLDER)
            if (folder := path.rpartition("/")[0]) in folders or folder.rpartition("/")[0] == whole
        ]
        await in_batches(store.delete, theirs)

    async def _everyone(self) -> list[Summary]:
        """An erasure must not go by a list that is behind."""
        partitions = range(self._kafka.topics.partitions)
        if not all(await together(self._backend.level(each, _LEVEL_SECONDS) for each in partitions)):
            raise Unavailable("Redis is behind the log, so agents could be missed. Is an executor running?")
        return await self._summaries(exact=True)


async def _erase_computers(tenant: str, ids: Sequence[str]) -> None:
    import sandboxd

    try:
        async with sandboxd.Client() as client:
            await (computers := client.within(tenant)).erase(ids)
            for name in {each.name for each in await computers.splits()}.intersection(ids):
                await computers.delete_split(name)  # It is named after its agent's computer.
    except sandboxd.SandboxError as error:
        raise Unavailable(
            f"The agents are erased, but not their computers. Erase again to finish. {error}"
        ) from None


def _root(summary: Summary) -> str:
    return root_of(summary.id, summary.ancestors)
