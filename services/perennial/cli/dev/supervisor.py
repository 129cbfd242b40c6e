"""Keeping a supervisor running. Its child is `python -m perennial.cli.dev.supervisor`."""

import logging
import sys
from contextlib import suppress

from perennial.cli.dev.backoff import Backoff
from perennial.cli.dev.executors import announce
from perennial.cli.dev.sources import Sources
from perennial.core.errors import PerennialError
from perennial.local.process import Process
from perennial.settings import Settings

STOP_SECONDS = 5


class Supervisor:
    """Making one checks its settings, so that a mistake is found before any server starts."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._backoff = settings, Backoff()
        self._sources = Sources([settings.supervision.expanduser()] if settings.supervision else [])
        self._process: Process | None = None
        self._check()

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self, kafka: str, redis: str) -> None:
        """It is not waited for. PERENNIAL_METRICS is left to the executor, since they cannot share a port."""
        self._env = {"PERENNIAL_KAFKA": kafka, "PERENNIAL_REDIS": redis, "PERENNIAL_METRICS": ""}
        self._spawn()

    def tend(self) -> None:
        if edited := self._sources.edited():
            try:
                self._check()
                announce(f"{edited[0].name} changed. Restarting the supervisor.")
                self.stop()
            except PerennialError as error:
                announce((f"{error}\nThe supervisor goes on as it was.", "red"))
        if self._process and not self._process.alive:
            announce(("The supervisor died. Starting another.", "yellow"))
            self._process = None
        if not self._process and self._backoff.allows():
            self._spawn()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(KeyboardInterrupt):
                process.stop(STOP_SECONDS)

    def _spawn(self) -> None:
        self._process = Process([sys.executable, "-P", "-m", __name__], env=self._env)

    def _check(self) -> None:
        if self._settings.supervision or self._settings.webhook:
            from perennial.supervisor.policy import load_policy

            load_policy(self._settings)


if __name__ == "__main__":
    from perennial.supervisor.process import run
    from perennial.telemetry.logs import show_log

    show_log(logging.WARNING, "supervisor: %(message)s")
    # While a local broker restarts, each attempt to reach it would be logged.
    for library in "perennial.kafka", "aiokafka":
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        run(Settings.load(use_dev=False))
    except PerennialError as error:
        logging.error("%s", error)
        sys.exit(1)
