"""A container's cgroup, on v1 or v2. runc makes it and sets its limits; we freeze it and read its counters."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from sandboxd.errors import Unavailable
from sandboxd.wire import Limit

ROOT = Path("/sys/fs/cgroup")
_DEADLINE_SECONDS = 20


def is_unified() -> bool:
    return (ROOT / "cgroup.controllers").exists()


class Cgroup:
    def __init__(self, name: str) -> None:
        self.name, self._unified = name, is_unified()

    def freeze(self) -> None:
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while time.monotonic() < deadline:
            # On v1 a process that forks can be missed, so ask again each time.
            self._set_frozen(True)
            if self._unified and self._counter("", "cgroup.events", "frozen"):
                return
            if not self._unified and self._file("freezer", "freezer.state").read_text() == "FROZEN\n":
                return
            time.sleep(0.0005)
        self.thaw()
        raise Unavailable(f"The sandbox's processes did not stop within {_DEADLINE_SECONDS} s.")

    def thaw(self) -> None:
        with suppress(FileNotFoundError):
            self._set_frozen(False)

    def pids(self) -> list[int]:
        with suppress(FileNotFoundError):
            return [int(pid) for pid in self._file("freezer", "cgroup.procs").read_text().split()]
        return []

    def kill(self) -> None:
        deadline = time.monotonic() + _DEADLINE_SECONDS
        while (pids := self.pids()) and time.monotonic() < deadline:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.thaw()  # On v1 a frozen process cannot die.
            time.sleep(0.002)

    def remove(self) -> None:
        for hierarchy in [ROOT] if self._unified else ROOT.iterdir():
            with suppress(OSError):
                (hierarchy / self.name).rmdir()

    def refusals(self) -> dict[Limit, int]:
        """How often each limit has been hit."""
        return {
            "memory": self._counter(
                "memory", "memory.events" if self._unified else "memory.oom_control", "oom_kill"
            ),
            "processes": self._counter("pids", "pids.events", "max"),
        }

    def _set_frozen(self, frozen: bool) -> None:
        name, states = ("cgroup.freeze", "01") if self._unified else ("freezer.state", ("THAWED", "FROZEN"))
        self._file("freezer", name).write_text(states[frozen])

    def _counter(self, controller: str, file: str, name: str) -> int:
        words = self._file(controller, file).read_text().split()
        return int(words[words.index(name) + 1])

    def _file(self, controller: str, name: str) -> Path:
        return ROOT / ("" if self._unified else controller) / self.name / name
