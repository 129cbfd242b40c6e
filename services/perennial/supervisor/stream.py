"""The Faust application: it shares the trajectory topic's partitions among supervisors, and brings their records.

It commits only what `commit` is given. Faust's own acknowledgements could not cover the records that a partition
reads for itself.
"""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, cast

import faust
from aiokafka.errors import KafkaError
from faust.app import BootStrategy
from faust.types import TP

from perennial.core.errors import PerennialError, Unavailable
from perennial.log.config import kafka_config, supervisors_group
from perennial.log.topics import Topics
from perennial.settings import Settings
from perennial.supervisor.credentials import credentials_from
from perennial.supervisor.transport import Consumer, Record, Transport

COMMIT_SECONDS = 2


class _ReadsOnly(BootStrategy):
    enable_kafka_producer = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _ReadsOnly
    logger = logging.getLogger("faust")

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker, self)

    def _create_directories(self) -> None:
        """It has no tables to keep in them."""


def faust_options(settings: Settings) -> dict[str, Any]:
    """Raises PerennialError for Kafka settings that cannot be carried over."""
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
        "broker_max_poll_records": 2000,
        "stream_buffer_maxsize": 32,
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
        on_records: Callable[[int, list[Record]], Awaitable[None]],
        on_assign: Callable[[set[int]], Awaitable[None]],
        on_revoke: Callable[[], Awaitable[None]],
    ) -> None:
        self._topic = topics.trajectory
        self._app = app = _App(supervisors_group(settings), **faust_options(settings))

        @app.agent(app.topic(topics.trajectory, acks=False), concurrency=1)
        async def ledger(stream: Any) -> None:
            async for event in stream.noack().events():
                await on_records(event.message.partition, event.message.records)

        async def assigned(_: object, /, *assignment: set[TP], **__: object) -> None:
            await on_assign({each.partition for each in assignment[0]})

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
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                await cast(Consumer, self._app.consumer).commit_exactly(self._topic, offsets)
        except (KafkaError, TimeoutError) as error:
            raise Unavailable(f"Kafka did not take the supervisor's offsets: {error!r}.") from None
