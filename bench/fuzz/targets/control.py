"""A record of the control topic: a line with its key, and its value in JSON or Avro.

Reading it never fails. What comes into force has a valid scope, and can be written again. One that cannot be read
lifts no kill. A schema that it publishes never keeps another record from being refused in the usual way.
"""

from contextlib import suppress

from bench.fuzz.harness import Target
from bench.fuzz.stand_ins import Stub, finish, kafka_record
from perennial.core.events import Limit, Switch
from perennial.core.messages import Applied, Control, Declared, WriterSchema
from perennial.core.scopes import check_scope
from perennial.log.codec import Codec, Undecodable
from perennial.log.control import Controls
from perennial.log.schemas import SINGLE_OBJECT, versions

SCHEMA = versions(Control)[-1]


async def _obey(data: bytes) -> bool:
    async def published() -> list[str]:
        return [entry.avro] if isinstance(entry, WriterSchema) else []

    key, _, value = data.partition(b"\n")
    codec, entry = Codec(None, published), None
    controls = Controls(Stub(codec=codec, layout=None), Stub())
    with suppress(Undecodable):
        entry = await controls._read(value)
    await controls._apply([kafka_record(key, value)])
    if entry is None and key.startswith(b"kill fleet "):
        assert [switch.action for switch in controls.rules.in_force()] == ["kill"]
    if isinstance(entry, Switch | Limit):
        check_scope(entry.scope)
        assert await controls._read(_avro(entry)) == entry
    with suppress(Undecodable):
        await codec.datum(SINGLE_OBJECT + bytes(9))
    return entry is not None


def _avro(entry: object) -> bytes:
    return SCHEMA.header + SCHEMA.write(Control(body=entry))


_LIMIT = Limit(scope="tenant:acme", meter="usd", per="day", amount=5)

TARGET = Target(
    lambda data: finish(_obey(data)),
    seeds=[
        b'kill fleet me\n{"action": "Kill", "scope": "fleet", "by": "me", "why": "a loop", "discard": false}',
        b'limit agent:a usd day me\n{"scope": "agent:a", "meter": "usd", "per": "day", "amount": 5, "warn_at": 1}',
        b"kill fleet me\n" + _avro(Switch(action="kill", scope="fleet", by="me")),
        b"limit tenant:acme usd day me\n" + _avro(_LIMIT),
        b"declared shop\n" + _avro(Declared(definition="shop", limits=[_LIMIT])),
        b"applied Trigger/acme/hook\n" + _avro(Applied(version=1, digest="d", spec="{}")),
        b"schema\n" + _avro(WriterSchema(avro='{"type": "record", "name": "A", "fields": []}')),
    ],
    regressions={"a published schema that is none": b"schema\n" + _avro(WriterSchema(avro="{"))},
)
