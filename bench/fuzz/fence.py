"""Keeping an input from reaching anything. What would leave is refused before it happens, and fails the input."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

_OUTWARD = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"} | {
    f"socket.{name}"
    for name in ("bind", "connect", "sendto", "getaddrinfo", "gethostbyname", "gethostbyaddr", "getnameinfo")
}
# Python's audit events that write: which arguments are paths, and whether a symlink there is followed.
_WRITES = {
    "os.mkdir": {0: False},
    "os.symlink": {1: False},
    "os.link": {0: True, 1: False},
    "os.rename": {0: False, 1: False},
    "os.truncate": {0: True},
    "os.setxattr": {0: True},
}
_utime = os.utime


class Trespass(Exception):
    pass


class _State(threading.local):
    trespasses: list[str] | None = None
    folder: Path | None = None


_state = _State()


@contextmanager
def fenced() -> Iterator[None]:
    """No look-up, connection or process, and no write but in a `scratch` folder. It holds for this thread."""
    _state.trespasses = trespasses = list[str]()
    try:
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        _state.trespasses = None
    if trespasses:  # The parser has swallowed the refusal.
        raise Trespass(trespasses[0])


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder to write in. Owners, modes and devices are judged but not set, so no root is needed."""
    with _unfenced():
        temporary = tempfile.TemporaryDirectory(prefix="fuzz-")
    outer, _state.folder = _state.folder, (folder := Path(temporary.name).resolve())

    def following(path: Any, *_: Any, follow_symlinks: bool = True, **__: Any) -> None:
        _check_path(path, follow_symlinks)

    def not_following(path: Any, *_: Any) -> None:
        _check_path(path, False)

    def node(path: Any, *_: Any) -> None:
        Path(path).touch(exist_ok=False)

    def utime(path: Any, *times: Any, follow_symlinks: bool = True, **more: Any) -> None:
        _check_path(path, follow_symlinks)  # Its audit event does not say whether it follows.
        _utime(path, *times, follow_symlinks=follow_symlinks, **more)

    try:
        with patch.multiple(
            os, mknod=node, mkfifo=node, chown=following, chmod=following, lchown=not_following, utime=utime
        ):
            yield folder
    finally:
        _state.folder = outer
        with _unfenced():
            temporary.cleanup()


@contextmanager
def _unfenced() -> Iterator[None]:
    trespasses, _state.trespasses = _state.trespasses, None
    try:
        yield
    finally:
        _state.trespasses = trespasses


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _state.trespasses is None:
        return
    if event in _OUTWARD:
        _refuse(f"It called {event}.")
    elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        _check_path(arguments[0], True)
    elif event in ("os.remove", "os.rmdir"):
        path, folder = arguments
        _check_path(path if folder == -1 else Path(f"/proc/self/fd/{folder}", os.fsdecode(path)), False)
    for at, follows in _WRITES.get(event, {}).items():
        _check_path(arguments[at], follows)


def _check_path(given: Any, follows: bool) -> None:
    if isinstance(given, int):  # A descriptor was judged when it was opened.
        return
    path = Path(os.fsdecode(given))
    deciding = path if follows or path.name == ".." else path.parent
    try:
        real = os.path.realpath(deciding, strict=True)
    except (FileNotFoundError, NotADirectoryError):
        real = os.path.realpath(deciding)
    # Any other error ends the write, as where it would land is not known.
    if not (
        _state.folder
        and Path(real if deciding is path else f"{real}/{path.name}").is_relative_to(_state.folder)
    ):
        _refuse(f"It would have written to {path!s:.200}, outside its folder.")


def _refuse(what: str) -> None:
    if _state.trespasses is not None:
        _state.trespasses.append(what)
    raise Trespass(what)


sys.addaudithook(_audit)
