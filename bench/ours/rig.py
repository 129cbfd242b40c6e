"""The local stack on empty storage, executors in processes of their own, and a service that talks to them.

The service uses nothing but Kafka: it produces to the inbox and reads its answers from the trajectory topic.
"""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from uuid import uuid4

from confluent_kafka.admin import AdminClient

from bench import servers
from perennial import Client
from perennial.core.errors import PerennialError
from perennial.core.events import Event, TurnEnded
from perennial.core.messages import InboxMessage
from perennial.local.process import Process
from perennial.local.stack import Stack
from perennial.log.cursor import Cursor
from perennial.log.kafka import Kafka
from perennial.log.tail import Feed
from perennial.settings import Settings


class Rig:
    def __init__(self, home: Path, env: dict[str, str], kafka: Kafka, stack: AsyncExitStack) -> None:
        self.kafka = kafka
        self._home, self._env, self._stack = home, env, stack
        self._answers: dict[str, asyncio.Future[str]] = {}

    @classmethod
    @asynccontextmanager
    async def start(cls) -> AsyncIterator["Rig"]:
        with servers.scratch() as home, Stack(home) as local:
            env = {
                "PERENNIAL_HOME": str(home),
                "PERENNIAL_KAFKA": local.kafka,
                "PERENNIAL_REDIS": local.redis,
            }
            settings = Settings.load(home=home, kafka=local.kafka)
            async with Kafka.open(settings, create=True) as kafka, AsyncExitStack() as stack:
                rig = cls(home, env, kafka, stack)
                for partition in range(kafka.topics.partitions):
                    stack.callback(asyncio.create_task(rig._read_answers(partition)).cancel)
                yield rig

    def client(self) -> Client:
        return Client(**{name.removeprefix("PERENNIAL_").lower(): value for name, value in self._env.items()})

    def supervisor(self) -> None:
        self._stack.callback(Process([sys.executable, "-m", "perennial", "supervisor"], env=self._env).kill)

    async def executor(self, model_url: str | None, **env: str) -> Process:
        ready = self._home / f"ready-{uuid4().hex}"
        command = [
            sys.executable,
            "-m",
            "bench.ours.executor",
            str(ready),
            "http" if model_url else "in-process",
        ]
        process = Process(
            command, env=self._env | env | {"OPENAI_BASE_URL": model_url or "", "OPENAI_API_KEY": "unused"}
        )
        self._stack.callback(process.kill)
        async with asyncio.timeout(60):
            while not ready.exists():
                if not process.alive:
                    raise PerennialError("The executor did not start, with the error above.")
                await asyncio.sleep(0.02)
        return process

    async def balanced(self) -> None:
        """Wait until the group has spread the partitions, and a new executor has had time to claim its own."""
        admin, group = AdminClient({"bootstrap.servers": self._env["PERENNIAL_KAFKA"]}), "perennial.executors"
        while True:
            described = await asyncio.wrap_future(admin.describe_consumer_groups([group])[group])
            await asyncio.sleep(1)
            if all(member.assignment.topic_partitions for member in described.members):
                return await asyncio.sleep(1)

    async def turn(self, agent: str, text: str) -> str:
        topics = self.kafka.topics
        answer = self._answers[agent] = asyncio.get_running_loop().create_future()
        message = InboxMessage(id=uuid4().hex, text=text)
        await self.kafka.send(topics.inbox, agent.encode(), message, topics.partition_of(agent))
        return await answer

    async def _read_answers(self, partition: int) -> None:
        cursor = Cursor()
        with Feed(self.kafka.tail, self.kafka.topics.trajectory, partition, 0) as feed:
            while True:
                for record in await feed.take(1000):
                    if cursor.accept(record) and b"turn_ended" in (value := record.value() or b"")[:200]:
                        event = await self.kafka.codec.decode(Event, value)
                        assert isinstance(event.body, TurnEnded)
                        if not (answer := self._answers.pop(event.agent)).done():
                            answer.set_result(event.body.text)
