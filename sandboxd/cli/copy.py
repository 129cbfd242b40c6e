"""`sandboxd cp`."""

import re
import tarfile
import tempfile
from pathlib import Path, PurePosixPath

from sandboxd import Client, NotFound, Sandbox, SandboxError
from sandboxd.archives import lack_of_filters
from sandboxd.errors import TooLarge

_REMOTE = re.compile(r"([a-z0-9][a-z0-9-]*):(.*)", re.DOTALL)


async def copy(client: Client, source: str, target: str) -> None:
    outward, inward = _REMOTE.fullmatch(source), _REMOTE.fullmatch(target)
    try:
        if inward and not outward:
            await _copy_in(client.sandbox(inward[1]), Path(source), inward[2] or ".")
        elif outward and not inward:
            await _copy_out(client.sandbox(outward[1]), outward[2] or ".", Path(target))
        else:
            raise SandboxError("Exactly one side must be in a sandbox, written ID:PATH.")
    except OSError as error:
        raise SandboxError(f"{error.filename}: {error.strerror}.") from None
    except tarfile.TarError as error:
        raise SandboxError(f"The copy stopped, because {error}.") from None


async def _copy_in(sandbox: Sandbox, source: Path, target: str) -> None:
    if source.is_dir():
        with tempfile.TemporaryFile() as spool:
            with tarfile.open(fileobj=spool, mode="w") as archive:
                archive.add(source.resolve(), ".")
            spool.seek(0)
            return await sandbox.upload(target, spool)
    if target.endswith("/") or await _is_folder(sandbox, target):
        target = f"{target}/{source.name}"
    with source.open("rb") as file:
        return await sandbox.write(target, file, mode=source.stat().st_mode & 0o777)


async def _copy_out(sandbox: Sandbox, source: str, target: Path) -> None:
    if not await _is_folder(sandbox, source):
        content = await sandbox.read(source)
        (target / PurePosixPath(source).name if target.is_dir() else target).write_bytes(content)
        return
    if lack := lack_of_filters():
        raise SandboxError(lack)
    with tempfile.TemporaryFile() as spool:
        await sandbox.download(source, spool)
        spool.seek(0)
        target.mkdir(parents=True, exist_ok=True)
        with tarfile.open(fileobj=spool) as archive:
            archive.extractall(target, filter=_harmless)


async def _is_folder(sandbox: Sandbox, path: str) -> bool:
    try:
        await sandbox.entries(path)
    except TooLarge:  # To list, but not to copy.
        return True
    except SandboxError as error:
        if type(error) not in (SandboxError, NotFound):
            raise
        return False
    return True


def _harmless(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo:
    """Nothing lands outside the target, even through a symlink, and all belongs to whoever copies it."""
    return tarfile.tar_filter(member, target).replace(uid=None, gid=None, uname=None, gname=None)  # type: ignore[arg-type]
