"""Packs: older events in the object store, as git packs loose objects.

A pack is a magic string and then, for each agent that has events in it, a block up to each milestone and one
for the rest. A block is two zstd frames, each read with one ranged request: a head, with the agent's state
after the block, and the events as they were in Kafka.

An agent's blocks form a binomial forest, oldest first. A new block adopts the latest trees that are no
bigger than itself, and lists them in its head. So any event is a logarithmic number of reads away, a
long range is fetched in parallel, and no block is ever rewritten.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import orjson
import zstandard

from perennial.store import Lost, Store
from perennial.tasks import together

MAGIC = b"perennial pack 1\n"
_LENGTH = struct.Struct(">I")


class Block(NamedTuple):
    """It holds the events `first` to `last`. With the trees under it, `blocks` in all, it reaches back to `since`."""

    pack: str
    offset: int
    head_bytes: int
    event_bytes: int
    first: int
    last: int
    since: int
    blocks: int


Forest = Sequence[Block]


class PackBuilder:
    def __init__(self, name: str) -> None:
        self.name = name
        self.data = bytearray(MAGIC)
        self._zstd = zstandard.ZstdCompressor(level=1, write_checksum=True)

    def add(self, forest: Forest, first: int, events: Sequence[bytes], state: bytes) -> Forest:
        """Add an agent's next events, and return its new forest."""
        kept, blocks = list(forest), 1
        while kept and kept[-1].blocks == blocks:
            blocks += kept.pop().blocks
        adopted = forest[len(kept) :]
        head = self._zstd.compress(orjson.dumps([list(block) for block in adopted]) + b"\n" + state)
        body = self._zstd.compress(b"".join(_LENGTH.pack(len(event)) + event for event in events))
        since, last = adopted[0].since if adopted else first, first + len(events) - 1
        kept.append(Block(self.name, len(self.data), len(head), len(body), first, last, since, blocks))
        self.data += head + body
        return kept


class Packs:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder

    async def put(self, pack: PackBuilder) -> None:
        await self._store.put(f"{self._folder}/{pack.name}.pack", bytes(pack.data))

    async def events(self, forest: Forest, first: int, last: int) -> list[bytes]:
        trees = [block for block in forest if block.since <= last and block.last >= first]
        parts = await together(self._events_under(block, first, last) for block in trees)
        return [event for part in parts for event in part]

    async def state_at_or_before(self, forest: Forest, seq: int) -> tuple[int, bytes] | None:
        """The latest stored state that is not past `seq`, with its own `seq`."""
        best = None
        while tree := next((block for block in forest if block.since <= seq < block.last), None):
            best = max((block for block in forest if block.last <= seq), key=_last, default=best)
            forest = (await self._head(tree))[0]
        best = max((block for block in forest if block.last <= seq), key=_last, default=best)
        return best and (best.last, (await self._head(best))[1])

    async def _events_under(self, block: Block, first: int, last: int) -> list[bytes]:
        events = []
        if block.since < block.first > first:
            events = await self.events((await self._head(block))[0], first, last)
        if block.first <= last:
            data = await self._frame(block, block.offset + block.head_bytes, block.event_bytes)
            events += _split(data)[max(first - block.first, 0) : last - block.first + 1]
        return events

    async def _head(self, block: Block) -> tuple[Forest, bytes]:
        adopted, _, state = (await self._frame(block, block.offset, block.head_bytes)).partition(b"\n")
        return [Block(*fields) for fields in orjson.loads(adopted)], state

    async def _frame(self, block: Block, offset: int, length: int) -> bytes:
        path = f"{self._folder}/{block.pack}.pack"
        return decompress(await self._store.get_range(path, offset, length), path)


def decompress(frame: bytes, path: str) -> bytes:
    try:
        return zstandard.decompress(frame)
    except (zstandard.ZstdError, MemoryError):
        raise Lost(f"{path} in the object store is damaged.") from None


def _last(block: Block) -> int:
    return block.last


def _split(data: bytes) -> list[bytes]:
    events, at = [], 0
    while at < len(data):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(data, at)[0]
        events.append(data[start:at])
    return events
