"""Opening a tar that anyone may have made."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Literal, Self

# tarfile raises any of these for one that is damaged.
DAMAGE = tarfile.TarError, EOFError, ValueError, LookupError, OverflowError, RecursionError
_MAX_HEADER_BYTES = 16 << 10
_LONG_HEADERS = b"xXgLK"


class _Member(tarfile.TarInfo):
    """tarfile reads an extended header whole, whatever size it claims."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        member = super().frombuf(buf, encoding, errors)
        if member.type in _LONG_HEADERS and not 0 <= member.size <= _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header is over the limit of {_MAX_HEADER_BYTES:,} bytes")
        return member


def lack_of_filters() -> str | None:
    """Debian 12's own Python is 3.11.2."""
    if hasattr(tarfile, "data_filter"):
        return None
    return "Sandboxes need Python 3.11.4 or later, since earlier ones cannot unpack an archive safely."


@contextmanager
def open_archive(source: IO[bytes], mode: Literal["r:", "r:*"]) -> Iterator[tarfile.TarFile]:
    """All its headers are read first. A size below zero would send tarfile back to the same one for ever."""
    with tarfile.open(fileobj=source, mode=mode, tarinfo=_Member) as archive:
        for member in archive:
            if member.size < 0:
                raise tarfile.ReadError(f"{member.name[:100]!r} has a size below zero")
        yield archive
