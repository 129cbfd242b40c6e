"""What every part of the client stands on: reading agents' states, and writing to them."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any, Self, TypeVar

from redis.asyncio import Redis

from perennial.client.backend import Backend
from perennial.client.reach import Reach
from perennial.client.references import agent_and_seq
from perennial.core.errors import NotFound, PerennialError, Unavailable
from perennial.core.messages import Command, InboxMessage, Order
from perennial.core.state import State
from perennial.history.directory import Summary
from perennial.history.reader import History
from perennial.log.config import MAX_MESSAGE_BYTES
from perennial.log.kafka import Kafka
from perennial.sealing import Keyring
from perennial.settings import Settings
from perennial.telemetry.propagation import trace_headers

T = TypeVar("T")

ACKNOWLEDGE_SECONDS = 30


class Connection:
    """Every read and write of an agent passes `_reach`, so a gateway's route that forgets to check is still safe."""

    _reach = Reach(None)

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings.load(**settings)

    async def __aenter__(self) -> Self:
        self._stack = AsyncExitStack()
        kafka = await self._stack.enter_async_context(Kafka.open(self._settings))
        self._backend = Backend(self._settings, kafka, self._stack)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def _kafka(self) -> Kafka:
        return self._backend.kafka

    @property
    def _redis(self) -> Redis:
        return self._backend.redis

    @property
    def _keyring(self) -> Keyring:
        return self._backend.keyring

    @property
    def _history(self) -> History:
        return self._backend.history

    async def _deliver(self, agent: str, message: InboxMessage) -> None:
        kafka, inbox = self._kafka, self._kafka.topics.inbox
        self._reach.agent(agent)
        self._reach.reply_to(message.reply_to, kafka.topics.replies)
        value = (await kafka.encoder(InboxMessage, inbox))(message)
        if len(value) > MAX_MESSAGE_BYTES:
            raise PerennialError(
                f"The message has {len(value):,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}."
            )
        sent = kafka.sender.send(
            inbox, agent.encode(), value, kafka.topics.partition_of(agent), self._trace_headers()
        )
        await acknowledged(sent, f"the message {message.id}")

    def _trace_headers(self) -> list[tuple[str, bytes]]:
        return trace_headers()

    async def _command(self, agent: str, body: Order) -> None:
        sent = self._kafka.command(self._reach.agent(agent), Command(body=body))
        await acknowledged(sent, f"a command for {agent}")

    async def _summaries(self, exact: bool = False) -> list[Summary]:
        return [each for each in await self._backend.summaries(exact) if self._reach.has_agent(each.id)]

    async def _state(self, event_or_agent: str) -> State:
        agent, seq = agent_and_seq(event_or_agent)
        if not (state := await self._latest(agent)).seq:
            raise NotFound(f"There is no agent {agent}. A first message creates one.")
        return await self._history.state_at(agent, seq) if seq else state

    async def _latest(self, agent: str) -> State:
        """Its `seq` is 0 if there is no such agent."""
        await self._backend.level(self._kafka.topics.partition_of(self._reach.agent(agent)))
        return await self._history.state(agent)


async def acknowledged(sent: Awaitable[T], what: str) -> T:
    try:
        async with asyncio.timeout(ACKNOWLEDGE_SECONDS):
            return await sent
    except TimeoutError:
        raise Unavailable(
            f"Kafka did not acknowledge {what} within {ACKNOWLEDGE_SECONDS} s. It may yet arrive."
        ) from None
