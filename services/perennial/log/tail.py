"""Reading chosen partitions from chosen offsets, on one consumer and one thread."""

import asyncio
import logging
import threading
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from perennial.log.config import kafka_config
from perennial.settings import Settings
from perennial.tasks import in_thread

log = logging.getLogger(__name__)

FEED_RECORDS = 5000
FEED_BYTES = 8 << 20


@dataclass(eq=False)
class Reading:
    """`sink` gets records on the event loop, and the partition's end offset whenever they reach it."""

    topic: str
    partition: int
    offset: int
    sink: Callable[[list[Message], int | None], None]
    stopped: bool = False


class Tail:
    """A partition can have one reading at a time."""

    def __init__(self, settings: Settings) -> None:
        config = kafka_config(settings, "consumer") | {"enable.partition.eof": True}
        config.pop("group.instance.id", None)
        self._consumer = Consumer(config)
        self._loop = asyncio.get_running_loop()
        # Only the thread changes the assignment, so it knows which reading each record was fetched for.
        self._changes: deque[tuple[Reading, bool]] = deque()
        self._changed = threading.Event()
        self._room = threading.Semaphore(2)
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="perennial-tail", daemon=True)
        self._thread.start()

    def start(self, reading: Reading) -> Reading:
        self._changes.append((reading, True))
        self._changed.set()
        return reading

    def stop(self, reading: Reading) -> None:
        if not reading.stopped:
            reading.stopped = True
            self._changes.append((reading, False))

    async def close(self) -> None:
        self._closed = True
        self._changed.set()
        await in_thread(lambda: self._thread.join(5))

    def _run(self) -> None:
        readings: dict[tuple[Any, Any], Reading] = {}
        while not self._closed:
            self._changed.clear()
            while self._changes:
                reading, starts = self._changes.popleft()
                where = [TopicPartition(reading.topic, reading.partition, reading.offset)]
                if starts:
                    readings[reading.topic, reading.partition] = reading
                    self._consumer.incremental_assign(where)
                else:
                    del readings[reading.topic, reading.partition]
                    self._consumer.incremental_unassign(where)
            if not readings:
                self._changed.wait(1)
            # `consume` alone would wait out its time-out to fill the batch.
            if (first := self._consumer.poll(0.03 if readings else 0)) is not None:
                records = [first, *self._consumer.consume(2000, 0)]
                self._room.acquire()
                self._loop.call_soon_threadsafe(self._deliver, records, dict(readings))
        self._consumer.close()

    def _deliver(self, records: list[Message], readings: dict[tuple[Any, Any], Reading]) -> None:
        self._room.release()
        batches: defaultdict[tuple[Any, Any], list[Message]] = defaultdict(list)
        ends: dict[tuple[Any, Any], int | None] = {}
        for record in records:
            where = record.topic(), record.partition()
            if (error := record.error()) is None:
                batches[where].append(record)
                ends[where] = None
            elif error.code() == KafkaError._PARTITION_EOF:
                ends[where] = record.offset()
            else:
                log.warning("Reading from Kafka: %s", error.str())
        for where, end in ends.items():
            if (reading := readings.get(where)) and not reading.stopped:
                reading.sink(batches[where], end)


class Feed:
    """One partition's records, for a reader that takes them at its own pace. Fetching stops while it is behind."""

    def __init__(self, tail: Tail, topic: str, partition: int, offset: int) -> None:
        self._tail, self._topic, self._partition = tail, topic, partition
        self._fetched = offset
        self._records: deque[Message] = deque()
        self._bytes = 0
        self._arrived = asyncio.Event()
        self._at_end = False
        self._reading = self._fetch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._tail.stop(self._reading)

    @property
    def caught_up(self) -> bool:
        return self._at_end and not self._records

    async def wait(self, seconds: float) -> bool:
        """Whether there is a record to take, waiting a while for one."""
        if not self._records:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._arrival()
        return bool(self._records)

    async def take(self, most: int) -> list[Message]:
        while not self._records:
            await self._arrival()
        taken: list[Message] = []
        size = 0
        while self._records and len(taken) < most and size < FEED_BYTES // 4:
            taken.append(self._records.popleft())
            size += len(taken[-1])
        self._bytes -= size
        if self._reading.stopped and len(self._records) < FEED_RECORDS / 2 and self._bytes < FEED_BYTES / 2:
            self._reading = self._fetch()
        return taken

    async def until(self, end: int) -> AsyncIterator[list[Message]]:
        """All the records before offset `end`, in batches. The last may go beyond it."""
        while (self._records[0].offset() or 0 if self._records else self._fetched) < end:
            if self._records:
                yield await self.take(2000)
            else:
                await self._arrival()

    async def _arrival(self) -> None:
        self._arrived.clear()
        await self._arrived.wait()

    def _fetch(self) -> Reading:
        return self._tail.start(Reading(self._topic, self._partition, self._fetched, self._receive))

    def _receive(self, records: list[Message], end: int | None) -> None:
        self._records += records
        self._bytes += sum(map(len, records))
        self._at_end = end is not None
        self._fetched = end if end is not None else (records[-1].offset() or 0) + 1
        if len(self._records) > FEED_RECORDS or self._bytes > FEED_BYTES:
            self._tail.stop(self._reading)
        self._arrived.set()
