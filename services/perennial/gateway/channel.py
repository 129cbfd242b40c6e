"""One agent's news, read and encoded once for all who follow it.

Each follower goes at its own pace through a short backlog. One that falls off its end reads from history, so a slow
one holds up nobody, holds no more than a page in memory, and misses no event.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import replace
from functools import partial
from itertools import islice

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.state import State
from perennial.gateway.frames import HEARTBEAT, frame, frames_of
from perennial.history.directory import Summary
from perennial.history.live import Words
from perennial.history.reader import History
from perennial.tasks import patiently

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 15
_PAGE = 100
_BACKLOG_BYTES = 64 << 10


class Channel:
    """`seq` is the last event that it has passed on. Set `stale` to have it look for more."""

    def __init__(self, history: History, agent: str) -> None:
        self._history, self.agent = history, agent
        self.seq = self.followers = 0
        self.stale = asyncio.Event()
        self._backlog: deque[bytes] = deque()
        self._end = self._bytes = 0  # `_end` counts all that has ever been in the backlog.
        self._moved, self._moved_at = asyncio.Event(), time.monotonic()
        self._is_started = False
        self._problem: PerennialError | None = None
        self._summary = b""
        self._calling: tuple[str, int] | None = None
        self._draft: Words | None = None  # The latest attempt's words, which can come before its intent.

    async def run(self) -> None:
        try:
            while True:
                self.stale.clear()
                await self._advance(await patiently(partial(self._history.state, self.agent)))
                await self.stale.wait()
        except PerennialError as error:
            self._problem = error
        except Exception:
            log.exception("Following %s failed.", self.agent)
            self._problem = Unavailable("The gateway failed. Its log says why.")
        self._add(b"")

    def hear(self, words: Words) -> None:
        draft = self._draft
        goes_on = (
            draft and _attempt(draft) == _attempt(words) and draft.offset + len(draft.text) == words.offset
        )
        self._draft = replace(draft, text=draft.text + words.text) if draft and goes_on else words
        if _attempt(words) == self._calling:
            self._add(frame("words", words))

    def beat(self) -> None:
        if time.monotonic() > self._moved_at + HEARTBEAT_SECONDS:
            self._add(HEARTBEAT)

    async def beyond(self, seq: int) -> None:
        while self.seq <= seq:
            await self._movement()

    async def frames(self, after: int) -> AsyncGenerator[bytes]:
        while not self._is_started or self.seq < after:
            yield HEARTBEAT
            if not self._is_started or self.seq < after:
                await self._movement()
        while True:
            while after < self.seq:
                first, after = after + 1, min(self.seq, after + _PAGE)
                yield await self._read(first, after)
            place = self._end
            yield self._summary + self._words() or HEARTBEAT
            while (unsent := self._end - place) <= len(self._backlog):
                if unsent:
                    place, after = self._end, self.seq
                    yield b"".join(islice(self._backlog, len(self._backlog) - unsent, None))
                else:
                    await self._movement()

    async def _advance(self, state: State) -> None:
        if self._is_started and state.seq <= self.seq:
            return
        frames = b""
        if state.erased or not self._is_started or state.seq > self.seq + _PAGE:
            self._backlog.clear()  # With the gap below, this sends each follower to history.
            self._end, self._bytes = self._end + 1, 0
        else:
            frames = await self._read(self.seq + 1, state.seq)
        self.seq, self._is_started = state.seq, True
        self._summary = frame("agent", Summary.of(state)) if state.seq else b""
        step = state.turn and state.turn.asking and state.turn.asking.step
        was_calling, self._calling = self._calling, (step.id, step.attempt) if step and step.running else None
        self._add(frames + self._summary + (self._words() if self._calling != was_calling else b""))

    async def _read(self, first: int, last: int) -> bytes:
        async def read() -> bytes:
            return frames_of([event async for event in self._history.events(self.agent, first, last)])

        return await patiently(read)

    def _words(self) -> bytes:
        return frame("words", self._draft) if self._draft and _attempt(self._draft) == self._calling else b""

    def _add(self, frames: bytes) -> None:
        while self._bytes > _BACKLOG_BYTES:
            self._bytes -= len(self._backlog.popleft())
        self._backlog.append(frames)
        self._end, self._bytes = self._end + 1, self._bytes + len(frames)
        self._moved.set()
        self._moved, self._moved_at = asyncio.Event(), time.monotonic()

    async def _movement(self) -> None:
        if self._problem:
            raise type(self._problem)(*self._problem.args)
        await self._moved.wait()


def _attempt(words: Words) -> tuple[str, int]:
    return words.step, words.attempt
