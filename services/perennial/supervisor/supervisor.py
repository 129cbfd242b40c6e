"""The supervisor: its connections, its place in the group, and its partitions."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from perennial.core.errors import Unavailable
from perennial.history.projection import connect
from perennial.history.reader import History
from perennial.ledger.balances import Balances
from perennial.log.kafka import Kafka
from perennial.settings import Settings
from perennial.store import Store
from perennial.supervisor.partition import Partition
from perennial.supervisor.services import Services
from perennial.supervisor.stream import Record, Stream
from perennial.tasks import first_of, together

log = logging.getLogger(__name__)

COMMIT_SECONDS = 1


class Supervisor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._stream = Stream(
            services.settings, services.kafka.topics, self._give, self._assigned, self._commit
        )
        self._partitions: dict[int, Partition] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._committed: dict[int, int] = {}
        self._has_joined = False
        self._ended = asyncio.get_running_loop().create_future()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Supervisor"]:
        async with AsyncExitStack() as stack:
            store = Store.open(settings.store_url)
            redis = await stack.enter_async_context(connect(settings))
            kafka = await stack.enter_async_context(Kafka.open(settings, create=True))
            history = History(kafka.topics, kafka.codec, redis, store)
            balances = Balances(redis, history.namespace, kafka.topics.partitions)
            yield cls(Services(settings, kafka, store, history, balances))

    def is_ready(self) -> bool:
        return self._has_joined and all(partition.is_ready for partition in self._partitions.values())

    def stop(self, error: BaseException | None = None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    async def run(self, on_ready: Callable[[], None]) -> None:
        await first_of(
            self._serve(), self._stream.run(), together([self._announce(on_ready), self._keep_committing()])
        )

    async def _serve(self) -> None:
        try:
            if error := await self._ended:
                raise error
            await self._commit()
        finally:
            await self._release(set(self._partitions))

    def _give(self, number: int, record: Record) -> None:
        if partition := self._partitions.get(number):
            partition.give(record)

    async def _assigned(self, numbers: set[int]) -> None:
        await self._release(self._partitions.keys() - numbers)
        for partition in self._partitions.values():
            partition.reassign()
        for number in () if self._ended.done() else numbers - self._partitions.keys():
            self._partitions[number] = Partition(self._services, number)
            self._tasks[number] = task = asyncio.create_task(self._partitions[number].run())
            task.add_done_callback(lambda task: None if task.cancelled() else self.stop(task.exception()))
        self._has_joined, self._committed = True, {}

    async def _release(self, numbers: set[int]) -> None:
        for number in numbers:
            del self._partitions[number]
        if tasks := [self._tasks.pop(number) for number in numbers]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _announce(self, on_ready: Callable[[], None]) -> None:
        while not self.is_ready():
            await asyncio.sleep(0.02)
        on_ready()

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(COMMIT_SECONDS)
            await self._commit()

    async def _commit(self) -> None:
        """One that fails only means that some notices are raised again, under the same IDs."""
        offsets = {
            number: each.settled for number, each in self._partitions.items() if each.settled is not None
        }
        if offsets and offsets != self._committed:
            with suppress(Unavailable):
                await self._stream.commit(offsets)
                self._committed = offsets
