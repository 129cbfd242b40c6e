"""What an agent's steps need of its history. It is read once, when first needed, and then kept current."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable

from perennial.core.askers import Askers
from perennial.core.events import Event, Unreadable
from perennial.core.prompt import Conversation
from perennial.core.state import State
from perennial.executor.tracing.turns import Turns
from perennial.tasks import patiently

ReadEvents = Callable[[str, int, int], AsyncIterator[Event]]

# Events that no step has asked for yet are kept up to this many, and otherwise read back.
_RECENT = 256


class Transcript:
    __slots__ = (
        "_agent",
        "_read",
        "_reading",
        "_recent",
        "_recent_bytes",
        "_seq",
        "askers",
        "conversation",
        "turns",
        "unreadable",
    )

    def __init__(self, state: State, read: ReadEvents, traced: bool = False) -> None:
        self.conversation = Conversation()
        self.askers = Askers()
        self.turns = Turns() if traced else None
        self.unreadable: str | None = None
        self._agent, self._read = state.agent, read
        self._seq = self._recent_bytes = 0
        self._recent: deque[Event] = deque(maxlen=_RECENT)
        self._reading = asyncio.Lock()

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        return self.conversation.size + 2000 * len(self._recent) + self._recent_bytes

    def add(self, event: Event, size: int = 0) -> None:
        self._recent_bytes = size + (self._recent_bytes if self._recent else 0)
        self._recent.append(event)

    async def reach(self, seq: int) -> None:
        """Take in the lineage up to and including `seq`."""
        while self._seq < seq:
            if not self._recent or self._recent[0].seq > self._seq + 1:
                async with self._reading:
                    await patiently(lambda: self._read_back(seq))
            elif (event := self._recent.popleft()).seq > self._seq:
                self._follow(event)

    async def _read_back(self, seq: int) -> None:
        last = min(seq, self._recent[0].seq - 1) if self._recent else seq
        async for event in self._read(self._agent, self._seq + 1, last):
            self._follow(event)

    def _follow(self, event: Event) -> None:
        self._seq = event.seq
        if type(event.body) is Unreadable:
            self.unreadable = event.body.reason
        if not self.unreadable:
            self.conversation.add(event)
            self.askers.follow(event)
            if self.turns:
                self.turns.follow(event)
