"""Machines on one network. Each has a network namespace, a clock, one program, and perhaps a disk of its own."""

import asyncio
import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from perennial.local.process import Process
from tests.forked import Forked

OUTSIDE = "10.77.0.1"  # Where the model and the producers are.
SERVICE = "bench.chaos.service"
_NOBODY = "02:00:00:00:00:ff"


def make_network() -> None:
    """In this process's own namespace, which has no other link."""
    _ip("link set lo up", "link add hub address 02:00:00:00:00:01 type bridge", "link set hub up")
    _ip(f"address add {OUTSIDE}/24 dev hub")


class Machine:
    """While `keep` runs, its program is started again whenever it ends, unless the machine `is_off`."""

    def __init__(self, name: str, number: int, root: Path, has_disk: bool = False) -> None:
        self.name, self.address, self.folder = name, f"10.77.0.{number}", root / name
        self.log, self.clock = root / f"{name}.log", root / f"{name}.clock"
        self.command: Sequence[str | Path] = ()
        self.env: Mapping[str, str] = {}
        self.process: Process | Forked | None = None
        self.is_off, self.unasked_exits = False, 0
        self._muted = Counter[str]()  # By how many faults.
        self.folder.mkdir()
        self.clock.write_bytes(bytes(8))
        if has_disk:
            image = root / f"{name}.disk"
            subprocess.run(
                ["mkfs.ext4", "-qm0", "-Enodiscard,lazy_journal_init", image, "8G"],
                check=True,
                capture_output=True,
            )
            subprocess.run(["mount", "-oloop,noinit_itable,nobarrier", image, self.folder], check=True)

        self._holder = Process(["unshare", "--net", "sleep", "infinity"])
        while Path(f"/proc/{self._holder.pid}/ns/net").readlink() == Path("/proc/self/ns/net").readlink():
            time.sleep(0.005)
        self._network = f"/proc/{self._holder.pid}/ns/net"
        self._inside = ["nsenter", f"--net={self._network}"]
        _ip(f"link add {name} type veth peer eth0 netns {self._holder.pid}", f"link set {name} master hub up")
        self._ip("link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")

    async def keep(self) -> None:
        while True:
            if not self.is_off and not (self.process and self.process.alive):
                self.unasked_exits += bool(self.process)
                self.process = self._start()
            await asyncio.sleep(0.1)

    def send(self, number: signal.Signals) -> None:
        if self.process and self.process.alive:
            os.kill(self.process.pid, number)

    async def switch_off(self, number: signal.Signals = signal.SIGKILL, grace: float = 120) -> int | None:
        """Returns the program's exit status, or None if it had to be killed after `grace`."""
        self.is_off, process, deadline = True, self.process, time.monotonic() + grace
        self.send(number)
        while process and process.alive and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        status, self.process = process.wait(0) if process else 0, None
        if process:
            process.kill()
        return status

    def switch_on(self) -> None:
        self.is_off = False

    def mute(self, addresses: Sequence[str]) -> None:
        """What it sends to these is lost without a word."""
        self._muted.update(addresses)
        self._ip(*(f"neighbour replace {each} lladdr {_NOBODY} nud permanent dev eth0" for each in addresses))

    def unmute(self, addresses: Sequence[str]) -> None:
        self._muted.subtract(addresses)
        self._ip(*(f"neighbour delete {each} dev eth0" for each in addresses if not self._muted[each]))

    def skew(self, seconds: float) -> None:
        """service.py adds this to the time of day."""
        with self.clock.open("r+b") as clock:
            clock.write(int(seconds * 1e9).to_bytes(8, "little", signed=True))

    def fill_disk(self) -> None:
        with (self.folder / "filler").open("ab") as filler:
            for size in 1 << 30, 1 << 25, 1 << 20, 1 << 12:
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)

    def clear_disk(self) -> None:
        (self.folder / "filler").unlink()

    def _start(self) -> Process | Forked:
        """A service starts with its imports done, which would otherwise be most of a restart."""
        if self.command[0] != SERVICE:
            return Process([*self._inside, *self.command], env=self.env, log=self.log, cwd=self.folder)
        env = {**self.env, "CHAOS_CLOCK": self.clock, "CHAOS_NETWORK": self._network}
        return Forked("-m", *self.command, env=env, log=self.log, cwd=self.folder)

    def _ip(self, *commands: str) -> None:
        _ip(*commands, inside=self._inside)


def _ip(*commands: str, inside: Sequence[str] = ()) -> None:
    subprocess.run(
        [*inside, "ip", "-force", "-batch", "-"], input="\n".join(commands), text=True, check=False
    )
