"""The servers that Perennial needs, started for as long as a `with` block lasts."""

import fcntl
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from perennial.core.errors import PerennialError
from perennial.local.kafka import Kafka
from perennial.local.redis import Redis
from perennial.local.server import Server


class Stack:
    """Starts Kafka and Redis with their state under `home`, except one whose address is given."""

    def __init__(self, home: Path, kafka: str | None = None, redis: str | None = None) -> None:
        self.home = home
        self.kafka = kafka or ""
        self.redis = redis or ""
        self._given = (kafka, redis)
        self.servers: dict[str, Server] = {}

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            self._lock(undo)
            given_kafka, given_redis = self._given
            if not given_kafka:
                kafka = self.servers["kafka"] = Kafka(self.home / "kafka")
                self.kafka = kafka.address
            if not given_redis:
                redis = self.servers["redis"] = Redis(self.home / "redis")
                self.redis = redis.url
            undo.callback(self.servers.clear)
            for server in self.servers.values():
                undo.callback(server.stop)
            self.revive()
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def revive(self) -> list[str]:
        """Start each server that has died again, on the same port, and return their names."""
        dead = [server for server in self.servers.values() if not server.alive]
        with ExitStack() as together:  # No threads, so Ctrl-C interrupts a download or a start at once.
            for server in dead:
                together.enter_context(server.starting())
        return [server.name for server in dead]

    def _lock(self, undo: ExitStack) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            lock = undo.enter_context((self.home / "stack.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PerennialError(
                f"A local stack already runs in {self.home}. Stop it, or set PERENNIAL_HOME to another folder."
            ) from None
        except OSError as error:
            raise PerennialError(
                f"Cannot keep state in {self.home}: {error.strerror}. Set PERENNIAL_HOME to another folder."
            ) from None
