"""The object store: a local folder or an S3 bucket. It holds large bodies, packs, snapshots and keys."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from hashlib import sha256
from pathlib import Path
from typing import Self

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, MemoryStore, ObjectStore, from_url

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.events import Blob
from perennial.core.text import shorten


class Lost(PerennialError):
    """An object that should be there is missing or damaged."""


class Store:
    def __init__(self, objects: ObjectStore) -> None:
        self._objects = objects

    @classmethod
    def open(cls, location: str) -> Self:
        """`location` is a folder, or `s3://bucket/prefix` with the usual `AWS_*` variables."""
        try:
            if location.startswith("s3://"):
                retries = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
                return cls(from_url(location, retry_config=retries))  # type: ignore[call-overload]
            if "://" in location.removeprefix("file://"):
                raise PerennialError("PERENNIAL_STORE must be a folder or an s3:// URL.")
            return cls(LocalStore(Path(location.removeprefix("file://")).expanduser(), mkdir=True))
        except (BaseError, OSError, ValueError) as error:
            raise PerennialError(f"Cannot open the object store: {_first_line(error)}") from None

    @classmethod
    def in_memory(cls) -> Self:
        return cls(MemoryStore())

    async def put(self, path: str, data: bytes) -> None:
        with _errors(path, missing=Unavailable):
            await obstore.put_async(self._objects, path, data)

    async def put_for_good(self, path: str, data: bytes, replace: bool) -> bool:
        """As `put`, and it survives a power cut. Returns False if there is an object that it may not `replace`."""
        with _errors(path, missing=Unavailable):
            try:
                await obstore.put_async(self._objects, path, data, mode="overwrite" if replace else "create")
            except AlreadyExistsError:
                return False
            if isinstance(self._objects, LocalStore) and self._objects.prefix:
                await asyncio.to_thread(_flush, self._objects.prefix / path)
        return True

    async def get(self, path: str) -> bytes:
        with _errors(path):
            return bytes(await (await obstore.get_async(self._objects, path)).bytes_async())

    async def get_range(self, path: str, start: int, length: int) -> bytes:
        with _errors(path):
            try:
                return bytes(await obstore.get_range_async(self._objects, path, start=start, length=length))
            except BaseError:
                if (await obstore.head_async(self._objects, path))["size"] < start + length:
                    raise Lost(f"{path} in the object store is cut short.") from None
                raise

    async def list(self, folder: str) -> list[str]:
        with _errors(folder, missing=Unavailable):
            return sorted(
                entry["path"] for entry in await obstore.list(self._objects, folder).collect_async()
            )

    async def delete(self, path: str) -> None:
        with suppress(Lost), _errors(path):
            await obstore.delete_async(self._objects, path)

    async def put_body(self, tenant: str, data: bytes) -> Blob:
        blob = Blob(sha256=await asyncio.to_thread(lambda: sha256(data).hexdigest()), size=len(data))
        await self.put(body_path(tenant, blob), data)
        return blob


def body_path(tenant: str, blob: Blob) -> str:
    # No tenant can be named "_", so agents that have none share a folder with nobody else.
    return f"bodies/{tenant or '_'}/{blob.sha256}"


def _flush(file: Path) -> None:
    for each in file, file.parent:
        descriptor = os.open(each, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _errors(path: str, missing: type[PerennialError] = Lost) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise missing(
            f"{path} is not in the object store. Does PERENNIAL_STORE name the right one?"
        ) from None
    except (BaseError, OSError) as error:
        raise Unavailable(f"The object store failed on {path}: {_first_line(error)}") from None


def _first_line(error: Exception) -> str:
    return shorten(str(error).partition("\n")[0], 300)
