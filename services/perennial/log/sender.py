"""Producing records whose acknowledgement a caller awaits."""

import asyncio
import threading
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from perennial.core.errors import PerennialError, Unavailable
from perennial.log.config import kafka_config
from perennial.settings import Settings
from perennial.tasks import in_thread


class Refused(PerennialError):
    """Kafka will not take this record, and sending it again would not help."""


class Sender:
    """Records reach a partition in the order sent. One is retried until it lands, so none overtakes another."""

    def __init__(self, settings: Settings) -> None:
        defaults = {
            "partitioner": "murmur2_random",
            "topic.metadata.propagation.max.ms": 5000,
            "linger.ms": 0,
        }
        self._producer = Producer(defaults | kafka_config(settings, "producer") | {"message.timeout.ms": 0})
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="perennial-sender", daemon=True)
        self._thread.start()

    def send(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        partition: int = -1,
        headers: Any = None,
        timestamp: int = 0,
    ) -> asyncio.Future[int]:
        """The future gives the record's offset."""
        acknowledged = self._loop.create_future()

        def settle(error: KafkaError | None, offset: int | None = None) -> None:
            if acknowledged.done():
                return
            if error is None:
                acknowledged.set_result(offset)
            else:
                kind = PerennialError if error.fatal() or error.code() == KafkaError._FATAL else Refused
                acknowledged.set_exception(kind(f"Kafka refused a record for {topic}: {error.str()}"))

        def on_delivery(error: KafkaError | None, record: Message) -> None:
            if not self._closed:
                self._loop.call_soon_threadsafe(settle, error, record.offset())

        try:
            self._producer.produce(
                topic,
                value,
                key,
                partition,
                on_delivery=on_delivery,
                headers=headers or [],
                timestamp=timestamp,
            )
        except KafkaException as error:
            settle(error.args[0])
        except BufferError:
            acknowledged.set_exception(Unavailable("Too many records await Kafka."))
        return acknowledged

    async def close(self) -> None:
        self._closed = True
        await in_thread(self._thread.join)

    def _run(self) -> None:
        while not self._closed:
            self._producer.poll(0.05)
        self._producer.purge(blocking=False)
        self._producer.poll(0)
