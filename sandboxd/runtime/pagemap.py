"""CRIU's pagemap images, which say where in a pages file each run of a process's memory is."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sandboxd.storage.memory import PAGE

_ADDRESS, _OLD_COUNT, _FLAGS, _COUNT = 1, 2, 4, 5
_LAZY, _PRESENT = 2, 4


class Run(NamedTuple):
    """`flags_at` is where its flags are in the image."""

    address: int
    offset: int
    size: int
    lazy: bool
    flags_at: int


class Pagemap:
    """`owner` is a PID, or else names shared memory, which is never loaded lazily."""

    def __init__(self, path: Path) -> None:
        self._path, self.owner = path, path.stem.removeprefix("pagemap-")
        head, *entries = _messages(path.read_bytes())
        self.pages_file = f"pages-{head[1][0]}.img"
        self.runs: list[Run] = []
        self.size = 0
        for entry in entries:
            if (flags := entry[_FLAGS][0]) & _PRESENT:
                size = entry.get(_COUNT, entry[_OLD_COUNT])[0] * PAGE
                lazy = bool(flags & _LAZY) and self.owner.isdigit()
                self.runs.append(Run(entry[_ADDRESS][0], self.size, size, lazy, entry[_FLAGS][1]))
                self.size += size

    def make_eager(self) -> None:
        """Have CRIU restore all of it before the process runs."""
        image = bytearray(self._path.read_bytes())
        for run in self.runs:
            image[run.flags_at] &= ~_LAZY
        self._path.write_bytes(image)
        self.runs = [run._replace(lazy=False) for run in self.runs]


def _messages(image: bytes) -> Iterator[dict[int, tuple[int, int]]]:
    """After two magic numbers come protobuf messages of varints, each behind its size. Gives values and places."""
    at = 8
    while at < len(image):
        end = at + 4 + int.from_bytes(image[at : at + 4], "little")
        numbers: list[tuple[int, int]] = []
        start = at + 4
        for last in range(start, end):
            if image[last] < 128:
                numbers.append(
                    (sum((byte & 127) << 7 * n for n, byte in enumerate(image[start : last + 1])), start)
                )
                start = last + 1
        yield {tag >> 3: value for (tag, _), value in zip(numbers[::2], numbers[1::2], strict=True)}
        at = end
