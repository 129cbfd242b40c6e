"""A child process that cannot outlive its parent."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Literal, Self

from perennial.core.errors import PerennialError

# The shell leaves a watcher in the new process group, then becomes the command, which keeps its pid.
# The watcher reads a pipe that only the parent holds, so it sees the end however the parent dies.
# PR_SET_PDEATHSIG would not do: it is Linux's alone, follows a thread, and spares grandchildren.
_TETHER = """
exec 3<&0 </dev/null
( (trap '' HUP INT TERM; read -r _ <&3; kill -s "$1" 0) >/dev/null 2>&1 & )
shift
exec "$@" 3<&-
"""


class Process:
    """Runs a command in a session of its own, out of reach of the terminal's Ctrl-C.

    `env` is laid over this process's environment. Output is appended to `log`, or else inherited.
    `orphaned` is the signal that it gets if this process dies.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        cwd: Path | None = None,
        orphaned: Literal["KILL", "TERM"] = "KILL",
    ) -> None:
        environment = {**os.environ, **(env or {})}
        if not shutil.which(command[0], path=environment.get("PATH")):
            raise PerennialError(f"Cannot run {command[0]}: there is no such program.")
        with log.open("ab") if log else nullcontext() as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "perennial-tether", orphaned, *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=cwd,
                start_new_session=True,
            )
        self.pid = self._child.pid

    @property
    def alive(self) -> bool:
        return self.wait(0) is None

    def wait(self, timeout: float) -> int | None:
        """Return the exit status (negative for a signal), or None if it still runs after `timeout`."""
        try:
            status = self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        self.kill()
        return status

    def terminate(self) -> None:
        """Send SIGTERM, and do not wait."""
        self._child.terminate()

    def stop(self, grace: float = 10) -> None:
        """Send SIGTERM, and SIGKILL after `grace` seconds."""
        try:
            self.terminate()
            self.wait(grace)
        finally:
            self.kill()

    def kill(self) -> None:
        """Send SIGKILL, also to whatever the command started in its process group."""
        tether = self._child.stdin
        if tether and not tether.closed:  # Once only: afterwards the group's ID may be someone else's.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            tether.close()
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
