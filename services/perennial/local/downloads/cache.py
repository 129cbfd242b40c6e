"""Folders in the user's cache, each filled once and used only when whole."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from perennial.core.errors import PerennialError


def cache_root() -> Path:
    chosen = os.environ.get("XDG_CACHE_HOME")
    return (Path(chosen) / "perennial" if chosen else platformdirs.user_cache_path("perennial")).absolute()


def cached(key: str, fill: Callable[[Path], object]) -> Path:
    """Return the folder for `key`, calling `fill` on an empty one unless an earlier call finished."""
    label = re.sub(r"[^A-Za-z0-9.]+", "-", key)[:60]
    folder = cache_root() / f"{label}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    # A marker rather than a rename, because conda packages have their prefix written into them.
    whole = folder / ".whole"
    if whole.exists():
        return folder
    try:
        with exclusively(folder):
            if not whole.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                whole.touch()
    except OSError as error:
        raise PerennialError(
            f"Cannot write to the download cache: {error}. Set XDG_CACHE_HOME to a folder with room."
        ) from None
    return folder


@contextmanager
def exclusively(folder: Path) -> Iterator[None]:
    """Wait until no other thread or process works on `folder`."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
