"""Setting aside a record that cannot be taken in, whole and with the reason."""

import logging

from confluent_kafka import Message

from perennial import crashpoints
from perennial.core.messages import DeadLetter, Header
from perennial.core.text import clean, shorten
from perennial.executor.services import Services
from perennial.log.inbox import ORIGIN, headers_of
from perennial.tasks import now_ms, patiently

log = logging.getLogger(__name__)

INLINE_BYTES = 512 << 10
_EXTRA_BYTES = 64 << 10


async def dead_letter(services: Services, record: Message, reason: str) -> None:
    kafka, reason = services.kafka, shorten(clean(reason), 2000)
    value, stored = record.value(), None
    if value and len(value) > INLINE_BYTES:
        large = value
        value, stored = None, await patiently(lambda: services.store.put_body("", large))
    # Without the origin, so that a mended copy is not taken for a repeated forward.
    headers = [Header(name=clean(name), value=data) for name, data in headers_of(record) if name != ORIGIN]
    if sum(len(header.name) + len(header.value or b"") + 10 for header in headers) > _EXTRA_BYTES:
        headers, reason = [], f"{reason} Its headers were too large to keep."
    where = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
    letter = DeadLetter(reason=reason, time=now_ms(), headers=headers, value=value, stored=stored, **where)
    encode = await patiently(lambda: kafka.encoder(DeadLetter, kafka.topics.dead_letter))
    key = (record.key() or b"")[:_EXTRA_BYTES] or None
    await kafka.sender.send(
        kafka.topics.dead_letter, key, encode(letter), headers=[("reason", reason.encode())]
    )
    log.warning(
        "Dead letter from %(topic)s, partition %(partition)s, offset %(offset)s: %(reason)s",
        where | {"reason": reason},
    )
    crashpoints.reach("dead_lettered")
