"""An erasure's sweep of the store: garbage collection with no grace. Its methods block.

It takes every chunk that no checkpoint uses, because one that failed leaves chunks that name no owner.
In place of the grace there is a handshake with the holds of host/holds.py. Each side writes before it reads:

    a sweep   publishes the chunks that it condemns, waits for the holds that it then finds, and marks again
    a writer  takes a hold, reads what is condemned, and stores nothing under those names

So a writer either has its manifest marked, or keeps clear of the sweep. No writer ever waits.
"""

import secrets
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sandboxd import crashpoints
from sandboxd.errors import NotFound
from sandboxd.storage.chunks import Chunks, path_of
from sandboxd.storage.marks import Marks
from sandboxd.storage.records import Records, manifest_path
from sandboxd.storage.store import Store

LAST_SWEEP = "swept"


def condemned(store: Store) -> frozenset[str]:
    names: set[str] = set()
    for sweep in store.list("sweeps"):
        with suppress(NotFound):
            names.update(store.get(f"sweeps/{sweep}").decode().split())
    return frozenset(names)


class Sweep:
    def __init__(self, records: Records, chunks: Chunks) -> None:
        self._records, self._store, self._marks = records, records.store, Marks(records, chunks)
        self._id = secrets.token_hex(8)
        self._checkpoints: set[str] = set()
        self._chunks: set[str] = set()
        self._drafts: dict[str, int] = {}

    def condemn(self, owners: Iterable[str]) -> None:
        """Also the erased checkpoints that an earlier sweep left, because it crashed or a fork was at them."""
        records, owners = self._records, set(owners)
        self._drafts = self._store.drafts("chunks")
        stored, heads = self._store.list("chunks"), records.heads()
        for id in records.checkpoint_ids():
            with suppress(NotFound):
                manifest = records.manifest(id)
                if id.partition("@")[0] in owners and not manifest.erased:
                    records.put_manifest(manifest := manifest.model_copy(update={"erased": True}))
                if manifest.erased and id not in heads:
                    self._checkpoints.add(id)
                else:
                    self._marks.add(manifest)
        self._chunks = {path.rpartition("/")[2] for path in stored} - self._marks.used
        self._store.put(f"sweeps/{self._id}", "\n".join(self._chunks).encode())

    def finish(self) -> None:
        """Only once the holds have ended that there were after `condemn`."""
        heads = self._records.heads()
        self._delete(map(manifest_path, self._checkpoints - heads))
        crashpoints.reach("manifests_erased")
        self._marks.add_all(heads)
        self._delete(map(path_of, self._chunks - self._marks.used))
        self._store.discard(self._drafts)
        self._store.put(LAST_SWEEP, self._id.encode())
        # After a failure this is left to the collector, since a delete may still be on its way.
        self._store.delete(f"sweeps/{self._id}")

    def _delete(self, paths: Iterable[str]) -> None:
        with ThreadPoolExecutor(8, "sandboxd-sweep") as threads:
            list(threads.map(self._store.delete, paths))
