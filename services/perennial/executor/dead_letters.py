"""Setting aside a record that cannot be taken in, whole and with the reason."""

import logging

from confluent_kafka import Message

from perennial import crashpoints
from perennial.core.errors import Unavailable
from perennial.core.messages import DeadLetter, Header
from perennial.core.text import clean, shorten
from perennial.executor.metrics import DEAD_LETTERS
from perennial.executor.services import Services
from perennial.log.inbox import ORIGIN, headers_of
from perennial.log.sender import Refused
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
    given = [(name, data) for name, data in headers_of(record) if name != ORIGIN]
    if sum(len(name.encode()) + len(data or b"") + 10 for name, data in given) > _EXTRA_BYTES:
        given, reason = [], f"{reason} Its headers were too large to keep."
    if len(key := record.key() or b"") > _EXTRA_BYTES:
        key, reason = key[:_EXTRA_BYTES], f"{reason} Its key was too large to keep whole."
    headers = [Header(name=name, value=data) for name, data in given]
    where = {"topic": record.topic(), "partition": record.partition(), "offset": record.offset()}
    letter = DeadLetter(reason=reason, time=now_ms(), headers=headers, value=value, stored=stored, **where)

    async def send() -> None:
        topic = kafka.topics.dead_letter
        try:
            encode = await kafka.encoder(DeadLetter, topic)
            await kafka.sender.send(topic, key or None, encode(letter), headers=[("reason", reason.encode())])
        except Refused as error:  # Going on would lose the record, and ending would stop every partition.
            why = str(error).rstrip(".")
            raise Unavailable(f"A partition waits until it can set a record aside. {why}.") from None

    await patiently(send)
    DEAD_LETTERS.add()
    log.warning(
        "Dead letter from %(topic)s, partition %(partition)s, offset %(offset)s: %(reason)s",
        where | {"reason": reason},
    )
    crashpoints.reach("dead_lettered")
