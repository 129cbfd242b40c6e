"""Waking a partition's agents when they are due. Only the next few seconds are in memory, and the rest in Redis."""

import asyncio
import heapq
from collections.abc import Awaitable, Callable
from contextlib import suppress

from perennial.history.projection import Projection
from perennial.tasks import now_ms, patiently, together

HORIZON_MS = 3000
LOOK_SECONDS = 1
_MOST_AT_A_LOOK, _BATCH = 5000, 200
# After ringing. Agents that fall due meanwhile then share their reads and their commits.
_PAUSE_SECONDS = 0.1


class Alarms:
    """`ring` gets agents that may be due. Their own states say whether they are, so a stale alarm does no harm."""

    def __init__(self, projection: Projection, ring: Callable[[list[str]], Awaitable[None]]) -> None:
        self._projection, self._ring = projection, ring
        self._heap: list[tuple[int, str]] = []
        self._known: set[tuple[int, str]] = set()
        self._sooner = asyncio.Event()

    def watch(self, agent: str, due: int, now: int) -> None:
        if due < now + HORIZON_MS and (alarm := (due, agent)) not in self._known:
            self._known.add(alarm)
            heapq.heappush(self._heap, alarm)
            if self._heap[0] is alarm:
                self._sooner.set()

    async def run(self) -> None:
        await together([self._keep_looking(), self._keep_ringing()])

    async def _keep_looking(self) -> None:
        while True:
            found = await patiently(lambda: self._projection.due(now_ms() + HORIZON_MS, _MOST_AT_A_LOOK))
            now = now_ms()
            for agent, due in found:
                self.watch(agent, due, now)
            await asyncio.sleep(LOOK_SECONDS)

    async def _keep_ringing(self) -> None:
        while True:
            now, alarms = now_ms(), list[tuple[int, str]]()
            while self._heap and self._heap[0][0] <= now and len(alarms) < _BATCH:
                alarms.append(heapq.heappop(self._heap))
            if alarms:
                self._known.difference_update(alarms)
                await self._ring(list({agent: None for _, agent in alarms}))
                if len(alarms) < _BATCH:
                    await asyncio.sleep(min(_PAUSE_SECONDS - (now_ms() - now) / 1000, _PAUSE_SECONDS))
                continue
            self._sooner.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout((self._heap[0][0] - now) / 1000 if self._heap else None):
                    await self._sooner.wait()
