"""Taking in one partition of the inbox.

Each record is recorded, dropped as a duplicate, forwarded or dead-lettered. A batch's slow parts happen
first and at once. Its events are then appended in order, each carrying the position after its record, so
the position never passes a record that is not dealt with.
"""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Message

from perennial import crashpoints
from perennial.core.events import Attachment, MessageReceived
from perennial.core.ids import check_agent, tenant_of
from perennial.core.messages import InboxMessage, Reply
from perennial.core.seen import has_seen
from perennial.core.text import clean
from perennial.executor.bodies import INLINE_MESSAGE_BYTES, fits, store_attachment, store_text
from perennial.executor.dead_letters import dead_letter
from perennial.executor.term import Term
from perennial.log.codec import Undecodable, is_framed
from perennial.log.cursor import INBOX, Positions
from perennial.log.inbox import ORIGIN, check_message, headers_of, origin_of, read_fields
from perennial.log.sender import Refused
from perennial.log.tail import Feed
from perennial.tasks import now_ms, patiently, together

BATCH = 500


@dataclass(slots=True)
class _Letter:
    record: Message
    read: Positions
    agent: str = ""
    body: MessageReceived | None = None


class Intake:
    def __init__(self, term: Term) -> None:
        self._term, self._services, self._kafka = term, term.services, term.services.kafka
        self._positions = dict(term.writer.cursor.positions)

    async def run(self) -> None:
        term, kafka = self._term, self._kafka
        with Feed(kafka.tail, kafka.topics.inbox, term.partition, self._positions.get(INBOX, 0)) as feed:
            while True:
                await term.ready_for_more()
                letters = [
                    _Letter(record, {INBOX: (record.offset() or 0) + 1}) for record in await feed.take(BATCH)
                ]
                if slow := [job for letter in letters if (job := await self._open(letter))]:
                    await together(slow)
                await term.residents.load({letter.agent for letter in letters if letter.body})
                self._record(letters)
                await asyncio.sleep(0)

    def _record(self, letters: list[_Letter]) -> None:
        term, roused = self._term, {}
        unwritten: Positions = {}
        for letter in letters:
            unwritten |= letter.read
            if letter.body and not has_seen(
                (resident := term.residents[letter.agent]).state.seen, letter.body.id
            ):
                term.record(resident, letter.body, read=unwritten)
                roused[letter.agent], unwritten = resident, {}
        if unwritten:
            term.writer.append(None, None, None, unwritten)
        for resident in roused.values():
            term.rouse(resident)

    async def _open(self, letter: _Letter) -> Coroutine[Any, Any, None] | None:
        """Do what is quick, and return what is left to do."""
        record, fields = letter.record, None
        try:
            letter.agent = _agent_of(record)
            if (partition := self._kafka.topics.partition_of(letter.agent)) != self._term.partition:
                return self._forwarded(record, self._forward(record, partition))
            name, is_new = self._origin(letter)
            if not is_new:
                return None
            raw = record.value()
            fields = await patiently(lambda: read_fields(self._kafka.codec, raw))
            message = check_message(fields, from_json=not is_framed(raw or b""))
            if message.deliver_at and message.deliver_at > now_ms():
                raise Undecodable(
                    "`deliver_at` is in the future, and this release cannot hold a message back."
                )
        except Undecodable as error:
            return self._refuse(letter, str(error), fields)
        body = MessageReceived(
            id=message.id or name,
            text=message.text,
            mode=message.mode,
            source=message.source,
            sent_at=_sent_at(message, record),
            definition=message.definition,
            reply_to=message.reply_to,
            data=message.data,
        )
        if message.attachments or not fits(message.text, INLINE_MESSAGE_BYTES):
            return self._upload(letter, message, body)
        letter.body = body
        return None

    def _origin(self, letter: _Letter) -> tuple[str, bool]:
        """A name for where the record was first written, and whether it is here for the first time."""
        if not (origin := origin_of(letter.record)):
            return f"inbox:{self._term.partition}:{letter.record.offset()}", True
        # A crash can repeat a forward, but never reorders one partition's forwards.
        partition, offset = origin
        position = f"forwards{partition % self._kafka.topics.partitions}"
        if is_new := offset >= self._positions.get(position, 0):
            self._positions[position] = letter.read[position] = offset + 1
        return f"inbox:{partition}:{offset}", is_new

    def _forward(self, record: Message, partition: int) -> asyncio.Future[None]:
        headers = [header for header in headers_of(record) if header[0] != ORIGIN]
        headers.append((ORIGIN, f"{record.partition()}:{record.offset()}".encode()))
        inbox, sent_at = self._kafka.topics.inbox, max(record.timestamp()[1], 0)
        return self._kafka.sender.send(inbox, record.key(), record.value(), partition, headers, sent_at)

    async def _forwarded(self, record: Message, sent: asyncio.Future[None]) -> None:
        try:
            await sent
        except Refused as error:
            await dead_letter(
                self._services, record, f"It was on the wrong partition, and could not be forwarded. {error}"
            )
        crashpoints.reach("forwarded")

    async def _upload(self, letter: _Letter, message: InboxMessage, body: MessageReceived) -> None:
        store, tenant = self._services.store, tenant_of(letter.agent)
        text, full = body.text, None
        if not fits(text, INLINE_MESSAGE_BYTES):
            text, full = await store_text(store, tenant, text)
        attachments = [
            Attachment(media_type=each.media_type, name=each.name, url=each.url)
            if each.data is None
            else await store_attachment(store, tenant, each.data, each.media_type, each.name)
            for each in message.attachments
        ]
        letter.body = body.model_copy(update={"text": text, "full": full, "attachments": tuple(attachments)})

    async def _refuse(self, letter: _Letter, reason: str, fields: object) -> None:
        await dead_letter(self._services, letter.record, reason)
        given = fields if isinstance(fields, dict) else {}
        topic, message_id = given.get("reply_to"), given.get("id")
        if isinstance(topic, str) and isinstance(message_id, str) and len(topic) + len(message_id) < 1000:
            reply = Reply(
                message_id=clean(message_id), agent=letter.agent, status="failed", text=clean(reason)
            )
            await self._services.replies.send(clean(topic), reply)


def _agent_of(record: Message) -> str:
    if not (key := record.key()):
        raise Undecodable("The record has no key. The key must be the agent's ID, as plain UTF-8.")
    try:
        return check_agent(clean(key[:1000]))
    except ValueError as error:
        raise Undecodable(f"The key is wrong: {error}") from None


def _sent_at(message: InboxMessage, record: Message) -> int:
    if message.sent_at is not None:
        return message.sent_at
    stamped = record.timestamp()[1]
    return stamped if 0 < stamped < now_ms() + 86_400_000 else now_ms()
