"""Supervising one partition. Reading, posting and saving each go at their own pace, so an outage stops only one."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import aclosing, suppress
from functools import partial

from perennial.ledger.keeper import Keeper
from perennial.log.cursor import Stamped
from perennial.supervisor.services import Services
from perennial.tasks import in_thread, patiently, together

POST_SECONDS = 0.2
QUIET_SECONDS = 2
# Beyond this the oldest are let go, to be read again when their turn comes.
MAX_WAITING = 5000


class Partition:
    """Every record before the offset `settled` has had its notices and switches."""

    def __init__(self, services: Services, number: int) -> None:
        self._services, self._number = services, number
        self._waiting: deque[Stamped] = deque(maxlen=MAX_WAITING)
        self._arrived = asyncio.Event()
        self._is_placed = False
        self.keeper: Keeper | None = None
        self.settled: int | None = None
        self.is_ready = False

    def give(self, record: Stamped) -> None:
        self._waiting.append(record)
        self._arrived.set()

    def reassign(self) -> None:
        """Another supervisor may have had it meanwhile."""
        self._is_placed = False
        self._arrived.set()

    async def run(self) -> None:
        services, kafka = self._services, self._services.kafka
        self.keeper = keeper = await patiently(
            lambda: Keeper.open(kafka.topics, self._number, kafka.codec, services.balances, services.store)
        )
        await together([self._follow(keeper), self._post(keeper), self._save(keeper)])

    async def _follow(self, keeper: Keeper) -> None:
        while True:
            await patiently(partial(self._advance, keeper))
            self.settled = keeper.cursor.offset

    async def _advance(self, keeper: Keeper) -> None:
        kafka, topic = self._services.kafka, self._services.kafka.topics.trajectory
        if not self._is_placed:
            committed = await in_thread(
                lambda: kafka.admin.committed(kafka.topics.supervisors, topic, self._number)
            )
            await self._make_up(keeper, committed)
            self._is_placed = True
        elif self._waiting:
            records = list(self._waiting)
            self._waiting.clear()
            await self._enter(keeper, records)
        elif not await self._arrival():
            await self._make_up(keeper)

    async def _arrival(self) -> bool:
        self._arrived.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(QUIET_SECONDS):
                await self._arrived.wait()
        return self._arrived.is_set()

    async def _make_up(self, keeper: Keeper, end: int | None = None) -> None:
        kafka, topic = self._services.kafka, self._services.kafka.topics.trajectory
        end = await kafka.end(topic, self._number) if end is None else end
        async with aclosing(kafka.read(topic, self._number, keeper.cursor.offset, end)) as batches:
            async for records in batches:
                await self._enter(keeper, records)

    async def _enter(self, keeper: Keeper, records: Sequence[Stamped]) -> None:
        for record in records:
            if (offset := record.offset() or 0) > keeper.cursor.offset:
                await self._make_up(keeper, offset)
            if offset == keeper.cursor.offset:
                await keeper.enter(record)

    async def _post(self, keeper: Keeper) -> None:
        while True:
            is_placed = self._is_placed
            await patiently(keeper.post)
            self.is_ready |= is_placed
            await asyncio.sleep(POST_SECONDS)

    async def _save(self, keeper: Keeper) -> None:
        while True:
            await asyncio.sleep(POST_SECONDS)
            if keeper.is_due:
                await keeper.save()
