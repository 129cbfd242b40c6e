"""An inbox record: a line with its key, a line of headers, and its value in JSON or in either framing of Avro.

It is refused with a reason, or becomes an event that fits a Kafka record and reads back the same.
"""

import json
from contextlib import suppress
from io import BytesIO
from typing import Any

from fastavro import schemaless_writer

from bench.fuzz.harness import Target
from bench.fuzz.stand_ins import Stub, finish, kafka_record
from perennial.core.events import Blob, Event
from perennial.core.ids import check_agent
from perennial.core.messages import InboxMessage
from perennial.executor.intake import Intake, _Letter
from perennial.log.codec import Codec
from perennial.log.inbox import return_address
from perennial.log.schemas import Schema, versions
from perennial.log.writer import MAX_RECORD_BYTES

OURS, EVENTS = versions(InboxMessage)[-1], versions(Event)[-1]
# A producer's own schema, with other types than ours wherever a field is matched by name.
_ANY = [
    "null",
    "string",
    "bytes",
    "long",
    "double",
    "boolean",
    {"type": "map", "values": ["string", "bytes"]},
]
_ANY.append({"type": "array", "items": {"type": "map", "values": ["null", "string", "bytes", "long"]}})
_FIELDS = [{"name": name, "type": _ANY} for name in InboxMessage.model_fields]
THEIRS = Schema.parse(json.dumps({"type": "record", "name": "Theirs", "fields": _FIELDS}))
REGISTRY = {b"\0\0\0\0\1": OURS, b"\0\0\0\0\2": THEIRS}


async def _given(value: Any = None) -> Any:
    return value


class _Intake(Intake):
    """The executor's own, up to where it would append the event or the dead letter."""

    refused = False

    def __init__(self) -> None:
        self.codec = Codec(Stub(fetch=lambda header: _given(REGISTRY.get(header))), lambda: _given([]))
        topics = Stub(identity="here", topic_id="here", partitions=1, partition_of=lambda _: 0)
        kafka = Stub(codec=self.codec, topics=topics, layout=Stub(epoch=1))
        services = Stub(kafka=kafka, controls=Stub(rules=Stub(heard=0)))
        store = Stub(put_body=lambda _, data: _given(Blob(sha256="0" * 64, size=len(data))))
        residents = _Residents(Stub(state=Stub(erased=False), store=store))
        writer = Stub(cursor=Stub(positions={}))
        super().__init__(Stub(services=services, partition=0, writer=writer, residents=residents))

    async def _refuse(self, letter: _Letter, reason: str, fields: object) -> None:
        assert reason
        for text in return_address(fields):
            (text or "").encode()
        self.refused = True


class _Residents:
    def __init__(self, everyone: Any) -> None:
        self._everyone = everyone

    def __getitem__(self, agent: str) -> Any:
        return self._everyone

    async def load(self, *_: object, **__: object) -> None:
        pass


async def _take_in(data: bytes) -> bool:
    key, line, value = [*data.split(b"\n", 2), b"", b""][:3]
    headers = []
    with suppress(UnicodeDecodeError):  # The Kafka client then gives none.
        headers = [
            (name.decode(), text) for name, _, text in (each.partition(b"=") for each in line.split(b","))
        ]
    letter = (intake := _Intake())._letter(kafka_record(key, value, headers))
    if job := await intake._open(letter):
        await job
    body = letter.body or letter.signal
    assert bool(body) != intake.refused
    if body:
        event = Event(agent=check_agent(letter.agent), seq=1, type=body.type, time=1, body=body)
        assert len(written := EVENTS.header + EVENTS.write(event)) <= MAX_RECORD_BYTES
        assert await intake.codec.event(written, letter.agent, 1) == event
    return bool(body)


def _theirs(**fields: object) -> bytes:
    schemaless_writer(out := BytesIO(), THEIRS.parsed, fields)
    return b"\0\0\0\0\2" + out.getvalue()


_LINK = {"media_type": "image/png", "url": "https://example.test/a.png"}
_FULL = {"text": "Grüße", "id": "m1", "definition": "shop", "source": "till", "mode": "note", "reply_to": "r"}
_TIMES = {"sent_at": "2026-01-31T09:30:00Z", "deliver_at": "2999-01-31T09:30:00+01:00", "hops": 1}
_FILE = {"media_type": "text/plain", "name": "a.txt", "data": "aGk="}
_SIGNAL = {"signal": {"name": "paid", "value": 2.5, "turn": "ada@1", "draft": "d", "visitor": "v"}}
_AVRO = OURS.write(InboxMessage(**_FULL, data="[1]", sent_at=5, attachments=[_LINK, _FILE]))
_TRACE = b"traceparent=00-%s-%s-01" % (b"a" * 32, b"b" * 16)

TARGET = Target(
    lambda data: finish(_take_in(data)),
    seeds=[
        b"acme/ada\n%s\n%s" % (_TRACE, json.dumps(_FULL | _TIMES | {"data": {"order": [1.5]}}).encode()),
        b"ada\nperennial.origin=1:2:3:here\n" + json.dumps(_FULL | {"attachments": [_LINK, _FILE]}).encode(),
        b"ada\nperennial.origin=0123456789abcdef@7@here\n" + json.dumps(_SIGNAL).encode(),
        b"no key\n\n" + json.dumps(_FULL).encode("utf-16"),
        b"ada\nperennial.carried=5 inbox:0:7\n" + OURS.header + _AVRO,
        b"ada\n\n" + OURS.header + OURS.write(InboxMessage(text="", **_SIGNAL)),
        b"ada\n\n\0\0\0\0\1" + _AVRO,
        b"ada\n\n" + _theirs(text=b"hi", id="7", hops=2, attachments=[_LINK, _FILE | {"data": b"hi"}]),
        b"ada\n\n" + _theirs(signal={"name": b"paid", "value": "3"}),
    ],
)
