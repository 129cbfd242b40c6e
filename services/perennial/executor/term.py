"""One executor's time as the owner of one partition: the loop that runs its agents.

    a message or an outcome -> append -> decide -> append ... -> committed -> start the effect

Appending does not wait for Kafka, so an outcome and the next intent commit together. Only effects wait.
"""

import asyncio
import logging
import time
from itertools import islice
from typing import NamedTuple

from perennial import crashpoints
from perennial.core import retries
from perennial.core.budgets import Reserve
from perennial.core.decide import Missing, decide, overdue
from perennial.core.definition import Definition
from perennial.core.events import (
    Body,
    Event,
    Intent,
    ModelCalled,
    Outcome,
    StepHandedOver,
    StepInterrupted,
    Usage,
)
from perennial.core.fold import fold, next_event
from perennial.core.moves import Wait
from perennial.core.spend import NOTHING, Spend, cost_of
from perennial.core.state import State
from perennial.executor import indexing
from perennial.executor.alarms import Alarms
from perennial.executor.attempts import Attempt
from perennial.executor.definitions import Deployed
from perennial.executor.metrics import COMMITS
from perennial.executor.permits import Permit, Permits
from perennial.executor.reservations import Claim
from perennial.executor.residents import Resident, Residents
from perennial.executor.services import Services
from perennial.executor.steps.work import Result, Work
from perennial.history.projector import Projector
from perennial.log.cursor import Cursor, Positions
from perennial.log.writer import MAX_RECORD_BYTES, Writer
from perennial.tasks import now_ms

log = logging.getLogger(__name__)

# Beyond these, the inbox is left in Kafka, where it shows as lag.
MAX_UNCOMMITTED = 2000
MAX_QUEUED = 1000


class TooLarge(Exception):
    pass


class _Appended(NamedTuple):
    resident: Resident
    event: Event
    state: State
    record: bytes
    attempt: Attempt | None
    settles: tuple[Claim, Spend] | None


