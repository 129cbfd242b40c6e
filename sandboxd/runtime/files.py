"""A sandbox's files, reached from the host. Paths resolve inside its root, so a symlink leads nowhere else.

This is its disk alone: /proc, /sys and /dev are empty from here.
"""

import errno
import lzma
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import join, split
from typing import IO, Literal

from sandboxd import wire
from sandboxd.archives import DAMAGE, open_archive
from sandboxd.errors import Conflict, NotFound, SandboxError, TooLarge
from sandboxd.runtime.linux import open_in_root
from sandboxd.tree import ID_BASE, ID_COUNT, MAX_DEPTH, Found, closing_fd, unless_changed, walk

MAX_LISTED = 50_000
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_KINDS: dict[int, Literal["file", "directory", "symlink"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
}


class Files:
    """A relative path starts at `workdir`. What is made belongs to the owner of the folder that it is made in."""

    def __init__(self, root: Path, workdir: str) -> None:
        self._root, self._workdir = root, workdir

    def read(self, path: str, out: IO[bytes], offset: int = 0, length: int = 1 << 62) -> None:
        with self._explained(path), self._open_file(path, os.O_RDONLY) as file:
            file.seek(offset)
            while length and (data := file.read(min(length, 1 << 20))):
                length -= out.write(data)

    def write(self, path: str, content: IO[bytes], size: int, mode: int | None = None) -> None:
        """The file keeps its old content if there is no room for the new."""
        with (
            self._explained(path),
            self._folder(split(self._absolute(path))[0]) as folder,
            self._open_file(path, os.O_WRONLY | os.O_CREAT, 0o644) as file,
        ):
            if (before := os.fstat(file.fileno())).st_uid < ID_BASE:
                os.fchown(file.fileno(), *_owner(folder))
            try:
                os.posix_fallocate(file.fileno(), 0, size or 1)
            except OSError:
                file.truncate(before.st_size)
                raise
            shutil.copyfileobj(content, file)
            file.truncate()
            if mode is not None:
                os.fchmod(file.fileno(), mode)

    def entries(self, path: str) -> list[wire.FileEntry]:
        entries: list[wire.FileEntry] = []
        with (
            self._explained(path),
            closing_fd(self._open(path, _FOLDER)) as folder,
            os.scandir(folder) as found,
        ):
            for each in found:
                if len(entries) == MAX_LISTED:
                    raise TooLarge(f"{path} has over {MAX_LISTED:,} entries. List it with a command.")
                with unless_changed():
                    status = each.stat(follow_symlinks=False)
                    entry = wire.FileEntry(
                        name=os.fsencode(each.name).decode(errors="backslashreplace"),
                        kind=_KINDS.get(stat.S_IFMT(status.st_mode), "other"),
                        size=status.st_size,
                        mode=stat.S_IMODE(status.st_mode),
                        modified=status.st_mtime,
                    )
                    entries.append(entry)
        return sorted(entries, key=lambda entry: entry.name)

    def pack(self, path: str, out: IO[bytes]) -> None:
        """A tar of what the folder holds: files, folders and symlinks."""
        with (
            self._explained(path),
            closing_fd(self._open(path, _FOLDER)) as folder,
            tarfile.open(fileobj=out, mode="w") as archive,
        ):
            for found in walk(folder):
                with unless_changed():
                    _pack_one(archive, found)

    def unpack(self, path: str, source: IO[bytes]) -> None:
        """Lay a tar, compressed or not, over the folder."""
        try:
            with (
                self._explained(path),
                self._folder(self._absolute(path)),
                open_archive(source, "r:*") as archive,
            ):
                for member in archive:
                    if ".." in member.name.split("/"):
                        raise SandboxError(f"The archive's {member.name[:200]!r} leads out of its folder.")
                    self._unpack_one(archive, member, join(self._absolute(path), member.name.lstrip("/")))
        except (*DAMAGE, zlib.error, lzma.LZMAError) as error:
            reason = str(error).partition("\n")[0].strip('":')
            raise SandboxError(f"That is not a whole tar archive: {reason:.300}.") from None

    def _unpack_one(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
        if member.isdir():
            with self._folder(path):
                return
        if member.issym():
            with self._folder(split(path)[0]) as folder:
                name = split(path)[1]
                with suppress(FileNotFoundError):
                    os.unlink(name, dir_fd=folder)
                os.symlink(member.linkname, name, dir_fd=folder)
                os.chown(name, *_owner(folder), dir_fd=folder, follow_symlinks=False)
        elif (member.isreg() or member.islnk()) and (content := archive.extractfile(member)):
            self.write(path, content, member.size, member.mode & 0o777)

    @contextmanager
    def _folder(self, path: str) -> Iterator[int]:
        """Made, with its parents, if it is missing."""
        if path.count("/") > MAX_DEPTH:
            raise TooLarge(f"A path can be {MAX_DEPTH} folders deep.")
        try:
            descriptor = self._open(path, _FOLDER)
        except FileNotFoundError:
            above, name = split(path.rstrip("/"))
            with self._folder(above) as parent, suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=parent)
                os.chown(name, *_owner(parent), dir_fd=parent, follow_symlinks=False)
            descriptor = self._open(path, _FOLDER)
        with closing_fd(descriptor):
            yield descriptor

    def _open_file(self, path: str, flags: int, mode: int = 0) -> IO[bytes]:
        descriptor = self._open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)
        if not stat.S_ISREG(found := os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise SandboxError(f"{path} is {'a folder' if stat.S_ISDIR(found) else 'not a regular file'}.")
        return os.fdopen(descriptor, "wb" if flags & os.O_WRONLY else "rb")

    def _open(self, path: str, flags: int, mode: int = 0) -> int:
        with closing_fd(os.open(self._root, os.O_PATH)) as root:
            return open_in_root(root, self._absolute(path), flags, mode)

    def _absolute(self, path: str) -> str:
        if "\0" in path:
            raise SandboxError("A path cannot hold NUL.")
        return join(self._workdir, path)

    @contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise NotFound(f"There is no {self._absolute(path)} in the sandbox.") from None
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EFBIG):
                raise Conflict(f"There is no room for {path}: the sandbox is at its limit of disk.") from None
            raise SandboxError(f"{path}: {error.strerror or error}.") from None


def _owner(folder: int) -> tuple[int, int]:
    status = os.fstat(folder)
    return status.st_uid, status.st_gid


def _pack_one(archive: tarfile.TarFile, found: Found) -> None:
    status, member = found.status, tarfile.TarInfo(found.path)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = (status.st_uid - ID_BASE) % ID_COUNT, (status.st_gid - ID_BASE) % ID_COUNT
    if stat.S_ISREG(status.st_mode):
        member.size = status.st_size
        with os.fdopen(found.open(), "rb") as file:
            archive.addfile(member, file)
    elif stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
        archive.addfile(member)
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(found.name, dir_fd=found.folder)
        archive.addfile(member)
