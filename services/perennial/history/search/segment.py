"""A segment: the index of a run of events, as one object that is searched with a few ranged reads.

It is a magic string, the length of its head, and then zstd frames of JSON: the head; blocks of terms in order, with
their postings; the events' times; and, in the narrowest segments, the documents themselves, for snippets.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

import orjson
import zstandard

from perennial.history.packs import decompress
from perennial.history.search.pace import Pace
from perennial.history.search.postings import Postings, as_stored, joinable
from perennial.history.search.texts import Document
from perennial.store import Lost, Store
from perennial.tasks import together

VERSION = 1
_MAGIC = b"perennial search %d\n" % VERSION
_LENGTH = struct.Struct(">I")
_FIRST_READ = 64 << 10
_BLOCK_CHARACTERS = 8 << 10
_DOCUMENTS_A_FRAME = 4


class Span(NamedTuple):
    first: int
    events: int

    @property
    def last(self) -> int:
        return self.first + self.events - 1


class Head(NamedTuple):
    """`terms` has the first of each block, and `bounds` the frames' offsets. A `hollow` segment has no frames."""

    first: int
    events: int
    documents: int = 0
    earliest: int = 0
    latest: int = 0
    terms: Sequence[str] = ()
    bounds: Sequence[int] = (0,)
    hollow: bool = False


async def write(
    span: Span,
    postings: Postings,
    times: list[int],
    searchable: int,
    documents: Sequence[Document],
    pace: Pace,
) -> bytes:
    zstd, terms, frames = _compressor(), [], []
    for block in _blocks(postings, span):
        terms.append(next(iter(block)))
        frames.append(zstd.compress(orjson.dumps(block)))
        await pace()
    frames.append(zstd.compress(orjson.dumps(times)))
    for at in range(0, len(documents), _DOCUMENTS_A_FRAME):
        frames.append(zstd.compress(orjson.dumps(documents[at : at + _DOCUMENTS_A_FRAME], default=list)))
        await pace()
    bounds = list(accumulate(map(len, frames), initial=0))
    return _assemble(Head(*span, searchable, min(times), max(times), terms, bounds), frames)


def hollow(span: Span) -> bytes:
    """Stands for a segment that would be too large, and sends its reader to the narrower ones."""
    return _assemble(Head(*span, hollow=True), [])


class Segment:
    """Whatever reads it raises `Lost` if it is missing or damaged. `start` is as much of it as is at hand."""

    def __init__(self, store: Store, path: str, span: Span, start: bytes) -> None:
        self._store, self._path, self.span, self._start = store, path, span, start
        self._body = _head_end(start, path)
        self.head = Head(*self._parse(start[len(_MAGIC) + _LENGTH.size : self._body]))
        if self.head[:2] != span:
            raise Lost(f"{path} in the object store holds other events than its name says.")

    @classmethod
    async def open(cls, store: Store, path: str, span: Span) -> Self:
        start = await store.get_range(path, 0, _FIRST_READ)
        if (end := _head_end(start, path)) > len(start):
            start = await store.get_range(path, 0, end)
        return cls(store, path, span, start)

    @property
    def size(self) -> int:
        """The bytes of its terms."""
        return self.head.bounds[len(self.head.terms)]

    async def postings(self, terms: Sequence[str]) -> dict[str, str]:
        async def within(block: int) -> dict[str, str]:
            found = await self._frame(block)
            return {term: found[term] for term in terms if term in found}

        blocks = {bisect_right(self.head.terms, term) - 1 for term in terms} - {-1}
        return {term: each for found in await together(map(within, blocks)) for term, each in found.items()}

    async def times(self) -> list[int]:
        return list(await self._frame(len(self.head.terms)))

    async def document(self, seq: int) -> Document:
        frame, at = divmod(seq - self.span.first, _DOCUMENTS_A_FRAME)
        return Document(*(await self._frame(len(self.head.terms) + 1 + frame))[at])

    async def all_postings(self, pace: Pace) -> Postings:
        """Checked now, and parsed as they are needed."""
        data, bounds, first = await self._bytes(0, self.size), self.head.bounds, self.span.first
        frames = [data[bounds[block] : bounds[block + 1]] for block in range(len(self.head.terms))]
        for frame in frames:
            decompress(frame, self._path)
            await pace()
        return (
            (term, joinable(each, first)) for frame in frames for term, each in self._parse(frame).items()
        )

    async def _frame(self, number: int) -> Any:
        return self._parse(await self._bytes(*self.head.bounds[number : number + 2]))

    async def _bytes(self, start: int, end: int) -> bytes:
        if self._body + end <= len(self._start):
            return self._start[self._body + start : self._body + end]
        return await self._store.get_range(self._path, self._body + start, end - start)

    def _parse(self, frame: bytes) -> Any:
        return orjson.loads(decompress(frame, self._path))


def _blocks(postings: Postings, span: Span) -> Iterator[dict[str, str]]:
    block, size = {}, 0
    for term, each in postings:
        block[term] = stored = as_stored(each, *span)
        if (size := size + len(term) + len(stored)) >= _BLOCK_CHARACTERS:
            yield block
            block, size = {}, 0
    if block:
        yield block


def _assemble(head: Head, frames: list[bytes]) -> bytes:
    packed = _compressor().compress(orjson.dumps(list(head)))
    return b"".join([_MAGIC, _LENGTH.pack(len(packed)), packed, *frames])


def _head_end(start: bytes, path: str) -> int:
    if not start.startswith(_MAGIC) or len(start) < len(_MAGIC) + _LENGTH.size:
        raise Lost(f"{path} in the object store is not a search segment.")
    return len(_MAGIC) + _LENGTH.size + int(_LENGTH.unpack_from(start, len(_MAGIC))[0])


def _compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(level=1, write_checksum=True)
