"""Notices and switches on their way to Kafka."""

import asyncio
from typing import Any

from perennial.core.events import Switch
from perennial.core.messages import Control, Notice
from perennial.log.codec import Encoder
from perennial.log.control import key_of
from perennial.log.kafka import Kafka
from perennial.supervisor.recent import Recent
from perennial.supervisor.switchboard import ISSUER
from perennial.telemetry.ledger import count_notice

REMEMBERED = 20_000


class Outbox:
    def __init__(self, kafka: Kafka, encode_notice: Encoder, encode_control: Encoder) -> None:
        self._kafka, self._encode_notice, self._encode_control = kafka, encode_notice, encode_control
        self._sent: Recent[None] = Recent(REMEMBERED)
        self._unacknowledged: set[asyncio.Future[Any]] = set()

    @classmethod
    async def open(cls, kafka: Kafka) -> "Outbox":
        topics = kafka.topics
        return cls(
            kafka, await kafka.encoder(Notice, topics.notices), await kafka.encoder(Control, topics.control)
        )

    def has_sent(self, id: str) -> bool:
        return id in self._sent

    def notify(self, notice: Notice) -> None:
        self._sent.keep(notice.id, None)
        self._send(self._kafka.topics.notices, notice.id.encode(), self._encode_notice(notice))
        count_notice(notice.kind)

    def throw(self, switch: Switch) -> None:
        self._send(
            self._kafka.topics.control, key_of(switch, ISSUER), self._encode_control(Control(body=switch))
        )

    async def flush(self) -> None:
        """Wait until Kafka has all that was sent before now. Once it has refused one, this always raises."""
        if sent := set(self._unacknowledged):
            await asyncio.wait(sent)
            for each in sent:
                each.result()
            self._unacknowledged -= sent

    def _send(self, topic: str, key: bytes, value: bytes) -> None:
        self._unacknowledged.add(self._kafka.sender.send(topic, key, value, 0))
