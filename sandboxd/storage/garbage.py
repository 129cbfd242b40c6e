"""Garbage collection: mark what the records lead to, and sweep the rest. Any host may run it at any time.

A checkpoint takes chunks only from its parent, which is its sandbox's head, and writes all others afresh.
Nothing younger than the grace period is swept, so one that is under way is safe.
"""

from contextlib import suppress
from datetime import timedelta

from sandboxd.errors import NotFound
from sandboxd.storage.chunks import Chunks
from sandboxd.storage.marks import Marks
from sandboxd.storage.records import Manifest, Records, now

GRACE = timedelta(hours=6)
_EVERY, _LAST = timedelta(hours=1), "collected"


def take_turn(records: Records) -> bool:
    """Whether this host is to collect now. The store keeps the time, since hosts can be many, and short-lived."""
    try:
        if not (is_due := now() - records.store.modified(_LAST) > _EVERY):
            return False
    except NotFound:
        is_due = False
    records.store.put(_LAST, b"")
    return is_due


def spares(records: Records, manifest: Manifest, retention: timedelta) -> bool:
    """Whether `collect` is sure to leave it alone while it is restored. Every record is read only as a last resort."""
    owner, age = manifest.id.partition("@")[0], now() - manifest.created
    if owner.startswith("_"):
        built = records.template(owner[1:])
        head, kept = built.checkpoint if built else None, GRACE / 2
    elif (record := records.sandbox(owner)) and record.state != "deleted":
        head, kept = record.checkpoint, retention
    else:
        head, kept = None, GRACE / 2
    return age <= kept or manifest.id == head or manifest.id in records.heads()


def collect(records: Records, chunks: Chunks, retention: timedelta, grace: timedelta = GRACE) -> int:
    """Returns how many chunks it deleted."""
    store, cutoff = records.store, now() - grace
    sandboxes = records.sandboxes()
    heads, owners = records.heads(sandboxes), {record.id for record in sandboxes}

    marks = Marks(records, chunks)
    for path, written in store.list("checkpoints").items():
        id, owned = path.replace("/", "@"), path.partition("/")[0] in owners
        with suppress(NotFound):
            if id in heads or written > cutoff:
                marks.add(records.manifest(id))
            elif owned and written > cutoff - retention and not (manifest := records.manifest(id)).erased:
                marks.add(manifest)
            else:
                store.delete(f"checkpoints/{path}")
    for digest in store.list("sources"):
        if (source := records.source(digest)) and source.layer not in marks.used:
            store.delete(f"sources/{digest}")
    for path in store.list("visitors"):
        if not store.has(f"tunnels/{path.partition('/')[0]}"):
            store.delete(f"visitors/{path}")
    for folder in "holds", "sweeps", "taken":
        for path, written in store.list(folder).items():
            if written < cutoff:
                store.delete(f"{folder}/{path}")

    deleted = 0
    for path, written in store.list("chunks").items():
        # Asked again, because the listing may be minutes old, and the chunk written again since.
        with suppress(NotFound):
            if (
                path.rpartition("/")[2] not in marks.used
                and written < cutoff
                and store.modified(f"chunks/{path}") < cutoff
            ):
                store.delete(f"chunks/{path}")
                deleted += 1
    return deleted
