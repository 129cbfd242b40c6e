"""Setting aside a record of a team's topic."""

import logging

from confluent_kafka import Message

from perennial.core.messages import DeadLetter, Header
from perennial.core.text import clean, shorten
from perennial.log.inbox import headers_of
from perennial.log.kafka import Kafka
from perennial.settings import Settings
from perennial.store import Store
from perennial.tasks import now_ms
from perennial.triggers.spec import Trigger

log = logging.getLogger(__name__)

_INLINE_BYTES, _EXTRA_BYTES = 512 << 10, 64 << 10


async def dead_letter(
    settings: Settings, kafka: Kafka, trigger: Trigger, record: Message, reason: str
) -> None:
    """Its key is the trigger's. The record's own, which could name another tenant's agent, becomes a header."""
    reason = shorten(clean(f"The trigger {trigger.name} cannot use it. {reason}"), 2000)
    value, stored = record.value(), None
    if value and len(value) > _INLINE_BYTES:
        stored = await Store.open(settings.store_url).put_body("", value)
    given = [("perennial.key", record.key()), *headers_of(record)]
    if sum(len(name) + len(data or b"") + 10 for name, data in given) > _EXTRA_BYTES:
        given, reason = [], f"{reason} Its key and headers were too large to keep."
    letter = DeadLetter(
        reason=reason,
        topic=record.topic(),
        partition=record.partition(),
        offset=record.offset(),
        time=now_ms(),
        headers=[Header(name=name, value=data) for name, data in given],
        value=None if stored else value,
        stored=stored,
    )
    key, topic = trigger.within_tenant(f"trigger:{trigger.metadata.name}"), kafka.topics.dead_letter
    encode = await kafka.encoder(DeadLetter, topic)
    await kafka.sender.send(topic, key.encode(), encode(letter), headers=[("reason", reason.encode())])
    log.warning(
        "Dead letter from %s, partition %s, offset %s: %s",
        letter.topic,
        letter.partition,
        letter.offset,
        reason,
    )
