"""A hold says, in the store, that chunks are about to be used which no record leads to yet.

storage/sweep.py has the other half, and the reasoning.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from sandboxd.errors import Stopping, Unavailable
from sandboxd.host.services import Services
from sandboxd.storage import sweep
from sandboxd.storage.records import Manifest, Records, manifest_path, now
from sandboxd.storage.store import Store

# An erasure revokes a hold that is older, since its host may be gone.
LONGEST = timedelta(minutes=5)


@dataclass(frozen=True)
class Hold:
    """No chunk may be stored under a name in `condemned`."""

    condemned: frozenset[str]
    _records: Records
    _path: str

    async def publish(self, manifest: Manifest) -> None:
        await asyncio.to_thread(self._publish, manifest)

    def _publish(self, manifest: Manifest) -> None:
        """If the hold outlasts the write, every sweep that waits for it will find the manifest."""
        store = self._records.store
        if store.has(self._path):
            self._records.put_manifest(manifest)
            if store.has(self._path):
                return
            store.delete(manifest_path(manifest.id))
        raise Unavailable(f"Storing {manifest.id} took so long that an erasure overtook it. Try again.")


@asynccontextmanager
async def holding(services: Services) -> AsyncIterator[Hold]:
    store, path = services.records.store, f"holds/{services.machine.id}/{secrets.token_hex(8)}"
    try:
        await asyncio.to_thread(store.put, path, b"")
        yield Hold(await asyncio.to_thread(sweep.condemned, store), services.records, path)
    finally:
        with suppress(Unavailable):
            await asyncio.to_thread(store.delete, path)


def release_all(services: Services) -> None:
    """Those that this host's last run left."""
    store, folder = services.records.store, f"holds/{services.machine.id}"
    for name in store.list(folder):
        store.delete(f"{folder}/{name}")


async def outlast(store: Store, stopping: asyncio.Event) -> None:
    """Wait for the holds that there are now, on every host."""
    waiting, deadline = await asyncio.to_thread(store.list, "holds"), time.monotonic() + LONGEST.seconds
    for name, taken in waiting.items():
        while await asyncio.to_thread(store.has, path := f"holds/{name}"):
            if stopping.is_set():
                raise Stopping("sandboxd is stopping.")
            if now() - taken > LONGEST or time.monotonic() > deadline:
                await asyncio.to_thread(store.delete, path)
            await asyncio.sleep(0.1)
