"""One deployment on the shared servers, with topics of its own, and ways to look at it from outside."""

import asyncio
from concurrent.futures import wait
from contextlib import AsyncExitStack, suppress
from dataclasses import astuple
from uuid import uuid4

from confluent_kafka.admin import AdminClient

from perennial import Client
from perennial.audit import verify
from perennial.core.errors import NotFound
from perennial.core.messages import DeadLetter, Reply
from perennial.executor.definitions import Definitions
from perennial.executor.executor import Executor
from perennial.log.config import kafka_config
from perennial.log.kafka import Kafka
from perennial.settings import Settings
from tests.forked import Forked
from tests.waiting import until

PROCESS = """
import sys
from pathlib import Path
from perennial.executor.process import run
from perennial.settings import Settings
run(Settings.load(), [Path(sys.argv[2])], on_ready=Path(sys.argv[1]).touch)
"""
SUPERVISOR = """
import os, sys
from pathlib import Path
from perennial.ledger import keeper
from perennial.settings import Settings
from perennial.supervisor.process import run
from perennial.telemetry.logs import show_service_log
keeper.SNAPSHOT_SECONDS = float(os.environ.get("SNAPSHOT_SECONDS", keeper.SNAPSHOT_SECONDS))
show_service_log(settings := Settings.load())
run(settings, on_ready=Path(sys.argv[1]).touch)
"""


class Deployment:
    """Use it with `async with`. Leaving stops what it started."""

    def __init__(self, folder, kafka, redis, **settings):
        self.folder = folder
        self.given = {
            "kafka": kafka,
            "redis": redis,
            "home": folder,
            "topic_prefix": f"t{uuid4().hex[:10]}",
            "partitions": 2,
        } | settings
        self.settings = Settings.load(**self.given)
        self._stack = AsyncExitStack()

    async def __aenter__(self):
        self.kafka = await self._stack.enter_async_context(Kafka.open(self.settings, create=True))
        self._stack.push_async_callback(asyncio.to_thread, self._delete_topics)
        self.client = await self._stack.enter_async_context(Client(**self.given))
        self.topics = self.kafka.topics
        return self

    async def __aexit__(self, *error):
        await self._stack.aclose()

    def _delete_topics(self):
        """Or the shared broker would end up tending many thousands."""
        names = [name for name in astuple(self.topics) if str(name).startswith(self.settings.topic_prefix)]
        admin = AdminClient(kafka_config(self.settings, "admin"))
        wait(admin.delete_topics(names, operation_timeout=0, request_timeout=5).values())

    @property
    def env(self):
        """The variables that point a `perennial` command at this deployment."""
        return {f"PERENNIAL_{name.upper()}": str(value) for name, value in self.given.items()}

    async def executor(self, *agents, model, ready=True, **settings):
        """An executor in this process, once it is ready. `await executor.task` follows `executor.stop()`."""
        settings = Settings.load(**self.given | {"drain_seconds": 30} | settings)
        definitions = Definitions(agents, {}, settings.default_definition)
        executor = await self._stack.enter_async_context(Executor.open(settings, definitions, model))
        serving = asyncio.Event()
        executor.task = asyncio.create_task(executor.run(serving.set))
        self._stack.push_async_callback(_end, executor.task)
        await until(
            lambda: not ready or serving.is_set() or (executor.task.done() and executor.task.result())
        )
        return executor

    async def process(self, file, ready=True, **env):
        """An executor in a process of its own, to be killed or stopped."""
        return await self._start(PROCESS, [file], ready, env)

    async def supervisor(self, ready=True, **env):
        """A supervisor in a process of its own. `SNAPSHOT_SECONDS="0"` has it save the ledger all the time."""
        return await self._start(SUPERVISOR, [], ready, env)

    async def _start(self, program, arguments, ready, env):
        flag = self.folder / f"ready-{uuid4().hex}"
        process = Forked("-c", program, flag, *arguments, env=self.env | env)
        self._stack.callback(process.kill)
        if ready:
            await until(lambda: flag.exists() or not process.alive, timeout=120)
        return process

    def agent_on(self, partition, stem="agent"):
        return next(name for n in range(1000) if self.topics.partition_of(name := f"{stem}{n}") == partition)

    async def produce(self, key, value, partition=None, headers=None):
        """A raw inbox record."""
        partition = self.topics.partition_of(key) if partition is None else partition
        key, value = (each.encode() if isinstance(each, str) else each for each in (key, value))
        await self.kafka.sender.send(self.topics.inbox, key, value, partition, headers)

    async def events(self, agent, type=None):
        try:
            return [event async for event in self.client.events(agent) if type in (None, event.type)]
        except NotFound:
            return []

    async def bodies(self, agent, type):
        return [event.body for event in await self.events(agent, type)]

    async def wait_for(self, agent, type, count=1, timeout=60):
        async def enough():
            return len(bodies := await self.bodies(agent, type)) >= count and bodies

        return await until(enough, timeout)

    async def wait_until(self, agent, status, timeout=60):
        async def reached():
            with suppress(NotFound):
                return (summary := await self.client.agent(agent)).status == status and summary

        return await until(reached, timeout)

    async def records(self, topic):
        ends = await self.kafka.ends(topic)
        return [
            r
            for partition, end in ends.items()
            async for batch in self.kafka.read(topic, partition, 0, end)
            for r in batch
        ]

    async def dead_letters(self):
        return [
            await self.kafka.codec.decode(DeadLetter, r.value())
            for r in await self.records(self.topics.dead_letter)
        ]

    async def replies(self, topic=None):
        return [
            await self.kafka.codec.decode(Reply, r.value())
            for r in await self.records(topic or self.topics.replies)
        ]

    async def verified(self):
        report = await verify(self.settings)
        assert report.violations == []
        assert report.events
        return report


async def _end(task):
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.done(), "the executor did not stop"
    if not task.cancelled() and not getattr(task, "expected_to_fail", False):
        task.result()
