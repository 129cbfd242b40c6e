"""The Faust application: it shares the trajectory topic's partitions among supervisors, and brings their records.

It commits only what `commit` is given. Faust's own acknowledgements could not cover the records that a partition
reads for itself, and a commit that fails would crash it.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.app import BootStrategy
from faust.types import TP, Message

from perennial.core.errors import PerennialError, Unavailable
from perennial.log.config import kafka_config
from perennial.log.topics import Topics
from perennial.settings import Settings
from perennial.supervisor.credentials import check_compression, credentials_from

COMMIT_SECONDS = 2


class Record:
    """Faust's message, in the shape of librdkafka's."""

    __slots__ = ("_message",)

    def __init__(self, message: Message) -> None:
        self._message = message

    def offset(self) -> int:
        return self._message.offset

    def key(self) -> bytes | None:
        return self._message.key

    def value(self) -> bytes | None:
        return self._message.value

    def headers(self) -> Any:
        return self._message.headers


class _ReadsOnly(BootStrategy):
    enable_kafka_producer = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _ReadsOnly

    def _create_directories(self) -> None:
        """It has no tables to keep in them."""


def faust_options(settings: Settings) -> dict[str, Any]:
    """Raises PerennialError for Kafka settings that cannot be carried over."""
    check_compression(kafka_config(settings, "producer"))
    config = kafka_config(settings, "consumer")
    session = int(config["session.timeout.ms"]) / 1000
    return {
        "broker": [
            f"kafka://{each.rpartition('://')[2]}" for each in re.findall(r"[^,\s]+", settings.kafka or "")
        ],
        "broker_credentials": credentials_from(config),
        "broker_client_id": config["client.id"],
        "broker_session_timeout": session,
        "broker_rebalance_timeout": 2 * session,
        "broker_request_timeout": 5 * session,
        "broker_heartbeat_interval": 0.3,
        "consumer_auto_offset_reset": "latest",  # What lies before, a partition reads for itself.
        "stream_buffer_maxsize": 1000,
        "stream_wait_empty": False,
        "table_standby_replicas": 0,  # With that, and no tables, partitions are dealt out in turn.
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "key_serializer": "raw",
        "value_serializer": "raw",
        "env": {},  # Or variables such as BROKER_URL would have a say.
    }


class Stream:
    """`on_assign` gets every partition that this instance now has. `on_revoke` comes before each rebalance."""

    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        on_record: Callable[[int, Record], None],
        on_assign: Callable[[set[int]], Awaitable[None]],
        on_revoke: Callable[[], Awaitable[None]],
    ) -> None:
        self._topic = topics.trajectory
        self._app = app = _App(topics.supervisors, **faust_options(settings))

        @app.agent(app.topic(topics.trajectory, acks=False), concurrency=1)
        async def ledger(stream: faust.StreamT[bytes]) -> None:
            async for event in stream.noack().events():
                on_record(event.message.partition, Record(event.message))

        async def assigned(_: object, partitions: set[TP], **__: object) -> None:
            await on_assign({each.partition for each in partitions})

        async def revoked(*_: object, **__: object) -> None:
            await on_revoke()

        app.on_partitions_assigned.connect(assigned)
        app.on_partitions_revoked.connect(revoked)

    async def run(self) -> None:
        """When it is cancelled it leaves the group, so that the others need not wait for its session to end."""
        try:
            await self._app.start()
            await self._app.wait_until_stopped()
            raise PerennialError(f"Reading {self._topic} failed: {self._app.crash_reason!r}.")
        finally:
            await self._app.stop()

    async def commit(self, offsets: dict[int, int]) -> None:
        thread = self._app.consumer._thread  # type: ignore[attr-defined]
        asked = {TopicPartition(self._topic, partition): offset for partition, offset in offsets.items()}
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                await thread.call_thread(thread._ensure_consumer().commit, asked)
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(f"Kafka did not take the supervisor's offsets: {error!r}.") from None
