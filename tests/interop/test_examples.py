"""The examples of docs/inbox.md, run as they stand. The model is scripted."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path
from zlib import crc32

import pytest

from perennial import Agent
from perennial.local.downloads.jvm import JAVA_ENV
from perennial.testing import ScriptedModel
from tests.waiting import until

ROOT = Path(__file__).parents[2]
EXAMPLES, MANUAL = ROOT / "examples/producers", ROOT / "docs/inbox.md"


async def run(*command, env=None):
    options = {"cwd": ROOT, "env": os.environ | (env or {}), "capture_output": True, "timeout": 90}
    done = await asyncio.to_thread(subprocess.run, command, encoding="utf-8", **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def echoing(deployment):
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel(lambda p: f"re: {p.text}"))
    return deployment.settings.kafka, deployment.topics


@pytest.mark.parametrize("name", sorted(file.name for file in EXAMPLES.glob("[!.]*.*")))
def test_the_manual_shows_the_example_as_it_is_and_it_needs_nothing_of_ours(name):
    source = (EXAMPLES / name).read_text()
    assert f"\n{source}```\n" in MANUAL.read_text()
    assert "perennial" not in source


async def test_kcat_with_its_default_partitioner_reaches_an_agent(kcat, deployment):
    kafka, topics = await echoing(deployment)
    names = (f"order-{n}" for n in range(100))
    agent = next(name for name in names if crc32(name.encode()) % 2 != topics.partition_of(name))

    await run(EXAMPLES / "send.sh", kafka, topics.inbox, agent, env=kcat)

    assert (await deployment.wait_for(agent, "turn_ended"))[0].text == "re: Is order 1042 paid?"
    assert (await deployment.verified()).forwarded == 1


async def test_kcat_shows_why_a_record_was_set_aside(kcat, deployment):
    kafka, topics = await echoing(deployment)
    await deployment.produce("ada", "{}")
    await until(deployment.dead_letters)
    [command] = re.findall("^kcat -C .*", MANUAL.read_text(), re.MULTILINE)
    command = command.replace("localhost:9092", kafka).replace("perennial.dead-letter", topics.dead_letter)

    printed = await run("sh", "-c", command, env=kcat)

    assert printed == "ada: reason=Not a valid InboxMessage: text: Field required.\n"


async def test_a_plain_avro_producer_reaches_an_agent(deployment):
    kafka, topics = await echoing(deployment)

    await run(sys.executable, EXAMPLES / "send.py", kafka, topics.inbox, "ada", "Grüße")

    assert (await deployment.wait_for("ada", "turn_ended"))[0].text == "re: Grüße"
    assert (await deployment.verified()).forwarded == 0


async def test_a_java_program_sends_a_message_and_reads_its_reply(java_with_kafka, deployment):
    kafka, topics = await echoing(deployment)
    arguments = kafka, topics.inbox, topics.replies, "acme/ada", "Grüße"

    printed = await run(*java_with_kafka, EXAMPLES / "Ask.java", *arguments, env=JAVA_ENV)

    assert printed == "answered: re: Grüße\n"
    assert (await deployment.verified()).forwarded == 0


async def test_confluents_serializers_send_a_message_and_read_its_reply(registered, schema_registry):
    kafka, topics = await echoing(registered)
    arguments = kafka, schema_registry, topics.inbox, topics.replies, "ada", "hi"

    assert await run(sys.executable, EXAMPLES / "ask_with_registry.py", *arguments) == "answered: re: hi\n"
    await registered.verified()
