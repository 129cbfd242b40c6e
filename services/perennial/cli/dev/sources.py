"""Noticing edits. The files are few and known, so asking each is cheap, and works on any file system."""

import time
from collections.abc import Iterable
from pathlib import Path

_SETTLE_SECONDS = 0.2

Stamp = tuple[int, int, int] | None


class Sources:
    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {file: _stamp(file) for file in files}
        self._edited: set[Path] = set()
        self._edited_at = 0.0
        self._loaded_at = time.time_ns()

    def add(self, files: Iterable[Path]) -> None:
        """Watch these too. One that was written since the last reload began counts as edited."""
        for file in files:
            if file not in self._stamps:
                stamp = _stamp(file)
                fresh = stamp and self._loaded_at < stamp[0] <= time.time_ns()
                self._stamps[file] = None if fresh else stamp

    def edited(self) -> list[Path]:
        """The files that have changed, once the writing has stopped. Each edit is told once."""
        for file, before in self._stamps.items():
            if (stamp := _stamp(file)) != before:
                self._stamps[file], self._edited_at = stamp, time.monotonic()
                self._edited.add(file)
        if not self._edited or time.monotonic() < self._edited_at + _SETTLE_SECONDS:
            return []
        edited, self._edited, self._loaded_at = self._edited, set(), time.time_ns()
        return sorted(edited)


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
