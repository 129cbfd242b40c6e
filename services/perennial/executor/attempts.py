"""The attempts that this process is running. They belong to it, not to a partition, so they outlive a move."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from perennial import crashpoints
from perennial.core.events import (
    CompactionStarted,
    ComputerCalled,
    Intent,
    ModelAnswered,
    ModelCalled,
    ModelFailed,
    ReplyStarted,
    StepInterrupted,
    ToolStarted,
)
from perennial.core.rules import Rules
from perennial.core.switches import aborts
from perennial.executor.holds import Holds
from perennial.executor.metrics import count_step, timing_first_text
from perennial.executor.permits import Permit, likely_input
from perennial.executor.steps.builtins import Builtins
from perennial.executor.steps.computer import Computers
from perennial.executor.steps.isolation import Isolation
from perennial.executor.steps.model import Models, call_model, clear
from perennial.executor.steps.reply import Replies
from perennial.executor.steps.tool import call_tool
from perennial.executor.steps.work import Result, Work
from perennial.executor.throttle import Throttle
from perennial.history.live import Live, Stream
from perennial.history.reader import History

if TYPE_CHECKING:
    from perennial.executor.tracing.spans import Spans

log = logging.getLogger(__name__)

# How long an aborted step gets to clean up.
ABORT_SECONDS = 2
# A kill or a timer waits for a few rounds of the event loop, so each round starts only so many attempts. It starts
# fewer once the streams of many open ones fill it too, though smaller batches cost a tenth of the throughput.
STARTS_A_ROUND, STARTS_WHEN_CROWDED, CROWDED = 64, 16, 500


@dataclass(slots=True, eq=False)
class Attempt:
    """It gets a `task` soon after its intent `is_committed`. `on_end` gets its result, exactly once."""

    intent: Intent
    work: Work
    on_end: Callable[["Attempt", Result], object]
    permit: Permit | None = None
    is_committed: bool = False
    task: asyncio.Task[None] | None = None
    began: float = 0  # When it did, by the monotonic clock.
    ended: bool = False
    aborted: str | None = None  # Why a switch has ended it.


@dataclass
class Attempts:
    """No new turn starts while `limit` attempts are open."""

    models: Models
    history: History
    live: Live
    holds: Holds
    replies: Replies
    isolation: Isolation | None
    computers: Computers
    builtins: Builtins
    throttle: Throttle
    spans: "Spans | None"
    limit: int

    def __post_init__(self) -> None:
        self._open: set[Attempt] = set()
        self._room = asyncio.Event()
        self._unstarted: deque[Attempt] = deque()
        self._aborted: list[Attempt] = []
        self._has_aborted = asyncio.Event()

    @property
    def count(self) -> int:
        return len(self._open)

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
        attempt.is_committed = True
        if not self._unstarted:
            asyncio.get_running_loop().call_soon(self._start_some)
        self._unstarted.append(attempt)

    def obey(self, rules: Rules) -> None:
        """Abort what a kill or a cancel covers. Their outcomes are left to `run`, so that streams close first."""
        for attempt in self._open if rules.switches else ():
            if type(attempt.intent) in (ModelCalled, ToolStarted) and not attempt.aborted:
                attempt.aborted = aborts(attempt.work.state, rules)
                if attempt.aborted:
                    self._aborted.append(attempt)
                    self._has_aborted.set()
                    if attempt.task:
                        attempt.task.cancel()

    async def aborted(self) -> None:
        """Wait while aborted steps are closing their streams. Writing about it is less urgent."""
        while self._has_aborted.is_set():
            await asyncio.sleep(0.02)

    async def run(self) -> None:
        while True:
            await self._has_aborted.wait()
            aborted, self._aborted = self._aborted, []
            if tasks := [attempt.task for attempt in aborted if attempt.task]:
                await asyncio.wait(tasks, timeout=ABORT_SECONDS)
            if not self._aborted:
                self._has_aborted.clear()
            for count, attempt in enumerate(aborted, 1):
                self.interrupt(attempt, "")
                if count % 100 == 0:
                    await asyncio.sleep(0)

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

    def _start_some(self) -> None:
        most = STARTS_WHEN_CROWDED if self.count > CROWDED else STARTS_A_ROUND
        for _ in range(min(len(self._unstarted), most)):
            if not ((attempt := self._unstarted.popleft()).ended or attempt.aborted):
                attempt.task = asyncio.create_task(self._run(attempt))
        if self._unstarted:
            asyncio.get_running_loop().call_soon(self._start_some)

    async def _run(self, attempt: Attempt) -> None:
        intent, work, attempt.began = attempt.intent, attempt.work, time.monotonic()
        try:
            perform = partial(self.spans.around, self._perform) if self.spans else self._perform
            result = await perform(intent, work)
        except asyncio.CancelledError:
            if not attempt.aborted:
                self._end(attempt, _interrupted(attempt, "It was cancelled."))  # Unless that was by us.
            elif type(intent) is ToolStarted and intent.on_computer:
                await self.computers.end_command(work, intent)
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
                work, intent, self.history.events, self.isolation, self.computers, self.builtins
            )
        if type(intent) is ComputerCalled:
            return await self.computers.perform(work, intent)
        if type(intent) is ReplyStarted:
            return await self.replies.perform(work, intent)
        if type(intent) is CompactionStarted:
            return await clear(work, intent)
        assert type(intent) is ModelCalled and work.deployed
        stream = Stream(work.state.agent, intent.step, intent.attempt)
        on_text = timing_first_text(intent.profile.name, partial(self.live.write, stream))
        try:
            result = await call_model(work, intent, self.models, on_text)
        finally:
            self.live.discard(stream)
        if type(result[0]) is ModelAnswered:
            self.holds.release(intent.profile.name)
        return result

    def _end(self, attempt: Attempt, result: Result) -> None:
        if not attempt.ended:
            attempt.ended = True
            self._open.discard(attempt)
            count_step(attempt.intent, result[0], time.monotonic() - attempt.began)
            if attempt.permit and attempt.permit.place:
                self.throttle.leave(attempt.permit.place, *_load_of(attempt, result))
            attempt.on_end(attempt, result)
            if not self.full:
                self._room.set()


def _interrupted(attempt: Attempt, reason: str, culprit: bool = False) -> Result:
    return StepInterrupted(
        step=attempt.intent.step,
        attempt=attempt.intent.attempt,
        reason=attempt.aborted or reason,
        culprit=culprit,
        stopped=bool(attempt.aborted),
        began=bool(attempt.began),
    ), None


def _load_of(attempt: Attempt, result: Result) -> tuple[int, int]:
    """The tokens that a call took of its provider's limit, and how many milliseconds that wants us to hold off."""
    outcome, usage = result
    assert type(attempt.intent) is ModelCalled
    if type(outcome) is ModelFailed and outcome.failure == "rate_limited":
        return 0, outcome.retry_after_ms or 1000
    if usage:
        return usage.input_tokens + usage.output_tokens, 0
    return likely_input(attempt.intent, attempt.work.state) if attempt.began else 0, 0
