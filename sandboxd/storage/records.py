"""The small documents that give chunks their meaning.

sandboxes/ID/VERSION    the truth about a sandbox. Only its latest version counts.
checkpoints/OWNER/STAMP a manifest, which changes only to say that it is erased
templates/NAME          a template's golden checkpoint
deletions/NAME          changes whenever that template is deleted
sources/DIGEST          the layer that an image or a bootstrap gave, for later builds
tunnels/HOST            the sandbox that has a tunnel at this origin, or the split that is there
splits/NAME             a split's origin and variants
visitors/HOST/WRITER    how many visitors one process has sent to each variant of that split
taken/HOST/ID           tells a host that was taken for dead to drop this sandbox
holds/HOST/ID           a write that an erasure must wait for
sweeps/ID               the chunks that an erasure is about to delete
swept                   the last erasure, which tells hosts when to go through their caches
collected               when a host last began to collect garbage
"""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from sandboxd import wire
from sandboxd.errors import Corrupt, Elsewhere, NotFound, Unavailable, explain
from sandboxd.storage.chunks import ChunkName
from sandboxd.storage.store import Store

M = TypeVar("M", bound=BaseModel)


def now() -> datetime:
    return datetime.now(UTC)


def new_checkpoint_id(owner: str) -> str:
    """They sort by time. A template is the owner `_name`."""
    return f"{owner}@{time.time_ns() // 1_000_000:011x}{secrets.token_hex(3)[:5]}"


class _Rewritten(BaseModel, extra="allow"):
    """A newer sandboxd's fields are read too, so that writing it again cannot drop them unnoticed."""


class Manifest(_Rewritten):
    """`layers` go from the bottom up, and the first `template_layers` are the template's.

    `links` are the TCP connections that had their other end in sandboxd: address, our port, the sandbox's port.
    One that is `erased` is kept only for the forks that are at it.
    """

    id: str
    created: datetime = Field(default_factory=now)
    template: wire.Template
    mounts: tuple[wire.CodeMount, ...] = ()
    layers: list[ChunkName]
    template_layers: int
    memory: ChunkName | None = None
    disk_only: str | None = None
    machine: str = ""
    cpu: str = ""
    links: list[tuple[str, int, int]] = []
    paused_ms: float = 0
    stored_bytes: int = 0
    erased: bool = False

    def summary(self) -> wire.Checkpoint:
        return wire.Checkpoint.model_validate(self, from_attributes=True)


class SourceLayer(BaseModel):
    layer: ChunkName
    env: dict[str, str]


class OpenPort(_Rewritten):
    host: str
    public: bool
    secret: str


class Record(_Rewritten):
    """`template` has the sandbox's own limits and egress. `epochs` are the highest that each caller has shown."""

    id: str
    version: int = 0
    created: datetime = Field(default_factory=now)
    state: Literal["running", "suspended", "deleted"]
    host: str
    container: str = ""
    unfinished: bool = False  # Its hook or its code mounts are still to come.
    displaced: bool = False  # It was running when its host went, and a router is to wake it on another.
    incarnation: int = 1
    notice: str = ""
    checkpoint: str
    template: wire.Template
    mounts: tuple[wire.CodeMount, ...] = ()
    epochs: dict[str, int] = {}
    tunnels: dict[int, OpenPort] = {}
    hatch: int = 0  # The incarnation for which it is open.

    def summary(self) -> wire.Sandbox:
        template = self.template
        derived = {
            "template": template.name,
            "workdir": template.workdir,
            "port": template.ready and template.ready.port,
        }
        return wire.Sandbox.model_validate(dict(self) | derived)

    def port_at(self, label: str) -> int | None:
        """The port whose tunnel has this origin."""
        return next((port for port, tunnel in self.tunnels.items() if tunnel.host == label), None)

    def fallen_back(self, checkpoint: str, why: str) -> dict[str, Any]:
        """The changes that give up all that has happened since a checkpoint, and say so."""
        return {
            "state": "suspended",
            "checkpoint": checkpoint,
            "incarnation": self.incarnation + 1,
            "notice": f"{why} It is back at the checkpoint {checkpoint}.",
            "container": "",
        }


