"""Harnesses' code, in numbered versions that never change. A version is a tar in parts, so no request is large."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from pathlib import PurePosixPath

from pydantic import BaseModel, ConfigDict

from perennial.authoring.harness import UPLOAD_NAME
from perennial.core.errors import NotFound, PerennialError
from perennial.core.ids import name_of, tenant_of
from perennial.core.text import clean
from perennial.store import Lost, Store
from perennial.tasks import in_batches, in_thread, now_ms, together

PART_BYTES, MAX_PARTS = 512 << 10, 128
MAX_BYTES = PART_BYTES * MAX_PARTS
MAX_UNPACKED_BYTES, MAX_FILES = 512 << 20, 50_000
MAX_NOTE = 500
_MAX_HEADER_BYTES = 8192


class Upload(BaseModel):
    """One version. `sha256` and `size` are its archive's. One that is `pinned` stands in for the latest."""

    model_config = ConfigDict(frozen=True)

    name: str
    version: int
    sha256: str
    size: int
    files: int
    time: int
    by: str
    note: str
    pinned: bool = False


class _Stored(BaseModel):
    upload: Upload
    parts: tuple[str, ...]


def check_name(name: str) -> str:
    if not re.fullmatch(rf"({UPLOAD_NAME}/)?{UPLOAD_NAME}", name):
        raise PerennialError(
            f"{name[:200]!r} is not a harness's name. Write `name` or `tenant/name`, each of up to 63 lower-case "
            "letters, digits and hyphens."
        )
    return name