class Term:
    def __init__(self, services: Services, partition: int, projector: Projector, cursor: Cursor) -> None:
        self.services, self.partition, self.projector = services, partition, projector
        self.writer: Writer[_Appended] = Writer(services.journal, partition, cursor, self._committed)
        self.residents = Residents(
            services.history, projector, partition, traced=bool(services.attempts.spans)
        )
        self.permits = Permits(
            services.reservations, services.throttle, partition, self.writer.epoch, self.wake
        )
        self.alarms = Alarms(services.history.shelves[partition].projection, self._ring)
        self.handed_over: set[str] = set()  # Agents with a step that some drainer is finishing.
        self._queued: dict[str, None] = {}  # Agents to look at, in order, as there is room.
        self._has_queued = asyncio.Event()
        self._pauses: dict[str, asyncio.TimerHandle] = {}
        self._held: set[str] = set()
        self._ending = False

    @property
    def queued(self) -> int:
        return len(self._queued)

    def record(
        self, resident: Resident, body: Body, usage: Usage | None = None, read: Positions | None = None
    ) -> None:
        self.append(resident, next_event(resident.state, body, now_ms(), usage), read)

    def append(
        self,
        resident: Resident,
        event: Event,
        read: Positions | None = None,
        deployed: Deployed | None = None,
        permit: Permit | None = None,
    ) -> None:
        """Once it is committed: `read` is how far the inbox or the commands are taken in, and `permit` is settled.

        For an intent, `permit` is the one that it runs under.
        """
        encode, key = self.services.encode, resident.key
        assert not resident.state.erased or event.type == "erased", "It would be in the clear for ever."
        record = key.seal(event, encode) if key and event.family else encode(event)
        if len(record) > MAX_RECORD_BYTES:  # Kafka would refuse it, and cost every agent here its owner.
            raise TooLarge(f"It takes {len(record):,} bytes, and an event can have {MAX_RECORD_BYTES:,}.")
        state = resident.state = fold(resident.state, event)
        resident.transcript.add(event, len(record))
        resident.uncommitted += 1
        attempt = settles = None
        if isinstance(event.body, Intent):
            heard = self.services.controls.rules.heard
            work = Work(state, deployed, resident.transcript, resident.store, self.writer.epoch, heard)
            resident.attempts.append(attempt := Attempt(event.body, work, self._ended, permit))
            self.services.attempts.open(attempt)
        elif permit and permit.claim and isinstance(event.body, Outcome):
            settles = permit.claim, cost_of(event) or NOTHING
        note = _Appended(resident, event, state, record, attempt, settles)
        self.writer.append(event.agent.encode(), record, note, read)
        crashpoints.reach("appended", event.type, self.writer.flush)

    def advance(self, resident: Resident) -> None:
        """Make the agent's moves, until the move is to wait."""
        if self._ending:
            return
        self.recover(resident)
        deployed = self.services.definitions.resolve(resident.state)
        definition, code = (
            (deployed, None) if isinstance(deployed, Missing) else (deployed.definition, deployed)
        )
        now, rules = now_ms(), self.services.controls.rules
        while True:
            state, permit = resident.state, None
            move = self.permits.granted(state, rules.heard) or decide(state, definition, now, rules)
            if code and (type(move) is Reserve or type(move) is ModelCalled):
                move, permit = self.permits.clear(move, state, code, rules.heard)
            elif type(move) is Wait:
                self.permits.withdraw(state.agent)
            if type(move) is Wait:
                break
            self.append(resident, next_event(state, move, now), deployed=code, permit=permit)  # type: ignore[arg-type]
        if state.held:
            self._held.add(state.agent)
        if move.until:
            self._pause(state, code, (move.until - now) / 1000)
        if due := state.due:
            self.alarms.watch(state.agent, due, now)

    def update(self, resident: Resident) -> None:
        """Record what has happened to the agent unseen, so that it stands before what comes next. Start nothing."""
        if resident.state.turn:
            self.recover(resident)
        rules = self.services.controls.rules
        definition: Definition | Missing = Missing("Only timers depend on it.")
        if resident.state.timers or self.services.definitions.timetable:
            deployed = self.services.definitions.resolve(resident.state)
            definition = deployed if isinstance(deployed, Missing) else deployed.definition
        while news := overdue(resident.state, definition, now_ms(), rules):
            self.record(resident, news)

    def rouse(self, resident: Resident) -> None:
        """Advance an agent that was not at work, now or when there is room."""
        state = resident.state
        if self.services.attempts.full and not (resident.attempts or state.stop or state.cancelled):
            self.wake(state.agent)
        else:
            self.advance(resident)

    def wake(self, agent: str) -> None:
        self._queued[agent] = None
        self._has_queued.set()

    def wake_held(self) -> None:
        held, self._held = self._held, set()
        for agent in held:
            self.wake(agent)

    async def keep_waking(self) -> None:
        while True:
            await self._has_queued.wait()
            await self.services.attempts.room()
            await self.writer.catch_up(MAX_UNCOMMITTED)
            agents = list(islice(self._queued, 200))
            await self.residents.load(agents)
            for agent in agents:
                if self.services.attempts.full:
                    break
                del self._queued[agent]
                self.advance(self.residents[agent])
            if not self._queued:
                self._has_queued.clear()
            await self.services.turnstile.after(len(agents))

    async def _ring(self, agents: list[str]) -> None:
        """Timers fire at once, however many agents are queued for room."""
        await self.writer.catch_up(2 * MAX_UNCOMMITTED)
        await self.residents.load(agents)
        for agent in agents:
            self.update(resident := self.residents[agent])
            self.rouse(resident)
        await self.services.turnstile.after(len(agents))

    async def ready_for_more(self) -> None:
        await self.writer.catch_up(MAX_UNCOMMITTED)
        while len(self._queued) > MAX_QUEUED:
            await asyncio.sleep(0.02)

    async def hand_over(self) -> None:
        """Record which attempts this process will finish, so that the next owner waits for them."""
        self._ending, drainer = True, self.services.drainer
        for resident in self.residents.values():
            for attempt in resident.attempts:
                step, number = attempt.intent.step, attempt.intent.attempt
                self.record(
                    resident,
                    StepHandedOver(
                        step=step, attempt=number, drainer=drainer.id, deadline=drainer.deadline()
                    ),
                )
                drainer.adopt(attempt)
        await self.writer.catch_up()
        crashpoints.reach("handed_over")

    def close(self) -> None:
        """Attempts that have started go on. If this process gets the partition back, they still count."""
        self._ending = True
        self.writer.close()
        self.permits.close()
        self.services.holds.forget(self.wake)
        for pause in self._pauses.values():
            pause.cancel()
        for resident in self.residents.values():
            for attempt in resident.attempts:
                if not attempt.ended:
                    self.services.drainer.adopt(attempt)
                if not attempt.is_committed:
                    self.services.attempts.interrupt(attempt, "Its executor lost the agent before it began.")
        self.residents.clear()

    def _committed(self, appended: list[_Appended]) -> None:
        cursor, now, spans = self.writer.cursor, time.monotonic(), self.services.attempts.spans
        if appended:
            COMMITS.observe(max(time.time() - appended[0].event.time / 1000, 0))
        for resident, event, state, record, attempt, settles in appended:
            if spans:
                spans.committed(event, state, resident.transcript)
            self.projector.add(state, record)
            if state.seq % indexing.EVERY == 0:
                self._index(state)
            resident.uncommitted -= 1
            resident.offset, resident.used = cursor.offset, now
            if attempt:
                self.services.attempts.start(attempt)
            elif settles:  # No sooner: an outcome that is lost is charged at the worst case.
                self.services.reservations.settle(*settles)
        self.projector.reach(cursor)

    def _index(self, state: State) -> None:
        deployed = self.services.definitions.resolve(state)
        if not isinstance(deployed, Missing) and deployed.agent.memory:
            self.services.indexing.note(state)

    def _ended(self, attempt: Attempt, result: Result) -> None:
        try:
            resident = self._conclude(attempt, result)
            if resident.state.turn:
                self.advance(resident)
            else:
                self.rouse(resident)
        except Exception as error:  # Nothing awaits this call, so fall back on what the log has.
            log.exception("The outcome of step %s could not be recorded.", attempt.intent.step)
            self.writer.close(f"an internal error ({type(error).__name__})")

    def _conclude(self, attempt: Attempt, result: Result) -> Resident:
        resident, intent = self.residents[attempt.work.state.agent], attempt.intent
        resident.attempts.remove(attempt)
        try:
            self.append(
                resident, next_event(resident.state, result[0], now_ms(), result[1]), permit=attempt.permit
            )
        except TooLarge as error:
            reason = f"Its outcome is too large. {error}"
            self.record(
                resident,
                StepInterrupted(step=intent.step, attempt=intent.attempt, reason=reason, culprit=True),
                result[1],
            )
        return resident

    def abort(self, resident: Resident, reason: str) -> None:
        """End all the agent's steps, wherever they run, and start nothing in their place."""
        for attempt in list(resident.attempts):
            attempt.aborted, attempt.on_end = reason, self._conclude
            self.services.attempts.interrupt(attempt, reason)
        for step in list(resident.state.running()):
            self.record(
                resident, StepInterrupted(step=step.id, attempt=step.attempt, reason=reason, stopped=True)
            )

    def recover(self, resident: Resident) -> None:
        """Deal with attempts that the log shows as running, and that this term did not start."""
        state, drainer = resident.state, self.services.drainer
        if state.unreadable or len(running := list(state.running())) == len(resident.attempts):
            return
        ours = {attempt.intent.step for attempt in resident.attempts}
        for step in running:
            if step.id in ours:
                continue
            if not step.drainer and not drainer.has(step):
                self.record(
                    resident,
                    StepInterrupted(step=step.id, attempt=step.attempt, reason="Its executor was lost."),
                )
                continue
            if not step.drainer:
                self.record(
                    resident,
                    StepHandedOver(
                        step=step.id, attempt=step.attempt, drainer=drainer.id, deadline=drainer.deadline()
                    ),
                )
            self.handed_over.add(state.agent)

    def _pause(self, state: State, deployed: Deployed | None, seconds: float) -> None:
        agent = state.agent
        denials = [miss for asking in state.askings for miss in retries.denials(asking.misses)]
        held = [
            deployed.models[miss.profile] for miss in denials if deployed and miss.profile in deployed.models
        ]

        def ring() -> None:
            del self._pauses[agent]
            for model in held:
                self.services.holds.add(model, agent, self.wake)
            if not held:
                self.wake(agent)

        if earlier := self._pauses.get(agent):
            earlier.cancel()
        self._pauses[agent] = asyncio.get_running_loop().call_later(seconds, ring)
