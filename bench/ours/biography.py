"""Writing one agent's long history, faster than an executor that waits for Kafka at every step could.

`decide` makes the moves, and the executor's own steps call the model and compact. The events then take an owner's
way: through its writer into Kafka, and through its projector into Redis and packs of the usual size.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from bench.model import TOOL_RESULT, request_text
from bench.ours.colleague import Colleague, agent
from bench.ours.rig import Rig
from bench.workload import TOOL_CALLS
from perennial.core import events as e
from perennial.core.budgets import Reserve
from perennial.core.decide import decide
from perennial.core.fold import fold, next_event
from perennial.core.moves import Wait
from perennial.core.state import State
from perennial.executor.definitions import Definitions, Deployed
from perennial.executor.steps.model import call_model, clear
from perennial.executor.steps.work import Result, Work
from perennial.executor.transcript import Transcript
from perennial.history.packer import pack
from perennial.history.projector import Projector
from perennial.log.codec import Encoder
from perennial.log.kafka import Kafka
from perennial.log.writer import Journal, Writer
from perennial.tasks import now_ms

_IN_FLIGHT = 4000


class Biography:
    def __init__(self, rig: Rig, name: str, writer: Writer[tuple[State, bytes]], encode: Encoder) -> None:
        self.state, self.compactions = State(name), 0
        self._writer, self._encode, self._store = writer, encode, rig.history.keyring.plain
        self._transcript, self._model = Transcript(self.state, rig.history.events), Colleague()
        deployed = Definitions([agent], {}).resolve(self.state)
        assert isinstance(deployed, Deployed)
        self._deployed = deployed

    @classmethod
    @asynccontextmanager
    async def of(cls, rig: Rig, name: str) -> AsyncIterator["Biography"]:
        """No executor may be running. Afterwards all its events are in packs."""

        def committed(events: list[tuple[State, bytes]]) -> None:
            for state, record in events:
                projector.add(state, record)
            projector.reach(writer.cursor)

        topic, partition = rig.kafka.topics.trajectory, rig.kafka.topics.partition_of(name)
        async with Kafka.open(rig.settings) as kafka, AsyncExitStack() as stack:
            stack.push_async_callback((journal := Journal(rig.settings, topic)).close)
            projector = Projector(kafka, rig.history, partition, rig.settings.pack_bytes)
            await projector.catch_up()
            writer = Writer(journal, partition, projector.tip, committed)
            await writer.claim()
            async with asyncio.TaskGroup() as group:
                duties = [group.create_task(each.run()) for each in (journal, projector)]
                yield cls(rig, name, writer, await kafka.encoder(e.Event, topic))
                await writer.catch_up()
                await projector.level()
                for duty in duties:
                    duty.cancel()
        await pack(rig.history, partition)

    async def prompt_bytes(self) -> int:
        await self._transcript.reach(self.state)
        return len(self._transcript.conversation.request(self._deployed.definition.profiles[0], {}))

    async def turn(self) -> None:
        """One of the throughput scenario, with any compaction that follows it."""
        ticket, definition = str(self.state.seq), self._deployed.definition
        self._record(e.MessageReceived(id=ticket, text=request_text(ticket, TOOL_CALLS), sent_at=now_ms()))
        while type(move := decide(self.state, definition, now_ms())) is not Wait:
            self._record(body := move.body if type(move) is Reserve else move)  # type: ignore[arg-type]
            if result := await self._perform(body):
                self._record(*result)
        await self._writer.catch_up(_IN_FLIGHT)
        await asyncio.sleep(0)  # For the projector.

    async def _perform(self, body: object) -> Result | None:
        work = Work(self.state, self._deployed, self._transcript, self._store)
        if type(body) is e.ModelCalled:
            return await call_model(work, body, self._model, lambda text: None)
        if type(body) is e.CompactionStarted:
            return await clear(work, body)
        if type(body) is e.ToolStarted:
            step = {"step": body.step, "attempt": body.attempt, "call": body.call}
            return e.ToolFinished(**step, status="ok", text=TOOL_RESULT), None
        return None

    def _record(self, body: e.Body, usage: e.Usage | None = None) -> None:
        event = next_event(self.state, body, now_ms(), usage)
        self.state, record = fold(self.state, event), self._encode(event)
        self.compactions += type(body) is e.Compacted
        self._transcript.add(event)
        self._writer.append(event.agent.encode(), record, (self.state, record), None)
