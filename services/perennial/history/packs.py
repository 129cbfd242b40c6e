"""Packs: older events in the object store, as git packs loose objects.

A pack is a magic string and then, for each agent that has events in it, a block up to each milestone and one
for the rest. A block is two zstd frames, read alone or together with one ranged request: a head, with the agent's state
after the block, and the events as they were in Kafka.

An agent's blocks form a binomial forest, oldest first. A new block adopts the latest trees that are no
bigger than itself, and lists them in its head. So any event is a logarithmic number of reads away, a
long range is fetched in parallel, and no block is ever rewritten.
"""

import struct
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
import zstandard

from perennial.store import Lost, Store
from perennial.tasks import together

MAGIC = b"perennial pack 1\n"
_LENGTH = struct.Struct(">I")
# Whoever reads an agent's state usually wants its last events next. A small block's come along, and wait for that.
_SMALL_BYTES, _AHEAD_BYTES = 16 << 10, 512 << 10
# For each partition, the blocks whose lists of trees are remembered. A walk to a nearby event then needs no reads.
_REMEMBERED = 256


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


def load_forest(blocks: list[list[Any]]) -> Forest:
    """A later release may have added fields."""
    return [Block(*fields[: len(Block._fields)]) for fields in blocks]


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
        self._ahead: OrderedDict[Block, bytes] = OrderedDict()
        self._ahead_bytes = 0
        self._adopted: OrderedDict[Block, Forest] = OrderedDict()

    async def put(self, pack: PackBuilder) -> None:
        await self._store.put(f"{self._folder}/{pack.name}.pack", bytes(pack.data))

    async def events(self, forest: Forest, first: int, last: int) -> list[bytes]:
        trees = [block for block in forest if block.since <= last and block.last >= first]
        if len(trees) == 1:
            return await self._events_under(trees[0], first, last)
        parts = await together(self._events_under(block, first, last) for block in trees)
        return [event for part in parts for event in part]

    async def latest_state(self, forest: Forest) -> bytes:
        if (block := forest[-1]).event_bytes > _SMALL_BYTES:
            return (await self._head(block))[1]
        head, body = await self._whole(block)
        if block not in self._ahead:
            self._ahead[block] = body
            self._ahead_bytes += len(body)
        while self._ahead_bytes > _AHEAD_BYTES:
            self._ahead_bytes -= len(self._ahead.popitem(last=False)[1])
        return self._open_head(block, head)[1]

    async def state_at_or_before(self, forest: Forest, seq: int) -> tuple[int, bytes] | None:
        """The latest stored state that is not past `seq`, with its own `seq`."""
        best = None
        while tree := next((block for block in forest if block.since <= seq < block.last), None):
            best = max((block for block in forest if block.last <= seq), key=_last, default=best)
            forest = await self._under(tree)
        best = max((block for block in forest if block.last <= seq), key=_last, default=best)
        return best and (best.last, (await self._head(best))[1])

    async def _events_under(self, block: Block, first: int, last: int) -> list[bytes]:
        if block.first > last:
            return await self.events(await self._under(block), first, last)
        events, body = [], self._ahead.pop(block, b"")
        self._ahead_bytes -= len(body)
        if block.since < block.first > first:
            head, body = await self._whole(block)
            events = await self.events(self._open_head(block, head)[0], first, last)
        elif not body:
            body = await self._store.get_range(
                self._path(block), block.offset + block.head_bytes, block.event_bytes
            )
        own = _split(decompress(body, self._path(block)))
        return events + own[max(first - block.first, 0) : last - block.first + 1]

    async def _under(self, block: Block) -> Forest:
        if block.blocks == 1:
            return ()
        self._adopted[block] = forest = self._adopted.pop(block, None) or (await self._head(block))[0]
        if len(self._adopted) > _REMEMBERED:
            self._adopted.popitem(last=False)
        return forest

    async def _head(self, block: Block) -> tuple[Forest, bytes]:
        return self._open_head(
            block, await self._store.get_range(self._path(block), block.offset, block.head_bytes)
        )

    async def _whole(self, block: Block) -> tuple[bytes, bytes]:
        data = await self._store.get_range(
            self._path(block), block.offset, block.head_bytes + block.event_bytes
        )
        return data[: block.head_bytes], data[block.head_bytes :]

    def _open_head(self, block: Block, frame: bytes) -> tuple[Forest, bytes]:
        adopted, _, state = decompress(frame, self._path(block)).partition(b"\n")
        return load_forest(orjson.loads(adopted)), state

    def _path(self, block: Block) -> str:
        return f"{self._folder}/{block.pack}.pack"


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
