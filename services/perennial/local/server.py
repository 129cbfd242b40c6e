"""What Kafka and Redis share: a folder, ports that stay the same if they can, a wait for readiness."""

import random
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from perennial.core.errors import PerennialError
from perennial.local.process import Process

LOOPBACK = "127.0.0.1"
_START_SECONDS = 120
# Below those that the kernel hands out, one of which could go to another program while a server starts.
_PORTS = range(12_000, 32_000)


def free_port(preferred: int = 0) -> int:
    """Return `preferred` if a server could listen on it, else any port on which one could."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        for port in filter(None, [preferred, *random.SystemRandom().sample(_PORTS, 100)]):
            with suppress(OSError, OverflowError):
                probe.bind((LOOPBACK, port))
                return port
    raise PerennialError(f"No port from {_PORTS.start} to {_PORTS.stop} is free on {LOOPBACK}.")


class Server(ABC):
    """One server on a loopback port, with its data and its log in `folder`."""

    name: str
    # Its own log says when it is ready. An answer on the port could come from a stranger.
    _ready_line: bytes

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.absolute()
        self.log = self.folder / "server.log"
        self.process: Process | None = None
        former = 0
        with suppress(FileNotFoundError, ValueError):
            former = int((folder / "port").read_text())
        self.port = free_port(former)
        (folder / "port").write_text(f"{self.port}\n")

    @abstractmethod
    def _launch(self) -> Process: ...

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.alive

    def start(self) -> None:
        """Return once it serves."""
        with self.starting():
            pass

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Launch it, let the block run meanwhile, then wait until it serves."""
        if free_port(self.port) != self.port:
            raise PerennialError(
                f"Cannot start {self.name}: another program took port {self.port}. "
                "End that program, or restart the local stack so that it picks another port."
            )
        with suppress(FileNotFoundError):
            self.log.replace(self.log.with_name("previous.log"))
        process = self.process = self._launch()
        try:
            yield
            self._wait_until_ready(process)
        except BaseException:
            process.kill()
            raise

    def stop(self) -> None:
        if self.process:
            self.process.stop()

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def _wait_until_ready(self, process: Process) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._ready_line not in self.log.read_bytes():
            if (status := process.wait(0.01)) is not None:
                raise self._failure(f"exited with status {status} while starting")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_SECONDS} s")

    def _failure(self, what: str) -> PerennialError:
        lines = self.log.read_text(errors="replace").splitlines()
        ending = [line[:300] for line in lines if not line.startswith("\t")][-5:]  # no stack frames
        return PerennialError("\n  ".join([f"The local {self.name} {what}. {self.log} ends:", *ending]))
