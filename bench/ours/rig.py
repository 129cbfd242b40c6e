"""The local stack on empty storage, executors in processes of their own, and a service that talks to them.

The service uses nothing but Kafka: it produces to the inbox and reads its answers from the trajectory topic.
"""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from uuid import uuid4

import psutil
from confluent_kafka import Message
from confluent_kafka.admin import AdminClient

from bench import servers
from perennial import Client
from perennial.core.errors import PerennialError
from perennial.core.events import TurnEnded
from perennial.core.messages import InboxMessage
from perennial.history.packer import pack
from perennial.history.projector import Projector
from perennial.history.reader import History
from perennial.history.redis import connect
from perennial.local.process import Process
from perennial.local.stack import Stack
from perennial.log.cursor import Cursor
from perennial.log.kafka import Kafka
from perennial.log.tail import Feed
from perennial.sealing import Keyring
from perennial.settings import Settings
from perennial.store import Store


class Rig:
    """`on_record` gets each committed record of the trajectory topic. `history` is for setting up and checking."""

    def __init__(
        self,
        settings: Settings,
        env: dict[str, str],
        local: Stack,
        kafka: Kafka,
        history: History,
        stack: AsyncExitStack,
    ) -> None:
        self.settings, self.local, self.kafka, self.history = settings, local, kafka, history
        self.on_record: Callable[[Message], None] = lambda record: None
        self._home, self.env, self._stack = settings.home, env, stack
        self._answers: dict[str, asyncio.Future[str]] = {}

    @classmethod
    @asynccontextmanager
    async def start(cls, **variables: str) -> AsyncIterator["Rig"]:
        """`variables` are further `PERENNIAL_*` settings."""
        with servers.scratch() as home, Stack(home) as local:
            env = variables | {
                "PERENNIAL_HOME": str(home),
                "PERENNIAL_KAFKA": local.kafka,
                "PERENNIAL_REDIS": local.redis,
            }
            settings = Settings.load(**_named(env))
            async with (
                Kafka.open(settings, create=True) as kafka,
                connect(settings) as redis,
                AsyncExitStack() as stack,
            ):
                keyring = Keyring(
                    Store.open(settings.store_url), kafka.topics.identity, settings.encryption_key
                )
                history = History(kafka.topics, kafka.codec, redis, keyring)
                rig = cls(settings, env, local, kafka, history, stack)
                for partition in range(kafka.topics.partitions):
                    stack.callback(asyncio.create_task(rig._read_answers(partition)).cancel)
                yield rig

    def client(self) -> Client:
        return Client(**_named(self.env))

    def supervisor(self) -> Process:
        process = Process([sys.executable, "-m", "perennial", "supervisor"], env=self.env)
        self._stack.callback(process.kill)
        return process

    async def executor(self, model_url: str | None, **env: str) -> Process:
        env |= {"OPENAI_BASE_URL": model_url or "", "OPENAI_API_KEY": "unused"}
        return await self._start("bench.ours.executor", env, "http" if model_url else "in-process")

    async def executor_of(self, file: str, model_url: str, **env: str) -> Process:
        env |= {"OPENAI_BASE_URL": model_url, "OPENAI_API_KEY": "unused"}
        return await self._start("bench.ours.executor", env, "http", file)

    async def colleagues(self) -> Process:
        """An executor for agents that sleep, and that outlive their context window."""
        return await self._start("bench.ours.colleague", {})

    async def retire(self, executor: Process) -> None:
        """Stop the only executor, and pack what it leaves in Redis, as it would have within 10 minutes."""
        await asyncio.to_thread(executor.stop)
        async with Kafka.open(self.settings) as kafka:
            for partition in range(kafka.topics.partitions):
                await Projector(kafka, self.history, partition, self.settings.pack_bytes).catch_up()
                await pack(self.history, partition)

    async def _start(self, module: str, env: dict[str, str], *arguments: str) -> Process:
        ready = self._home / f"ready-{uuid4().hex}"
        process = Process([sys.executable, "-m", module, str(ready), *arguments], env=self.env | env)
        self._stack.callback(process.kill)
        async with asyncio.timeout(60):
            while not ready.exists():
                if not process.alive:
                    raise PerennialError("The executor did not start, with the error above.")
                await asyncio.sleep(0.02)
        return process

    async def balanced(self) -> None:
        """Wait until the group has spread the partitions, and a new executor has had time to claim its own."""
        admin, group = AdminClient({"bootstrap.servers": self.env["PERENNIAL_KAFKA"]}), "perennial.executors"
        while True:
            described = await asyncio.wrap_future(admin.describe_consumer_groups([group])[group])
            await asyncio.sleep(1)
            if all(member.assignment.topic_partitions for member in described.members):
                return await asyncio.sleep(1)

    async def turn(self, agent: str, text: str) -> str:
        topics = self.kafka.topics
        answer = self._answers[agent] = asyncio.Future[str]()
        message = InboxMessage(id=uuid4().hex, text=text)
        await self.kafka.send(topics.inbox, agent.encode(), message, topics.partition_of(agent))
        return await answer

    async def _read_answers(self, partition: int) -> None:
        cursor = Cursor()
        with Feed(self.kafka.tail, self.kafka.topics.trajectory, partition, 0) as feed:
            while True:
                for record in await feed.take(1000):
                    if not cursor.accept(record):
                        continue
                    self.on_record(record)
                    if is_of_type(record, b"turn_ended") and (agent := agent_of(record)) in self._answers:
                        event = await self.history.event(record.value() or b"", agent, 0)
                        assert isinstance(event.body, TurnEnded)
                        if not (answer := self._answers.pop(agent)).done():
                            answer.set_result(event.body.text)


def is_of_type(record: Message, event_type: bytes) -> bool:
    """Without decoding it, which would take processor time from the executor."""
    return event_type in (record.value() or b"")[:200]


def agent_of(record: Message) -> str:
    return (record.key() or b"").decode()


def processor_seconds(process: Process) -> float:
    return float(sum(psutil.Process(process.pid).cpu_times()[:2]))


def _named(env: dict[str, str]) -> dict[str, Any]:
    return {name.removeprefix("PERENNIAL_").lower(): value for name, value in env.items()}
