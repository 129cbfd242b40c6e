"""The listing of a disk layer, which is downloaded and then copied to an upper folder.

It is `Corrupt`, or the disk refuses it, or its files have the sizes that it lists. Nothing outside the layer's
folder is written or linked to, and no file gets an owner outside the sandboxes' range.
"""

import json
import stat
from contextlib import suppress
from typing import Any

from bench.fuzz.fence import scratch
from bench.fuzz.harness import Target
from bench.fuzz.stand_ins import CHUNK, chunks_with
from sandboxd.errors import Corrupt
from sandboxd.storage.chunks import size_of
from sandboxd.storage.layers import Entry, copy_layer, download_layer, read_layer
from sandboxd.tree import ID_COUNT

FILE, FOLDER, SYMLINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777


def check(data: bytes) -> bool:
    chunks, name = chunks_with(data)
    with suppress(Corrupt, OSError):
        entries = read_layer(chunks, name)
        assert all(0 <= id < ID_COUNT for entry in entries for id in (entry.uid, entry.gid))
        with scratch() as lower:
            download_layer(chunks, entries, lower)
            with scratch() as upper:
                for file in copy_layer(entries, lower, upper).values():
                    assert (upper / file.path).stat().st_size == size_of(file.extents)
        return True
    return False


def _entry(path: str, mode: int = FILE, **fields: Any) -> Entry:
    return Entry(path, mode, 0, 0, 1, "", {}, [])._replace(**fields)


def _listing(*entries: Entry) -> bytes:
    return json.dumps(entries).encode()


TARGET = Target(
    check,
    seeds=[
        _listing(
            _entry("d", FOLDER),
            _entry("d/f", extents=[[CHUNK, 0, 4], ["", 0, 9], [CHUNK, 5, 3]]),
            _entry("d/hard", link="d/f"),
            _entry("soft", SYMLINK, link="../elsewhere"),
            _entry("caf\udce9", uid=1000),
            _entry("whiteout", stat.S_IFCHR),
        ),
        _listing(_entry("f", attributes={"user.a": "79"})),
    ],
    regressions={
        "no list": b"7",
        "a path that climbs": _listing(_entry("../f")),
        "a path through a symlink": _listing(_entry("s", SYMLINK, link=".."), _entry("s/f")),
        "a hard link to the outside": _listing(_entry("h", link="../f")),
        "attributes through a symlink": _listing(
            _entry("s", SYMLINK, link="../f", attributes={"user.a": ""})
        ),
        "the host's root as owner": _listing(_entry("f", uid=-1_000_000_000)),
        "an extent past its chunk's end": _listing(_entry("f", extents=[[CHUNK, 0, 100]])),
    },
)