class Uploads:
    """`identity` keeps apart the deployments that share a store."""

    def __init__(self, store: Store, identity: str) -> None:
        self._store, self._root = store, f"harnesses/v1/{identity}"

    async def add_part(self, name: str, part: bytes) -> str:
        if not 0 < len(part) <= PART_BYTES:
            raise PerennialError(f"A part has from 1 to {PART_BYTES:,} bytes.")
        digest = sha256(part).hexdigest()
        await self._store.put_for_good(self._part(name, digest), part, replace=True)
        return digest

    async def add(self, name: str, parts: Sequence[str], by: str, note: str) -> Upload:
        """The next version, or the latest if it has the same content. So it is safe to repeat."""
        if not 0 < len(parts) <= MAX_PARTS or len(note) > MAX_NOTE:
            raise PerennialError(
                f"A version has 1 to {MAX_PARTS} parts, and a note of up to {MAX_NOTE} characters."
            )
        try:
            archive = await self._joined(name, parts)
        except Lost:
            raise PerennialError(f"A part has not been uploaded to {name}.") from None
        files, digest = await in_thread(lambda: (_count_files(archive), sha256(archive).hexdigest()))
        facts = {"name": name, "sha256": digest, "size": len(archive), "files": files}
        facts |= {"time": now_ms(), "by": clean(by)[:200], "note": clean(note)}
        while True:
            latest = max(await self._numbers(name), default=0)
            if latest and (await self._read(name, latest)).upload.sha256 == digest:
                return await self._described(name, latest, await self._pin(name))
            stored = _Stored(
                upload=Upload.model_validate(facts | {"version": latest + 1}), parts=tuple(parts)
            )
            path = self._version(name, latest + 1)
            if await self._store.put_for_good(path, stored.model_dump_json().encode(), replace=False):
                return stored.upload

    async def names(self, tenant: str | None = None) -> list[str]:
        """All, or those that a tenant can use."""
        folders = (
            [f"{self._root}/versions/{each}" for each in (tenant, "_")]
            if tenant
            else [f"{self._root}/versions"]
        )
        paths = [path for folder in folders for path in await self._store.list(folder)]
        return sorted({"/".join(path.split("/")[-3:-1]).removeprefix("_/") for path in paths})

    async def versions(self, name: str) -> list[Upload]:
        """The newest first."""
        pin, numbers = await self._pin(name), await self._numbers(name)
        if not numbers:
            raise _none(name)
        return await in_batches(lambda number: self._described(name, number, pin), numbers[::-1])

    async def current(self, name: str) -> Upload:
        """What a definition that names no version gets."""
        pin = await self._pin(name)
        if not (number := pin or max(await self._numbers(name), default=0)):
            raise _none(name)
        return await self._described(name, number, pin)

    async def pin(self, name: str, version: int | None) -> Upload:
        """With None, the latest is current again."""
        if version is None:
            await self._store.delete(self._folder("pins", name))
        else:
            await self._read(name, version)
            await self._store.put_for_good(self._folder("pins", name), b"%d" % version, replace=True)
        return await self.current(name)

    async def find(self, definition: str, name: str, version: int | None) -> Upload:
        """By the definition's tenant and not the agent's, so no tenant can replace the code of a shared definition."""
        if (tenant := tenant_of(definition)) and await self._numbers(f"{tenant}/{name}"):
            name = f"{tenant}/{name}"
        return (await self._read(name, version)).upload if version else await self.current(name)

    async def archive(self, upload: Upload) -> bytes:
        archive = await self._joined(upload.name, (await self._read(upload.name, upload.version)).parts)
        if await in_thread(lambda: sha256(archive).hexdigest()) != upload.sha256:
            raise Lost(f"Version {upload.version} of {upload.name} is damaged in the object store.")
        return archive

    async def _described(self, name: str, version: int, pin: int | None) -> Upload:
        return (await self._read(name, version)).upload.model_copy(update={"pinned": version == pin})

    async def _read(self, name: str, version: int) -> _Stored:
        try:
            return _Stored.model_validate_json(await self._store.get(self._version(name, version)))
        except Lost:
            raise NotFound(
                f"The harness {name} has no version {version}. See `perennial harness ls`."
            ) from None

    async def _numbers(self, name: str) -> list[int]:
        return sorted(
            int(path.rpartition("/")[2]) for path in await self._store.list(self._folder("versions", name))
        )

    async def _pin(self, name: str) -> int | None:
        with suppress(Lost):
            return int(await self._store.get(self._folder("pins", name)))
        return None

    async def _joined(self, name: str, parts: Sequence[str]) -> bytes:
        return b"".join(await together(self._store.get(self._part(name, each)) for each in parts))

    def _part(self, name: str, digest: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{64}", digest):
            raise PerennialError("A part is named by its SHA-256, in lower-case hexadecimal.")
        return f"{self._folder('parts', name)}/{digest}"

    def _version(self, name: str, version: int) -> str:
        return f"{self._folder('versions', name)}/{version}"

    def _folder(self, kind: str, name: str) -> str:
        return f"{self._root}/{kind}/{tenant_of(check_name(name)) or '_'}/{name_of(name)}"


def _none(name: str) -> NotFound:
    return NotFound(f"There is no harness {name}. Upload one with `perennial harness upload {name} FOLDER`.")


class _Headers(gzip.GzipFile):
    """tarfile skips the files, but reads a header whole, however long that says it is."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_HEADER_BYTES:
            raise PerennialError(f"A header in the archive is over the limit of {_MAX_HEADER_BYTES:,} bytes.")
        return super().read(size)


def _count_files(archive: bytes) -> int:
    files = size = 0
    try:
        with tarfile.open(fileobj=_Headers(fileobj=BytesIO(archive)), mode="r:") as members:
            for count, member in enumerate(members, 1):
                if (path := PurePosixPath(member.name)).is_absolute() or ".." in path.parts:
                    raise PerennialError(f"The archive's {member.name[:200]!r} leads out of its folder.")
                files, size = files + (not member.isdir()), size + member.size
                if count > MAX_FILES or size > MAX_UNPACKED_BYTES:
                    raise PerennialError(
                        f"A harness can have {MAX_FILES:,} files, of {MAX_UNPACKED_BYTES:,} bytes in all."
                    )
    except (tarfile.TarError, EOFError, OSError, zlib.error, RecursionError) as error:
        raise PerennialError(f"That is not a whole .tar.gz archive: {error}.") from None
    if not files:
        raise PerennialError("The harness has no files.")
    return files
