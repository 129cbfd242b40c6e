"""What one release makes of another's events and states."""

import json
from io import BytesIO

from fastavro import schemaless_writer

from perennial import Agent
from perennial.core.events import Event
from perennial.core.messages import WriterSchema
from perennial.log.cursor import Cursor, stamp
from perennial.log.schemas import Schema, versions
from perennial.testing import ScriptedModel
from tests.history.test_rebuilding import counter, stop


async def write_as_a_newer_release(deployment, agent, seq, body):
    """It has one more event type, and one more field on an old one."""
    avro = json.loads(versions(Event)[-1].text)
    bodies = next(field["type"] for field in avro["fields"] if field["name"] == "body")
    next(each for each in bodies if "name" in each and each["name"] == "ModelChanged")["fields"].append(
        {"name": "why", "type": "string", "default": ""}
    )
    bodies.append({"type": "record", "name": "Dreamt", "fields": [{"name": "of", "type": "string"}]})
    schema = Schema.parse(json.dumps(avro))
    await deployment.kafka._publish("schema/newer", WriterSchema(avro=schema.text))

    value = BytesIO()
    event = {field["name"]: field.get("default") for field in avro["fields"]} | {
        "agent": agent,
        "seq": seq,
        "parent": f"{agent}@{seq - 1}",
        "type": "newer",
        "time": 1,
        "body": body,
    }
    schemaless_writer(value, schema.parsed, event)
    cursor, topic = Cursor(), deployment.topics.trajectory
    for record in await deployment.records(topic):
        if record.partition() == 0:
            cursor.accept(record)
    await deployment.kafka.sender.send(
        topic, agent.encode(), schema.header + value.getvalue(), 0, stamp(cursor.epoch, cursor.n + 1)
    )


async def test_an_event_from_a_newer_release_makes_only_its_own_agent_wait(deployment):
    dreamer, neighbour = deployment.agent_on(0, "dreamer"), deployment.agent_on(0)
    executor = await counter(deployment)
    for agent in dreamer, neighbour:
        await deployment.client.ask(agent, "one")
    await stop(executor)
    await write_as_a_newer_release(deployment, dreamer, 7, ("perennial.Dreamt", {"of": "sheep"}))
    await write_as_a_newer_release(
        deployment, neighbour, 7, ("perennial.ModelChanged", {"model": None, "why": "new"})
    )

    model = ScriptedModel("still here")
    await deployment.executor(Agent("a", model="m"), model=model)
    await deployment.client.send(dreamer, "two")
    assert await deployment.client.ask(neighbour, "two") == "still here"

    waiting = await deployment.client.agent(dreamer)
    assert (waiting.status, waiting.seq, waiting.waiting) == ("held", 8, 1)
    assert "A newer release wrote event 7" in waiting.reason
    assert len(model.prompts) == 1
    assert (await deployment.verified()).unchecked == 1


async def test_a_state_of_another_version_is_folded_again_from_its_events(deployment, monkeypatch):
    executor = await counter(deployment, pack_bytes=1)
    await deployment.client.ask("packed", "one")
    await stop(executor)
    executor = await counter(deployment)
    await deployment.client.fork("packed", "loose")
    await stop(executor)

    monkeypatch.setattr("perennial.history.states._VERSION", b"2 ")
    await counter(deployment)
    assert [await deployment.client.ask(agent, "two") for agent in ("packed", "loose")] == ["2", "2"]
    await deployment.verified()
