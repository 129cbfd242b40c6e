"""What the parsers take their bytes from, in memory."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import zstandard

from sandboxd.errors import NotFound
from sandboxd.storage.chunks import Chunks, path_of
from sandboxd.storage.store import Store

# Nothing here has anything to wait for, so only a deadlock takes this long.
_DEADLOCK_SECONDS = 60

CONTENT = b"What the files are made of."
CHUNK = sha256(CONTENT).hexdigest()

# For any object of which a parser uses only a few attributes.
Stub: Callable[..., Any] = SimpleNamespace


def finish(job: Coroutine[Any, Any, Any]) -> Any:
    return asyncio.run(asyncio.wait_for(job, _DEADLOCK_SECONDS))


def kafka_record(key: bytes, value: bytes, headers: Sequence[tuple[str, bytes]] = ()) -> Any:
    facts = {"key": key, "value": value, "headers": headers, "partition": 0, "offset": 0, "timestamp": (1, 1)}
    return Stub(**{name: partial(facts.get, name) for name in facts})


@dataclass
class Objects(Store):
    """sandboxd's object store, for reading."""

    objects: dict[str, bytes]

    def get(self, path: str) -> bytes:
        if path not in self.objects:
            raise NotFound(path)
        return self.objects[path]

    def list(self, folder: str) -> dict[str, datetime]:
        names = (path.removeprefix(f"{folder}/") for path in self.objects if path.startswith(f"{folder}/"))
        return dict.fromkeys(names, datetime.now(UTC))


def chunks_with(listing: bytes) -> tuple[Chunks, str]:
    """A store of CHUNK and a listing, and that one's name. Transfers stay on this thread, inside the fence."""

    def submit(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        (done := Future[Any]()).set_result(job(*arguments))
        return done

    stored = {path_of(sha256(each).hexdigest()): zstandard.compress(each) for each in (CONTENT, listing)}
    chunks = Chunks(Objects(stored))
    chunks.transfers = Stub(submit=submit)
    return chunks, sha256(listing).hexdigest()
