"""The agents of one partition that are in memory: those at work, and a cache of those that lately were."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from perennial.core.erasure import remains
from perennial.core.state import State
from perennial.executor.attempts import Attempt
from perennial.executor.transcript import Transcript
from perennial.history.projector import Projector
from perennial.history.reader import History
from perennial.sealing import Key
from perennial.store import Store
from perennial.tasks import now_ms, patiently, together

IDLE_SECONDS = 120
# For the whole executor. A conversation that is still cached is not read and decoded again.
IDLE_BYTES = 64 << 20
_SWEEP_SECONDS, _SWEPT = 0.1, 500


@dataclass(slots=True, eq=False)
class Resident:
    """`state` runs ahead of the log: it includes the `uncommitted` events that are on their way."""

    state: State
    transcript: Transcript
    store: Store  # For its large bodies.
    key: Key | None = None
    attempts: list[Attempt] = field(default_factory=list)
    uncommitted: int = 0
    offset: int = 0
    used: float = field(default_factory=time.monotonic)


class Residents(dict[str, Resident]):
    def __init__(self, history: History, projector: Projector, partition: int, traced: bool) -> None:
        super().__init__()
        self._history, self._projector, self._partition = history, projector, partition
        self._traced = traced
        self._loading = asyncio.Lock()
        self._put_off: float | None = None  # The share of an eviction that came during a load.
        self._next_sweep = 0.0

    async def load(self, agents: Collection[str], families: Mapping[str, str] | None = None) -> None:
        """On return they are all resident, until the caller next awaits.

        `families` has, for agents that the caller will create if they are new, the family that each is born into.
        """
        keyring = self._history.keyring
        # One load at a time, or a slow one could bring back a state that others have since moved on from.
        async with self._loading:
            self._make_room()
            while missing := [agent for agent in agents if agent not in self]:
                for state in await patiently(partial(self._read, missing)):
                    key = await patiently(partial(keyring.key, state.family)) if state.family else None
                    self[state.agent] = self._resident(
                        remains(state) if state.family and not key else state, key
                    )
            if families and keyring.is_on:
                new = [each for each in families.items() if not self[each[0]].state.seq]
                await together(self._give_key(agent, family) for agent, family in new)

    def forget(self, resident: Resident) -> None:
        """Drop all that an erased agent has left in memory."""
        resident.transcript, resident.key = Transcript(resident.state, self._history.events), None

    def evict(self, share: float) -> None:
        """Forget idle agents that Redis has all of: sleepers, and any beyond the partition's `share` of the cache."""
        self._put_off = share
        if not self._loading.locked():
            self._make_room()

    def _make_room(self) -> None:
        """Between evictions, newcomers that have gone to sleep leave too: Python keeps most of its peak memory."""
        now, horizon = time.monotonic(), now_ms() + IDLE_SECONDS * 1000
        if self._put_off is not None:
            room, self._put_off = IDLE_BYTES * self._put_off, None
            for resident in sorted(filter(self._is_idle, self.values()), key=lambda resident: -resident.used):
                if (
                    resident.used < now - IDLE_SECONDS
                    or _sleeps_past(resident, horizon)
                    or (room := room - resident.transcript.size) < 0
                ):
                    del self[resident.state.agent]
        elif now > self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            for resident in list(islice(reversed(self.values()), _SWEPT)):
                if self._is_idle(resident) and _sleeps_past(resident, horizon):
                    del self[resident.state.agent]

    def _is_idle(self, resident: Resident) -> bool:
        return not (resident.attempts or resident.uncommitted) and resident.offset <= self._projector.offset

    def _resident(self, state: State, key: Key | None) -> Resident:
        store = key.store if key else self._history.keyring.plain
        return Resident(state, Transcript(state, self._history.events, self._traced), store, key)

    async def _give_key(self, agent: str, family: str) -> None:
        if self[agent].state.family == family:
            return
        key = await patiently(partial(self._history.keyring.for_newborn, agent, family))
        state = State(agent, family=family)
        self[agent] = self._resident(state if key else remains(state), key)

    async def _read(self, agents: list[str]) -> list[State]:
        return await self._history.states(self._partition, agents, at_least=self._projector.offset)


def _sleeps_past(resident: Resident, horizon: int) -> bool:
    """It has called `sleep`, or has never run and only has a message on its way."""
    # One with no `offset` has only just been loaded, by someone who is about to need it.
    if not resident.offset or ((state := resident.state).due or 0) <= horizon:
        return False
    calls = state.turn.calls if state.turn else ()
    return not state.digest or any(call.waiting and call.waiting.on == "time" for call in calls)
