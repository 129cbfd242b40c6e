"""Which segments cover a lineage, where they are, and making those that are missing or damaged.

Segments have fixed places: each 128 events, and each eight segments of one width, up to 65,536 events. So an agent's
`seq` alone names them, nothing is listed, and two writers write the same. A segment is in the folder of the agent
whose event is its last. A fork thus shares all that end before its cut, and never opens one that goes past it. Narrow
segments are kept after they are merged, since a fork can be cut anywhere.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from typing import TypeVar
from weakref import WeakValueDictionary

from perennial.core.events import Event
from perennial.history.search import segment
from perennial.history.search.lineage import Lineage
from perennial.history.search.pace import Pace
from perennial.history.search.postings import WIDEST, Postings, invert, join
from perennial.history.search.segment import Segment, Span
from perennial.store import Lost, Store
from perennial.tasks import together

T = TypeVar("T")

NARROWEST, _MERGED = 128, 8
# A merge holds its parts and its result in memory.
MAX_MERGED_BYTES = 32 << 20


def folder_of(namespace: str, agent: str) -> str:
    # Hashed, because a disk may ignore case, and the folder of `acme` must not hold that of `acme/ada`.
    return f"search/{namespace.replace(':', '-')}/{sha256(agent.encode()).hexdigest()[:32]}"


def spans(seq: int) -> list[Span]:
    """The fewest segments that cover the events up to `seq`, but for a tail that is too short for one."""
    found, done, width = [], 0, WIDEST
    while width >= NARROWEST:
        while done + width <= seq:
            found.append(Span(done + 1, width))
            done += width
        width //= _MERGED
    return found


async def opened(found: Segment) -> Segment:
    return found


class Index:
    """One use of a lineage's segments. `building` is shared, so that a process makes a segment once."""

    def __init__(
        self,
        store: Store,
        namespace: str,
        lineage: Lineage,
        pace: Pace,
        building: WeakValueDictionary[str, asyncio.Lock],
    ) -> None:
        self._store, self._namespace, self._lineage = store, namespace, lineage
        self._pace, self._building = pace, building
        # Events that are being read: the `seq` of the next, and of the last.
        self._ahead: tuple[int, int, AsyncIterator[Event]] | None = None

    async def each(
        self, wanted: Iterable[Span], job: Callable[[Segment], Awaitable[T]], upto: int = 0
    ) -> list[T]:
        """Run `job` on these segments, in order, or on a hollow one's parts. Events up to `upto` may be read ahead."""

        async def run(found: Segment) -> list[T]:
            return [] if found.head.hollow else [await job(found)]

        async def attempt(span: Span, path: str) -> list[T] | None:
            with suppress(Lost):
                return await run(await Segment.open(self._store, path, span))
            return None

        places = [(span, await self._path(span)) for span in wanted]
        results = []
        for (span, path), done in zip(places, await together(attempt(*each) for each in places), strict=True):
            if done is None:
                async with self._building.setdefault(path, asyncio.Lock()):
                    if (done := await attempt(span, path)) is None:
                        done = await run(await self._build(span, path, max(upto, span.last)))
            results += done or await self.each(_parts(span), job)
        return results

    async def tail(self, span: Span) -> Segment:
        """A segment that is not stored."""
        data = await self._invert(span, self._lineage.events(span.first, span.last))
        return Segment(self._store, "The tail", span, data)

    async def _path(self, span: Span) -> str:
        folder = folder_of(self._namespace, await self._lineage.owner(span.last))
        return f"{folder}/v{segment.VERSION}/{span.first}-{span.last}"

    async def _build(self, span: Span, path: str, upto: int) -> Segment:
        if span.events == NARROWEST:
            data = await self._invert(span, self._events(span, upto))
        else:
            data = await self._merge(span, upto)
        await self._store.put(path, data)
        return Segment(self._store, path, span, data)

    def _events(self, span: Span, upto: int) -> AsyncIterator[Event]:
        """Neighbours share one read, or each would unpack the same large block of events again."""
        if self._ahead and self._ahead[0] == span.first and self._ahead[1] >= span.last:
            _, upto, events = self._ahead
        else:
            events = self._lineage.events(span.first, upto)
        self._ahead = span.last + 1, upto, events
        return events

    async def _invert(self, span: Span, events: AsyncIterator[Event]) -> bytes:
        documents = await self._lineage.documents(span, events)
        postings = await invert(span.first, documents, self._pace)
        times, searchable = [each.time for each in documents], sum(bool(each.text) for each in documents)
        return await segment.write(span, postings, times, searchable, documents, self._pace)

    async def _merge(self, span: Span, upto: int) -> bytes:
        async def load(part: Segment) -> tuple[Postings, list[int]]:
            return await part.all_postings(self._pace), await part.times()

        parts = await self.each(_parts(span), opened, upto)
        if sum(part.size for part in parts) > MAX_MERGED_BYTES:
            return segment.hollow(span)
        loaded = await self.each(_parts(span), load)
        postings, times = join(each for each, _ in loaded), [time for _, each in loaded for time in each]
        searchable = sum(part.head.documents for part in parts)
        return await segment.write(span, postings, times, searchable, (), self._pace)


def _parts(span: Span) -> list[Span]:
    width = span.events // _MERGED
    return [Span(first, width) for first in range(span.first, span.last, width)]
