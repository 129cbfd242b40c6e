"""An executor's dead letters. Its partition waits until each is written."""

from confluent_kafka import Message

from perennial import crashpoints
from perennial.core.errors import Unavailable
from perennial.dead_letters import set_aside
from perennial.executor.metrics import DEAD_LETTERS
from perennial.executor.services import Services
from perennial.log.inbox import ORIGIN, headers_of
from perennial.log.sender import Refused
from perennial.tasks import patiently


async def dead_letter(services: Services, record: Message, reason: str) -> None:
    # Without the origin, so that a mended copy is not taken for a repeated forward.
    headers = [(name, data) for name, data in headers_of(record) if name != ORIGIN]

    async def send() -> None:
        try:
            await set_aside(services.kafka, services.store, record, record.key() or b"", headers, reason)
        except Refused as error:  # Going on would lose the record, and ending would stop every partition.
            why = str(error).rstrip(".")
            raise Unavailable(f"A partition waits until it can set a record aside. {why}.") from None

    await patiently(send)
    DEAD_LETTERS.add()
    crashpoints.reach("dead_lettered")
