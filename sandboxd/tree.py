"""Walking a folder that a sandbox can change under us, without ever being led out of it."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sandboxd.errors import SandboxError

# A sandbox's user 0 is this user of the host. Every sandbox has the same range, so that all can share a layer.
ID_BASE, ID_COUNT = 1_000_000_000, 65_536
MAX_PATH, MAX_DEPTH = 3500, 200
_SAFELY = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
CHANGED_UNDER_US = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.ENXIO)


class Found(NamedTuple):
    """`folder` is a descriptor, which is open until the walk moves on."""

    path: str
    folder: int
    name: str
    status: os.stat_result

    def open(self) -> int:
        descriptor = os.open(self.name, _SAFELY, dir_fd=self.folder)
        if not os.path.samestat(os.fstat(descriptor), self.status):
            os.close(descriptor)
            raise FileNotFoundError(errno.ENOENT, "It was replaced", self.path)
        return descriptor


@contextmanager
def closing_fd(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def unless_changed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in CHANGED_UNDER_US:
            raise


def walk(folder: int, prefix: str = "") -> Iterator[Found]:
    """Everything below an open folder, parents first, by name."""
    if len(os.fsencode(prefix)) > MAX_PATH or prefix.count("/") > MAX_DEPTH:
        raise SandboxError(
            f"{prefix[:100]!r}… is over {MAX_DEPTH} folders deep, or {MAX_PATH} bytes long. Remove it."
        )
    for name in sorted(os.listdir(folder)):
        with unless_changed():
            found = Found(prefix + name, folder, name, os.lstat(name, dir_fd=folder))
            yield found
            if stat.S_ISDIR(found.status.st_mode):
                with closing_fd(found.open()) as below:
                    yield from walk(below, f"{found.path}/")
