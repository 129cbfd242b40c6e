"""Reading any agent's state and events, from wherever they are now: Redis, or packs, or an ancestor."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from redis.asyncio import Redis

from perennial.core import ids
from perennial.core.erasure import root_of
from perennial.core.errors import NotFound
from perennial.core.events import Event
from perennial.core.fold import fold
from perennial.core.state import State
from perennial.history.directory import Entry, Summary
from perennial.history.lookups import Lookups
from perennial.history.packs import Packs
from perennial.history.projection import Projection, Stale, Stored
from perennial.history.snapshots import Snapshots
from perennial.history.states import load_state, open_state, summary_in
from perennial.log.codec import Codec
from perennial.log.topics import Topics
from perennial.sealing import Keyring
from perennial.sealing.events import read_event
from perennial.store import Lost
from perennial.tasks import together

# The version of the layout in Redis and in the object store.
FORMAT = "v1"
_PAGE = 5000
_DECODED_AT_ONCE = 250
# When thousands of agents wake at once, their reads wait here. Timers and writes then still find a connection.
_READERS = 32


class Shelf(NamedTuple):
    """Where one partition's history is kept."""

    projection: Projection
    packs: Packs
    snapshots: Snapshots


class History:
    """With `repairs`, a missing or damaged pack has its partition rebuilt from Kafka."""

    def __init__(
        self, topics: Topics, codec: Codec, redis: Redis, keyring: Keyring, repairs: bool = False
    ) -> None:
        self._topics, self._codec, self._repairs = topics, codec, repairs
        self.keyring, store = keyring, keyring.plain
        self.namespace = f"perennial:{FORMAT}:{topics.topic_id}"
        self.packing = asyncio.Lock()  # A pack is made in memory, so a process makes one at a time.
        self.shelves = []
        for partition in range(topics.partitions):
            folder = f"history/{FORMAT}/{topics.topic_id}/{partition}"
            projection = Projection(redis, self.namespace, partition, keyring)
            self.shelves.append(Shelf(projection, Packs(store, f"{folder}/packs"), Snapshots(store, folder)))
        self._lookups = [Lookups(shelf.projection) for shelf in self.shelves]
        self._readers = asyncio.Semaphore(_READERS)

    async def event(self, record: bytes, agent: str, seq: int) -> Event:
        return await read_event(record, agent, seq, self._codec, self.keyring)

    async def states(self, partition: int, agents: Sequence[str], at_least: int = 0) -> list[State]:
        """The states as of offset `at_least` or later. An agent that does not exist has `seq` 0."""
        found = dict(
            zip(agents, await self.shelves[partition].projection.agents(agents, at_least), strict=True)
        )
        states = {
            agent: State(agent) if not any(stored) else stored.state and load_state(stored.state)
            for agent, stored in found.items()
        }
        if slow := [agent for agent, state in states.items() if not state]:
            states.update(
                zip(slow, await together(self._unpack(agent, found[agent]) for agent in slow), strict=True)
            )
        return [state for state in states.values() if state]

    async def state(self, agent: str) -> State:
        return (await self.states(self._topics.partition_of(agent), [agent]))[0]

    async def state_at(self, agent: str, seq: int) -> State:
        """The state of whichever agent of the lineage has the event `seq`, just after it."""
        state = await self.state(agent)
        if not 0 < seq <= state.seq:
            raise NotFound(
                f"There is no event {agent}@{seq}. "
                + (f"The last is {agent}@{state.seq}." if state.seq else "")
            )
        while seq < state.first_seq:
            state = await self.state(ids.split(state.forked_from or "")[0])
        if seq == state.seq:
            return state
        shelf = self._shelf(state.agent)
        stored = await shelf.projection.milestone(state.agent, seq)
        if not stored and (entry := (await shelf.projection.events(state.agent, 1, 0))[0]):
            async with self._repairing(entry):
                found = await shelf.packs.state_at_or_before(entry.forest, seq)
            stored = found[1] if found else None
        earlier = await open_state(stored, self.keyring) if stored else None
        return await self._fold(earlier or State(state.agent, seq=state.first_seq - 1), seq)

    async def events(self, agent: str, first: int, last: int) -> AsyncIterator[Event]:
        """Part of the lineage: for a fork, its ancestors' events up to where it left them, then its own."""
        spans = []
        while first <= last:
            summary, entry = await self._glance(agent)
            if summary.seq < last:
                raise Stale(f"Redis does not have {agent}@{last} yet.")
            if summary.status == "erased":
                self.keyring.forget(root_of(agent, summary.ancestors))
            parent, _, cut = (summary.forked_from or "@0").partition("@")
            spans.append((agent, max(first, int(cut) + 1), last, entry))
            agent, last = parent, min(last, int(cut))
        for span in reversed(spans):
            async for event in self._own_events(*span):
                yield event

    async def summaries(self, partition: int) -> list[Summary]:
        states, entries = await self.shelves[partition].projection.everyone()
        summaries = [Entry.load(entry).summary for agent, entry in entries.items() if agent not in states]
        for agent, stored in states.items():
            summaries.append(summary_in(stored) or Summary.of(await self.state(agent.decode())))
        return summaries

    async def summary(self, agent: str) -> Summary:
        return (await self._glance(agent))[0]

    async def _glance(self, agent: str) -> tuple[Summary, Entry | None]:
        """Cheaper than its state, which may be in a pack or sealed."""
        async with self._readers:
            stored = await self._lookups[self._topics.partition_of(agent)].of(agent)
        entry = Entry.load(stored.entry) if stored.entry else None
        summary = summary_in(stored.state) if stored.state else entry.summary if entry else None
        return summary or Summary.of(await self.state(agent)), entry

    async def _unpack(self, agent: str, stored: Stored) -> State:
        entry = Entry.load(stored.entry) if stored.entry else None
        if stored.state and (state := await open_state(stored.state, self.keyring)):
            return state
        if entry and not stored.state:
            async with self._repairing(entry):
                latest = await self._shelf(agent).packs.latest_state(entry.forest)
            if state := await open_state(latest, self.keyring):
                return state
        # Another release folded this agent, so we fold it again.
        first = entry.forest[0].since if entry else await self._shelf(agent).projection.first_seq(agent)
        return await self._fold(State(agent, seq=first - 1), None)

    async def _fold(self, state: State, last: int | None) -> State:
        async for event in self._own_events(state.agent, state.seq + 1, last):
            state = fold(state, event)
        return state

    async def _own_events(
        self, agent: str, first: int, last: int | None, entry: Entry | None = None
    ) -> AsyncIterator[Event]:
        """Packs never change, so Redis is not asked for what an `entry` already reaches."""
        shelf = self._shelf(agent)
        while last is None or first <= last:
            upto = min(first + _PAGE - 1, last or first + _PAGE)
            records: list[bytes] = []
            if not entry or entry.forest[-1].last < upto:
                async with self._readers:
                    entry, records = await shelf.projection.events(agent, first, upto)
            if entry and first <= entry.forest[-1].last:
                async with self._repairing(entry):
                    records = await shelf.packs.events(entry.forest, first, upto) + records
            for seq, record in enumerate(records, first):
                yield await self.event(record, agent, seq)
                if seq % _DECODED_AT_ONCE == 0:
                    await asyncio.sleep(0)  # A long history must not hold up other agents.
            if first + len(records) <= upto:
                if last is None:
                    return
                raise Stale(f"Redis does not have {agent}@{upto} yet.")
            first = upto + 1

    @asynccontextmanager
    async def _repairing(self, entry: Entry) -> AsyncIterator[None]:
        try:
            yield
        except Lost as error:
            if not self._repairs:
                raise
            shelf = self._shelf(entry.summary.id)
            # If the entry has changed, a rebuild is already under way.
            if (await shelf.projection.events(entry.summary.id, 1, 0))[0] == entry:
                await shelf.snapshots.delete_all()
                await shelf.projection.invalidate()
            raise Stale(f"{error} Its partition is being rebuilt from Kafka.") from None

    def _shelf(self, agent: str) -> Shelf:
        return self.shelves[self._topics.partition_of(agent)]
