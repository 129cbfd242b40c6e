"""The attempts that this process is running. They belong to it, not to a partition, so they outlive a move."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from perennial import crashpoints
from perennial.core.events import (
    ComputerCalled,
    Intent,
    ModelAnswered,
    ModelCalled,
    ReplyStarted,
    StepInterrupted,
    ToolStarted,
)
from perennial.executor.holds import Holds
from perennial.executor.steps.computer import Computers
from perennial.executor.steps.isolation import Isolation
from perennial.executor.steps.model import Models, call_model
from perennial.executor.steps.reply import Replies
from perennial.executor.steps.tool import call_tool
from perennial.executor.steps.work import Result, Work
from perennial.history.live import Draft, Live
from perennial.history.reader import History
from perennial.store import Store

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Attempt:
    """It has a `task` once its intent is committed. `on_end` gets its result, exactly once."""

    intent: Intent
    work: Work
    on_end: Callable[["Attempt", Result], None]
    task: asyncio.Task[None] | None = None
    ended: bool = False


@dataclass
class Attempts:
    """No new turn starts while `limit` attempts are open."""

    models: Models
    store: Store
    history: History
    live: Live
    holds: Holds
    replies: Replies
    isolation: Isolation | None
    computers: Computers
    limit: int

    def __post_init__(self) -> None:
        self._open: set[Attempt] = set()
        self._room = asyncio.Event()

    @property
    def full(self) -> bool:
        return len(self._open) >= self.limit

    async def room(self) -> None:
        while self.full:
            self._room.clear()
            await self._room.wait()

    def open(self, attempt: Attempt) -> None:
        self._open.add(attempt)

    def start(self, attempt: Attempt) -> None:
        if not attempt.ended:
            attempt.task = asyncio.create_task(self._run(attempt))

    def interrupt(self, attempt: Attempt, reason: str) -> None:
        if attempt.task:
            attempt.task.cancel()
        self._end(attempt, _interrupted(attempt, reason))

    async def close(self) -> None:
        tasks = [attempt.task for attempt in self._open if attempt.task]
        for attempt in self._open:
            attempt.ended = True
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=1)

    async def _run(self, attempt: Attempt) -> None:
        intent, work = attempt.intent, attempt.work
        try:
            result = await self._perform(intent, work)
        except asyncio.CancelledError:
            self._end(attempt, _interrupted(attempt, "It was cancelled."))  # Unless that was by us.
            raise
        except Exception as error:
            # A fault of ours that this agent's data sets off. It counts towards parking this agent alone.
            log.exception("Step %s failed inside Perennial.", intent.step)
            result = _interrupted(attempt, f"An internal error: {type(error).__name__}.", culprit=True)
        crashpoints.reach("performed", intent.type)
        self._end(attempt, result)

    async def _perform(self, intent: Intent, work: Work) -> Result:
        if type(intent) is ToolStarted:
            return await call_tool(
                work, intent, self.store, self.history.events, self.isolation, self.computers
            )
        if type(intent) is ComputerCalled:
            return await self.computers.perform(work, intent)
        if type(intent) is ReplyStarted:
            return await self.replies.perform(work, intent)
        assert type(intent) is ModelCalled and work.deployed
        draft = Draft(work.state.agent, intent.step, intent.attempt)
        try:
            result = await call_model(work, intent, self.models, self.store, partial(self.live.write, draft))
        finally:
            self.live.discard(draft)
        if type(result[0]) is ModelAnswered:
            self.holds.release(intent.profile.name)
        return result

    def _end(self, attempt: Attempt, result: Result) -> None:
        if not attempt.ended:
            attempt.ended = True
            self._open.discard(attempt)
            attempt.on_end(attempt, result)
            if not self.full:
                self._room.set()


def _interrupted(attempt: Attempt, reason: str, culprit: bool = False) -> Result:
    return StepInterrupted(
        step=attempt.intent.step, attempt=attempt.intent.attempt, reason=reason, culprit=culprit
    ), None
