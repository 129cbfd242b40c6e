"""Moving a partition's loose events out of Redis: into a pack, then a snapshot, and only then forgetting them."""

import asyncio
from collections import defaultdict
from uuid import uuid4

from perennial import crashpoints
from perennial.core.state import State
from perennial.history.directory import Entry, Summary
from perennial.history.packs import PackBuilder
from perennial.history.projection import Stale
from perennial.history.reader import History
from perennial.history.snapshots import Directory
from perennial.history.states import open_state, seal_states
from perennial.store import Lost


async def pack(history: History, partition: int) -> int:
    """Returns how many bytes are loose afterwards. Appends can go on meanwhile."""
    projection, packs, snapshots = history.shelves[partition]
    meta, events, stored_states = await projection.loose()
    if not events:
        return 0
    by_agent: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
    for event_id, event in events.items():
        agent, _, seq = event_id.rpartition(b"@")
        by_agent[agent][int(seq)] = event
    states: list[State] = []
    for agent, loose in by_agent.items():
        state = await open_state(stored_states[agent], history.keyring)
        states.append(state or await history.state_at(agent.decode(), max(loose)))
    heads = await seal_states(states, history.keyring)
    before = await projection.agents([state.agent for state in states], meta.cursor.offset)
    # Unique, so that a replaced owner which is still packing overwrites nothing.
    builder = PackBuilder(f"{meta.cursor.offset:020d}-{uuid4().hex[:8]}")

    def build() -> Directory:
        entries = {}
        for state, head, loose, stored in zip(states, heads, by_agent.values(), before, strict=True):
            forest = Entry.load(stored.entry).forest if stored.entry else []
            if forest and forest[-1].last + 1 != min(loose):
                raise Stale(f"Partition {partition} was packed by another executor.")
            forest = builder.add(forest, min(loose), [loose[seq] for seq in sorted(loose)], head)
            entries[state.agent] = Entry(Summary.of(state), state.needs_a_look, forest).dump()
        return entries

    entries = await asyncio.to_thread(build)
    await packs.put(builder)
    crashpoints.reach("pack_stored")
    try:
        await snapshots.publish(builder.name, meta.snapshot, meta.cursor, entries)
    except Lost:
        await projection.invalidate()
        raise Stale(f"The snapshot of partition {partition} is gone. It is being rebuilt.") from None
    crashpoints.reach("snapshot_stored")
    loose_bytes = await projection.packed(meta, builder.name, list(events), entries)
    if meta.snapshot:
        await snapshots.delete_before(meta.snapshot)
    return loose_bytes
