"""What the dead-letter topic holds."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from confluent_kafka import Message

from perennial.core.errors import NotFound
from perennial.core.messages import DeadLetter
from perennial.core.text import clean, shorten
from perennial.dead_letters import value_of
from perennial.log.carried import letter_name
from perennial.log.codec import Undecodable
from perennial.log.kafka import Kafka
from perennial.store import Lost, Store

MAX_LISTED = 10_000  # Of each partition.


@dataclass(frozen=True, slots=True)
class Letter:
    """A dead letter. `key` should have been an agent's ID, and `size` is that of its value."""

    id: str
    key: str
    topic: str
    reason: str
    time: int
    size: int


class Filed(NamedTuple):
    letter: Letter
    partition: int
    offset: int


class Register:
    """The topic's latest records, without their values. Each look reads only what is new."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka, self._topic = kafka, kafka.topics.dead_letter
        self._filed: dict[int, dict[str, Filed]] = {}
        self._read_to: dict[int, int] = {}
        self._reading = asyncio.Lock()  # A partition can have one reading at a time.

    async def letters(self) -> dict[str, Filed]:
        async with self._reading:
            for partition, end in (await self._kafka.ends(self._topic)).items():
                await self._catch_up(partition, end)
        return {id: each for filed in self._filed.values() for id, each in filed.items()}

    async def value(self, filed: Filed, store: Store) -> bytes:
        async with self._reading:
            batches = self._kafka.read(self._topic, filed.partition, filed.offset, filed.offset + 1)
            if not (records := [record async for batch in batches for record in batch]):
                raise NotFound(f"The dead letter {filed.letter.id} has expired.")
        letter = await self._kafka.codec.decode(DeadLetter, records[0].value() or b"")
        try:
            return await value_of(letter, records[0].key() or b"", store)
        except Lost:
            raise NotFound(
                f"The value of the dead letter {filed.letter.id} is not in the object store. Either its tenant "
                "has been erased, or PERENNIAL_STORE names another store."
            ) from None

    async def _catch_up(self, partition: int, end: int) -> None:
        start = max(await self._kafka.start(self._topic, partition), end - MAX_LISTED)
        filed = {id: each for id, each in self._filed.get(partition, {}).items() if each.offset >= start}
        unread = max(start, self._read_to.get(partition, 0))
        async for records in self._kafka.read(self._topic, partition, unread, end):
            for record in records:
                with suppress(Undecodable):
                    letter = await self._letter(record)
                    filed[letter.id] = Filed(letter, partition, record.offset() or 0)
        self._filed[partition], self._read_to[partition] = filed, end

    async def _letter(self, record: Message) -> Letter:
        dead = await self._kafka.codec.decode(DeadLetter, record.value() or b"")
        id = letter_name(record, dead, self._kafka.topics.topic_id)
        key = shorten(clean(record.key() or b""), 300)
        size = dead.stored.size if dead.stored else len(dead.value or b"")
        return Letter(id, key, dead.topic, dead.reason, dead.time, size)
