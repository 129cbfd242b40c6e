"""Uploading harnesses' code, and choosing among its versions."""

import gzip
import tarfile
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from perennial.client.connection import Connection
from perennial.client.whom import user
from perennial.core.errors import PerennialError
from perennial.tasks import in_batches, in_thread
from perennial.uploads import MAX_BYTES, MAX_UNPACKED_BYTES, PART_BYTES, Upload, Uploads, check_name

# What is the machine's own, or often holds secrets.
LEFT_OUT = (".git", ".venv", ".env", "__pycache__", ".DS_Store")


class Harnesses(Connection):
    async def upload_harness(self, name: str, code: str | Path, *, note: str = "") -> Upload:
        """A folder or one file becomes the next version, unless the latest has the same content."""
        check_name(name)
        archive = await in_thread(lambda: pack(Path(code).expanduser()))
        parts = [
            await self._add_part(name, archive[at : at + PART_BYTES])
            for at in range(0, len(archive), PART_BYTES)
        ]
        return await self._add_version(name, parts, note, user())

    async def harnesses(self) -> list[Upload]:
        """The version of each that a definition gets if it names none."""
        return await in_batches(self._uploads.current, await self._uploads.names(self._reach.tenant))

    async def harness_versions(self, name: str) -> list[Upload]:
        """The newest first."""
        return await self._uploads.versions(self._reach.shared(name, "harnesses"))

    async def pin_harness(self, name: str, version: int | None) -> Upload:
        """Definitions that name no version get this one from their next run on, or with None the latest."""
        return await self._uploads.pin(self._reach.own(name, "harnesses"), version)

    async def _add_part(self, name: str, part: bytes) -> str:
        return await self._uploads.add_part(self._reach.own(name, "harnesses"), part)

    async def _add_version(self, name: str, parts: Sequence[str], note: str, by: str) -> Upload:
        return await self._uploads.add(self._reach.own(name, "harnesses"), parts, by, note)

    @property
    def _uploads(self) -> Uploads:
        return Uploads(self._keyring.plain, self._kafka.topics.identity)


def pack(code: Path) -> bytes:
    """The same files always give the same bytes."""
    packed, unpacked = BytesIO(), 0

    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        nonlocal unpacked
        if member.name.rpartition("/")[2] in LEFT_OUT or member.isdev():
            return None
        if (unpacked := unpacked + member.size) > MAX_UNPACKED_BYTES or packed.tell() > MAX_BYTES:
            raise _too_large(code)
        member.mtime, member.uid, member.gid, member.uname, member.gname = 0, 0, 0, "", ""
        member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
        return member

    try:
        files = {each.name: each for each in code.iterdir()} if code.is_dir() else {code.name: code.resolve()}
        with (
            gzip.GzipFile("", "wb", 6, packed, mtime=0) as zipped,
            tarfile.open(fileobj=zipped, mode="w") as archive,
        ):
            for name in sorted(files):
                archive.add(files[name], name, filter=plain)
    except OSError as error:
        raise PerennialError(f"Cannot read {error.filename or code}: {error.strerror}.") from None
    if packed.tell() > MAX_BYTES:
        raise _too_large(code)
    return packed.getvalue()


def _too_large(code: Path) -> PerennialError:
    return PerennialError(
        f"{code} is over the limit of {MAX_BYTES >> 20} MiB, or {MAX_UNPACKED_BYTES >> 20} MiB unpacked. "
        "Put what it depends on into the template."
    )
