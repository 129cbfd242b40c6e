"""The tar archive in which a template's files reach a host. Checksums are mended first, or few inputs would be read.

It is refused with a `SandboxError`, or is unpacked. Nothing outside its folder is written or linked to.
"""

import io
import os
import tarfile
from contextlib import suppress
from pathlib import Path

from bench.fuzz.fence import scratch
from bench.fuzz.harness import Target
from sandboxd.errors import SandboxError
from sandboxd.template_file import unpack


def check(data: bytes) -> bool:
    with suppress(SandboxError), scratch() as folder:
        # Buffered, as a real file is: that makes room for all that is asked of it.
        unpack(io.BufferedReader(io.BytesIO(_mended(data))), folder)
        for parent, folders, files in os.walk(folder):
            assert all(
                Path(os.path.realpath(f"{parent}/{name}")).is_relative_to(folder) for name in folders + files
            )
        return True
    return False


def _mended(data: bytes) -> bytes:
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b"%06o\0 " % (sum(block[:148] + block[156:]) + 256)
    return b"".join(blocks)


def _member(name: str, type: bytes = tarfile.REGTYPE, content: bytes = b"", **fields: object) -> bytes:
    member = tarfile.TarInfo(name)
    for field, value in {"type": type, "size": len(content), **fields}.items():
        setattr(member, field, value)
    header = member.tobuf(tarfile.PAX_FORMAT if member.pax_headers else tarfile.GNU_FORMAT)
    return header + content + bytes(-len(content) % 512)


_FILE = _member("app/f", content=b"hi")

TARGET = Target(
    check,
    seeds=[
        _member("app", tarfile.DIRTYPE) + _FILE + _member("h", tarfile.LNKTYPE, linkname="app/f"),
        _member("s", tarfile.SYMTYPE, linkname="app/../app") + _FILE + _member("s/g") + _member("x" * 120),
        _member("f", content=b"hi", pax_headers={"path": "é/f", "mtime": "1.5", "size": "2"}),
    ],
    regressions={
        "a size below zero": _FILE + _member("g", size=-512),
        "a header of a gigabyte": _member("x", tarfile.XHDTYPE, size=1 << 30),
        "a hard link to nothing": _member("h", tarfile.LNKTYPE, linkname="gone"),
        "NUL in a name": _member("f", pax_headers={"path": "a\0b"}),
    },
)
