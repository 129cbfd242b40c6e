"""The object store: a local folder or an S3 bucket."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import LocalStore, ObjectStore, from_url

from sandboxd.errors import NotFound, SandboxError, Unavailable
from sandboxd.tree import closing_fd

# The version of the layout, and of all that is stored under it.
FORMAT = "v1"


class Store:
    def __init__(self, location: str) -> None:
        """`location` is a folder, or `s3://bucket/prefix` with the usual `AWS_*` variables."""
        self._objects: ObjectStore
        self._folder: Path | None = None
        with _errors(location):
            if location.startswith("s3://"):
                retries = {"max_retries": 3, "retry_timeout": timedelta(seconds=15)}
                self._objects = from_url(f"{location.rstrip('/')}/{FORMAT}", retry_config=retries)  # type: ignore[call-overload]
            elif "://" in location:
                raise SandboxError("SANDBOXD_STORE must be a folder or an s3:// URL.")
            else:
                self._folder = folder = Path(location).expanduser() / FORMAT
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._objects = LocalStore(folder)

    def put(self, path: str, data: bytes) -> None:
        with _errors(path):
            obstore.put(self._objects, path, data, use_multipart=False)
            self._flush(path)

    def create(self, path: str, data: bytes) -> bool:
        """False if it exists."""
        with _errors(path):
            try:
                obstore.put(self._objects, path, data, mode="create")
            except (AlreadyExistsError, PreconditionError):
                return self.get(path) == data  # Then an earlier try of this very write did land.
            self._flush(path)
            return True

    def get(self, path: str) -> bytes:
        with _errors(path):
            return bytes(obstore.get(self._objects, path).bytes())

    def modified(self, path: str) -> datetime:
        with _errors(path):
            return obstore.head(self._objects, path)["last_modified"]

    def has(self, path: str) -> bool:
        try:
            self.modified(path)
        except NotFound:
            return False
        return True

    def list(self, folder: str) -> dict[str, datetime]:
        """When each object below `folder` was written, by its path from there."""
        with _errors(folder):
            found = obstore.list(self._objects, folder).collect()
        return {each["path"][len(folder) + 1 :]: each["last_modified"] for each in found}

    def delete(self, path: str) -> None:
        with suppress(NotFound), _errors(path):
            obstore.delete(self._objects, path)

    def drafts(self, folder: str) -> dict[str, int]:
        """A local store's unfinished writes, with their times. No listing shows them, and a crash leaves them."""
        found = {}
        with _errors(folder):
            for file in (self._folder / folder).glob("*/*#*") if self._folder else ():
                with suppress(FileNotFoundError):
                    found[str(file)] = file.stat().st_mtime_ns
        return found

    def discard(self, drafts: dict[str, int]) -> None:
        """Those that have not been written to since."""
        for path, written in drafts.items():
            with suppress(NotFound), _errors(path):
                if Path(path).stat().st_mtime_ns == written:
                    Path(path).unlink()

    def _flush(self, path: str) -> None:
        """S3 has an object on disk when it answers, and a folder must do as much."""
        for each in (file := self._folder / path, file.parent) if self._folder else ():
            with suppress(FileNotFoundError), closing_fd(os.open(each, os.O_RDONLY)) as descriptor:
                os.fsync(descriptor)


@contextmanager
def _errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise NotFound(f"{path} is not in the object store.") from None
    except (BaseError, OSError) as error:
        raise Unavailable(f"The object store failed on {path}: {str(error).splitlines()[0][:300]}") from None
