"""What the gateway mounts."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from perennial.log.kafka import Kafka
from perennial.settings import Settings


class Answer(NamedTuple):
    status: int
    content_type: str
    body: bytes


class Triggers:
    MAX_BYTES = 4 << 20

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings, kafka: Kafka) -> AsyncIterator["Triggers"]:
        yield cls()

    async def receive(self, name: str, headers: Mapping[str, str], body: bytes) -> Answer:
        return Answer(401, "application/json", b'{"error":"No such trigger, or a wrong signature."}')
