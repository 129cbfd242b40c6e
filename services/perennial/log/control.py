"""Reading the control topic into `Rules`, and the keys under which its records go."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

import orjson
from confluent_kafka import Message
from pydantic import ValidationError

from perennial.core.errors import Unavailable, explain
from perennial.core.events import Limit, Switch
from perennial.core.messages import Control, Declared
from perennial.core.rules import Rules
from perennial.core.scopes import check_scope
from perennial.core.text import clean, shorten
from perennial.log.codec import Undecodable, is_framed
from perennial.log.kafka import SILENCE_SECONDS, Kafka
from perennial.log.tail import Feed, Tail
from perennial.settings import Settings
from perennial.tasks import patiently

log = logging.getLogger(__name__)

_MAX_JSON_BYTES = 16 << 10


def key_of(entry: Switch | Limit | Declared, issuer: str = "operator") -> bytes:
    """An entry replaces only the same issuer's last word on the same thing."""
    if isinstance(entry, Switch):
        return f"{entry.action} {entry.scope} {issuer}".encode()
    if isinstance(entry, Limit):
        return f"limit {entry.scope} {entry.meter} {entry.per} {issuer}".encode()
    return f"declared {entry.definition}".encode()


async def publish(kafka: Kafka, entry: Switch | Limit | Declared, issuer: str = "operator") -> None:
    await kafka.send(kafka.topics.control, key_of(entry, issuer), Control(body=entry), 0)


class Controls:
    """`rules` is whole from the start, and stays current while `follow` runs."""

    def __init__(self, kafka: Kafka, feed: Feed) -> None:
        self.rules = Rules()
        self._kafka, self._feed = kafka, feed
        self._moved = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, kafka: Kafka) -> AsyncIterator["Controls"]:
        tail = Tail(settings)  # Its own, so that a kill never queues behind the inbox.
        try:
            with Feed(tail, kafka.topics.control, 0, 0) as feed:
                controls = cls(kafka, feed)
                await controls.catch_up()
                yield controls
        finally:
            await tail.close()

    async def catch_up(self) -> None:
        """For a reader that does not `follow`."""
        topic = self._kafka.topics.control
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                async for records in self._feed.until(await self._kafka.end(topic, 0)):
                    await self._apply(records)
        except TimeoutError:
            raise Unavailable(f"Kafka stopped answering while we read {topic}.") from None

    async def follow(self, on_change: Callable[[], None] = lambda: None) -> None:
        while True:
            await self._apply(await self._feed.take(500))
            on_change()

    async def beyond(self, heard: int) -> None:
        while self.rules.heard <= heard:
            self._moved.clear()
            await self._moved.wait()

    async def _apply(self, records: list[Message]) -> None:
        for record in records:
            offset, key, entry = record.offset() or 0, record.key() or b"", None
            try:
                if (value := record.value()) is not None:
                    entry = await patiently(partial(self._read, value))
            except Undecodable as error:
                name = shorten(clean(key), 200)
                log.warning(
                    "The record %r at offset %d of the control topic is ignored. %s", name, offset, error
                )
            self.rules.apply(offset, key, entry)
        self._moved.set()

    async def _read(self, value: bytes) -> object:
        entry = (
            (await self._kafka.codec.decode(Control, value)).body if is_framed(value) else _from_json(value)
        )
        try:
            return checked(entry) if isinstance(entry, Switch | Limit) else entry
        except ValueError as error:
            raise Undecodable(str(error)) from None


def checked(entry: Switch | Limit) -> Switch | Limit:
    check_scope(entry.scope)
    if isinstance(entry, Limit):
        if entry.meter == "computers" and (entry.per != "lifetime" or entry.scope.startswith("agent:")):
            raise ValueError(
                "A limit on computers is for those in use at once. It needs a wider scope, and no period."
            )
        return entry
    return entry.model_copy(update={"by": clean(entry.by), "why": clean(entry.why)})


def _from_json(value: bytes) -> Switch | Limit:
    if len(value) > _MAX_JSON_BYTES:
        raise Undecodable(f"It is over the limit of {_MAX_JSON_BYTES:,} bytes.")
    try:
        given = orjson.loads(value.removeprefix(b"\xef\xbb\xbf"))
        if not isinstance(given, dict):
            raise Undecodable("It must be Avro, or a JSON object.")
        fields = {name.lower(): each for name, each in given.items() if each is not None}
        for name in "action", "meter", "per":
            if isinstance(fields.get(name), str):
                fields[name] = fields[name].strip().lower()
        return (Limit if "meter" in fields else Switch).model_validate(fields)
    except orjson.JSONDecodeError as error:
        raise Undecodable(f"It is neither Avro nor JSON: {error}.") from None
    except ValidationError as error:
        raise Undecodable(explain(error)) from None
