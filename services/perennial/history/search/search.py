"""Searching, and keeping the index ahead of it. The process keeps none of an agent's words between searches."""

import asyncio
from collections import OrderedDict
from functools import partial
from math import inf
from typing import NamedTuple
from weakref import WeakValueDictionary

from perennial.core.state import State
from perennial.history.search.index import NARROWEST, Index, opened, spans
from perennial.history.search.lineage import Lineage, Read
from perennial.history.search.pace import Pace
from perennial.history.search.postings import ANY
from perennial.history.search.ranking import best, match, weigh
from perennial.history.search.segment import Segment, Span
from perennial.history.search.texts import Document
from perennial.history.search.words import query_terms, snippet
from perennial.sealing import Keyring

MAX_HITS = 100
_REMEMBERED_AGENTS = 10_000


class Hit(NamedTuple):
    seq: int
    time: int
    type: str
    snippet: str


class Search:
    """`read` gives part of an agent's lineage, as `History.events` does."""

    def __init__(self, keyring: Keyring, namespace: str, read: Read) -> None:
        self._keyring, self._namespace, self._read = keyring, namespace, read
        self._pace = Pace()
        self._building: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._prepared: OrderedDict[str, int] = OrderedDict()

    async def find(
        self, state: State, words: str, since: int | None = None, until: int | None = None, limit: int = 10
    ) -> list[Hit]:
        """The events that match any of the words, best first; or with none, the latest. Both dates are included."""
        terms, limit = query_terms(words) if words.strip() else [ANY], min(limit, MAX_HITS)
        if not terms or limit < 1:
            return []
        matching = partial(
            match, terms=terms, since=-inf if since is None else since, until=inf if until is None else until
        )
        index, indexed = await self._index(state), _indexed(state)
        everywhere, tail = await index.each(spans(indexed), matching, indexed), None
        if state.seq > indexed:
            tail = await index.tail(Span(indexed + 1, state.seq - indexed))
            everywhere.append(await matching(tail))
        weights = weigh(everywhere)
        scored = [each for matches in everywhere for each in await best(matches, weights, limit, self._pace)]
        seqs = [seq for _, seq in sorted(scored, reverse=True)[:limit]]
        documents, hits = await _documents(index, tail, seqs), []
        for seq in seqs:
            time, kind, text = documents[seq]
            hits.append(Hit(seq, time, kind, snippet(text, weights)))
            await self._pace()
        return hits

    async def prepare(self, state: State) -> None:
        """Index what is not yet indexed. It costs nothing until there are enough new events for a segment."""
        indexed = _indexed(state)
        if indexed <= (before := self._prepared.get(state.agent, 0)):
            return
        index = await self._index(state)
        await index.each([span for span in spans(indexed) if span.last > before], opened, indexed)
        self._prepared[state.agent] = indexed
        if len(self._prepared) > _REMEMBERED_AGENTS:
            self._prepared.popitem(last=False)

    async def _index(self, state: State) -> Index:
        store, lineage = await self._keyring.store_of(state), Lineage(state, self._read, self._pace)
        return Index(store, self._namespace, lineage, self._pace, self._building)


def _indexed(state: State) -> int:
    return state.seq - state.seq % NARROWEST


async def _documents(index: Index, tail: Segment | None, seqs: list[int]) -> dict[int, Document]:
    """From segments and not from packs, where one event can cost a block of megabytes."""

    async def within(segment: Segment) -> dict[int, Document]:
        return {
            seq: await segment.document(seq) for seq in seqs if segment.span.first <= seq <= segment.span.last
        }

    documents = await within(tail) if tail else {}
    holders = {Span(seq - (seq - 1) % NARROWEST, NARROWEST) for seq in seqs if seq not in documents}
    for found in await index.each(sorted(holders), within):
        documents |= found
    return documents
