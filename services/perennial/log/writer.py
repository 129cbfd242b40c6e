"""Appending to one partition of the trajectory topic, under a claim.

A record is committed once its writer has read it back and the fencing rule has accepted it. While one batch
is on its way the next gathers, from any number of agents: that is the group commit. So an idle partition adds no
delay, and a busy one costs the broker few requests and flushes.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar
from uuid import uuid4

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from perennial import crashpoints
from perennial.log.config import kafka_config
from perennial.log.cursor import Cursor, Positions, read_stamp, stamp
from perennial.log.tail import Reading, Tail
from perennial.settings import Settings

# Below a stock broker's limit of 1 MiB, with room for the key and headers.
MAX_RECORD_BYTES = 950_000
SILENCE_SECONDS = 5
_BATCH_SECONDS, _LONGEST_WAIT = 0.001, 0.01

T = TypeVar("T")


class Replaced(Exception):
    """This writer's records no longer count. All that it holds about the partition is stale."""


class Journal:
    """The producers and the consumer that all of a process's writers share.

    A producer that does not linger saves a commit 1 ms, but librdkafka's thread spins while it has records that
    it may not send yet. So `eager` takes a batch only when no other is on its way, and `lingering` the rest.
    """

    def __init__(self, settings: Settings, topic: str) -> None:
        self.topic = topic
        self.busy: set[object] = set()  # The writers that have records on their way.
        self.tail = Tail(settings)
        config = kafka_config(settings, "producer") | {"delivery.report.only.error": True}
        self.eager, self.lingering = (Producer({"linger.ms": ms} | config) for ms in (0, 1))

    async def run(self) -> None:
        while True:
            self.eager.poll(0)
            self.lingering.poll(0)
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        for producer in self.eager, self.lingering:
            producer.purge(blocking=False)
            producer.poll(0)
        await self.tail.close()


class Writer(Generic[T]):
    """`on_commit` gets the notes of newly committed records, in order. `cursor` is then just past them."""

    def __init__(
        self, journal: Journal, partition: int, cursor: Cursor, on_commit: Callable[[list[T]], None]
    ) -> None:
        self.cursor = cursor.copy()
        self.epoch = cursor.epoch + 1
        self.claimed = False
        self.missed = False  # Whether the former owner got records in between `cursor` and the claim.
        self._journal, self._partition, self._on_commit = journal, partition, on_commit
        self._producer = journal.eager  # It changes only while nothing that was sent is still on its way.
        self._token = uuid4().hex.encode()
        self._n = 0
        self._in_flight: deque[T | None] = deque()  # The notes of all that is not committed, sent or not.
        self._unsent: list[tuple[bytes | None, bytes | None, list[tuple[str, Any]]]] = []
        self._progress = asyncio.Event()
        self._failure: str | None = None
        self._failed = asyncio.Event()
        self._reading = journal.tail.start(Reading(journal.topic, partition, cursor.offset, self._read_back))

    async def claim(self) -> None:
        headers = [*stamp(self.epoch, 0), ("claim", self._token)]
        self._producer.produce(
            self._journal.topic, partition=self._partition, headers=headers, on_delivery=self._on_error
        )
        while not self.claimed:
            await self._wait()
        crashpoints.reach("claimed")

    def append(
        self, key: bytes | None, value: bytes | None, note: T | None, positions: Positions | None
    ) -> None:
        if self._failure:
            return
        self._n += 1
        if not self._in_flight:
            self._send_soon()
        self._in_flight.append(note)
        self._unsent.append((key, value, stamp(self.epoch, self._n, positions)))

    def move(self, positions: Positions) -> None:
        """Append a record that is no event, and only moves these positions."""
        self.append(None, None, None, positions)

    def flush(self) -> None:
        """Block until Kafka has all that was appended. Only a crash point needs this."""
        self._send()
        self._producer.flush()

    async def catch_up(self, in_flight: int = 0) -> None:
        """Wait until all but the last `in_flight` of the records appended so far are committed."""
        target = self._n - in_flight
        while self._n - len(self._in_flight) < target:
            await self._wait()

    async def watch(self) -> None:
        """Raise `Replaced` as soon as that is so."""
        while not self._failure:
            offset, waiting = self.cursor.offset, bool(self._in_flight)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._failed.wait(), SILENCE_SECONDS)
            # If the end of a batch was lost, only a later record can show the gap.
            if waiting and self.cursor.offset == offset:
                self.move({})
                self._send()
        raise Replaced(self._failure)

    def close(self, reason: str = "closed") -> None:
        self._failure = self._failure or reason
        self._journal.busy.discard(self)
        self._journal.tail.stop(self._reading)
        self._progress.set()
        self._failed.set()

    def _send_soon(self) -> None:
        """A broker takes a connection's batches one at a time. Rather than queue there, this one gathers here."""
        ahead = len(self._journal.busy - {self})
        self._journal.busy.add(self)
        self._producer = self._journal.lingering if ahead else self._journal.eager
        asyncio.get_running_loop().call_later(min(ahead * _BATCH_SECONDS, _LONGEST_WAIT), self._send)

    def _send(self) -> None:
        records, self._unsent = self._unsent, []
        produce, topic, on_error = self._producer.produce, self._journal.topic, self._on_error
        try:
            for key, value, headers in () if self._failure else records:
                produce(topic, value, key, self._partition, on_delivery=on_error, headers=headers)
        except (KafkaException, BufferError) as error:
            self.close(f"Kafka did not take a record: {error}")

    async def _wait(self) -> None:
        if not self._failure:
            self._progress.clear()
            await self._progress.wait()
        if self._failure:
            raise Replaced(self._failure)

    def _on_error(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self.close(f"Kafka did not take a record: {error.str()}")

    def _read_back(self, records: list[Message], _: int | None) -> None:
        cursor, notes = self.cursor, []
        for record in records:
            if not cursor.accept(record):
                epoch, n, _headers = read_stamp(record)
                if self.claimed and epoch == self.epoch and n > cursor.n:
                    return self.close("one of our records was lost on its way")
            elif cursor.epoch < self.epoch:
                self.missed = True
            elif cursor.n > 0:
                if (note := self._in_flight.popleft()) is not None:
                    notes.append(note)
            elif read_stamp(record)[2].get("claim") == self._token:
                self.claimed = True
            else:
                # What was committed just before is left unstarted: the new owner is recovering it.
                return self.close(f"another executor claimed it with epoch {cursor.epoch}")
        if records and self.claimed:
            self._on_commit(notes)
            self._progress.set()
            if not self._in_flight:
                self._journal.busy.discard(self)
            elif len(self._unsent) == len(self._in_flight):
                self._send_soon()
        return None