class Records:
    def __init__(self, store: Store) -> None:
        self.store = store

    def sandbox(self, id: str) -> Record | None:
        while versions := self.store.list(f"sandboxes/{id}"):
            with suppress(NotFound):  # It has just been superseded.
                for name in sorted(versions, reverse=True):
                    if stored := self.store.get(f"sandboxes/{id}/{name}"):  # A power cut can leave one empty.
                        return parse(Record, stored, f"The record of the sandbox {id}").model_copy(
                            update={"version": int(max(versions))}
                        )
                break
        return None

    def sandboxes(self) -> list[Record]:
        """Not the deleted ones, whose records are kept only so that an ID never repeats an incarnation."""
        ids = sorted({path.partition("/")[0] for path in self.store.list("sandboxes")})
        with ThreadPoolExecutor(8, "sandboxd-records") as threads:
            return [each for each in threads.map(self.sandbox, ids) if each and each.state != "deleted"]

    def advance(self, record: Record) -> Record:
        """Write the version after `record.version`, unless someone else has."""
        if record.model_extra:  # Our change could make them untrue.
            raise Corrupt(
                f"The record of the sandbox {record.id} is from a newer sandboxd (it has "
                f"{min(record.model_extra)!r:.100}), so this one cannot change it. Upgrade it."
            )
        record = record.model_copy(update={"version": record.version + 1})
        folder, name = f"sandboxes/{record.id}", f"{record.version:012d}"
        # Old versions are deleted, so a host that is far behind can create its next one. The listing shows it up.
        if (
            not self.store.create(f"{folder}/{name}", _dump(record))
            or max(known := self.store.list(folder)) != name
        ):
            raise Elsewhere(f"Another host has changed the sandbox {record.id}.")
        with suppress(Unavailable):
            for older in sorted(known)[:-1]:
                self.store.delete(f"{folder}/{older}")
        return record

    def take(self, record: Record, why: str) -> Record:
        """Take a running sandbox from its host, which may yet be alive. It fails if that has written since."""
        changes = {"state": "deleted"} if record.unfinished else record.fallen_back(record.checkpoint, why)
        taken = self.advance(record.model_copy(update=changes | {"displaced": True}))
        with suppress(Unavailable):  # Then that host finds out at its next write.
            self.store.put(f"taken/{record.host}/{record.id}", b"")
        return taken

    def manifest(self, id: str) -> Manifest:
        try:
            return parse(Manifest, self.store.get(manifest_path(id)), f"The checkpoint {id}")
        except NotFound:
            raise NotFound(f"There is no checkpoint {id}. It may have passed its retention.") from None

    def checkpoint_ids(self, owner: str | None = None) -> list[str]:
        """By default everyone's."""
        if not owner:
            return [path.replace("/", "@") for path in self.store.list("checkpoints")]
        return [f"{owner}@{stamp}" for stamp in sorted(self.store.list(f"checkpoints/{owner}"))]

    def put_manifest(self, manifest: Manifest) -> None:
        self.store.put(manifest_path(manifest.id), _dump(manifest))

    def template(self, name: str) -> wire.BuiltTemplate | None:
        found = self.pointer(f"templates/{name}")
        return parse(wire.BuiltTemplate, found, f"The record of the template {name}") if found else None

    def templates(self) -> list[wire.BuiltTemplate]:
        return [built for name in sorted(self.store.list("templates")) if (built := self.template(name))]

    def put_template(self, built: wire.BuiltTemplate) -> None:
        self.store.put(f"templates/{built.name}", _dump(built))

    def delete_template(self, name: str) -> None:
        """A build that is under way is voided too."""
        self.store.put(f"deletions/{name}", secrets.token_hex(8).encode())
        if not self.template(name):
            raise NotFound(f"There is no template {name}.")
        self.store.delete(f"templates/{name}")

    def last_deletion(self, template: str) -> str | None:
        return self.pointer(f"deletions/{template}")

    def heads(self, sandboxes: list[Record] | None = None) -> set[str]:
        """The checkpoints that templates and sandboxes are at. Give the sandboxes if they have just been read."""
        sandboxes = self.sandboxes() if sandboxes is None else sandboxes
        return {each.checkpoint for each in sandboxes} | {each.checkpoint for each in self.templates()}

    def source(self, digest: str) -> SourceLayer | None:
        found = self.pointer(f"sources/{digest}")
        return parse(SourceLayer, found, f"The record of the source {digest}") if found else None

    def put_source(self, digest: str, layer: str, env: dict[str, str]) -> None:
        self.store.put(f"sources/{digest}", _dump(SourceLayer(layer=layer, env=env)))

    def pointer(self, path: str) -> str | None:
        try:
            return self.store.get(path).decode()
        except NotFound:
            return None
        except UnicodeDecodeError:
            raise Corrupt(f"{path} in the object store is damaged.") from None


def parse(kind: type[M], stored: bytes | str, title: str) -> M:
    try:
        return kind.model_validate_json(stored)
    except ValidationError as error:
        raise Corrupt(f"{title} is damaged, or from a newer sandboxd ({explain(error)}).") from None


def manifest_path(id: str) -> str:
    return f"checkpoints/{id.replace('@', '/')}"


def _dump(document: BaseModel) -> bytes:
    return document.model_dump_json().encode()
