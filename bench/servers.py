"""The servers that contenders need, each on a free loopback port and empty storage, and gone afterwards."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from perennial.core.errors import PerennialError
from perennial.local.downloads import conda_package
from perennial.local.process import Process
from perennial.local.server import free_port

POSTGRES_VERSION = "18.6"
TEMPORAL_VERSION = "1.7.0"
START_DEADLINE = 60

# Every commit is flushed, as on Perennial's broker. The rest keeps checkpoints and evictions out of a run.
_POSTGRES_SETTINGS = (
    "fsync=on",
    "synchronous_commit=on",
    "shared_buffers=512MB",
    "max_wal_size=8GB",
    "checkpoint_timeout=1h",
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder on disk. /tmp is often in memory, where a flush costs nothing."""
    with tempfile.TemporaryDirectory(prefix="perennial-bench-", dir="/var/tmp") as folder:
        yield Path(folder)


def size_of(paths: Iterable[Path]) -> int:
    """The bytes of those that are files."""
    return sum(each.stat().st_size for each in paths if each.is_file())


@contextmanager
def stub(*options: str) -> Iterator[str]:
    """Yield the scripted model's base URL."""
    port = free_port()
    with _serving([sys.executable, "-m", "bench.stub", str(port), *options], lambda: _listens(port)):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def postgres() -> Iterator[str]:
    """Yield the URL of an empty database."""
    prefix = conda_package(f"postgresql=={POSTGRES_VERSION}")
    # PostgreSQL refuses root. In a user namespace it sees another user, yet can still read root's cache.
    as_user = ["unshare", "--user", "--map-user=65534"] if os.geteuid() == 0 else []
    with scratch() as folder:
        port, data = free_port(), f"-D{folder}/data"
        initdb = [*as_user, f"{prefix}/bin/initdb", data, "-Ubench", "-Atrust", "-EUTF8", "--no-locale"]
        if subprocess.run(initdb, stdout=subprocess.DEVNULL).returncode:
            advice = " As root it needs user namespaces; or run as another user." if as_user else ""
            raise PerennialError(f"Cannot set up PostgreSQL, with the error above.{advice}")

        command = [*as_user, f"{prefix}/bin/postgres", data, "-p", str(port)]
        command += [f"--{setting}" for setting in _POSTGRES_SETTINGS]
        url = f"postgresql://bench@127.0.0.1:{port}/postgres"
        probe = [f"{prefix}/bin/pg_isready", "--dbname", url]
        with _serving(command, lambda: _succeeds(probe)) as server:
            try:
                yield url
            finally:
                if server.alive:
                    os.kill(server.pid, signal.SIGQUIT)  # SIGTERM would wait for clients, then checkpoint.


@contextmanager
def temporal(*options: str) -> Iterator[str]:
    """Yield the address of a dev server that keeps its state in a file."""
    program = conda_package(f"temporalio-cli=={TEMPORAL_VERSION}") / "bin" / "temporal"
    port = free_port()
    address = f"127.0.0.1:{port}"
    with scratch() as folder:
        command = [str(program), "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
        command += [f"--db-filename={folder}/temporal.db", *options]
        command += ["--dynamic-config-value=frontend.enableServerVersionCheck=false"]
        probe = [str(program), "workflow", "count", f"--address={address}"]
        probe += ["--disable-config-env", "--disable-config-file"]
        with _serving(command, lambda: _succeeds(probe), {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}):
            yield address


@contextmanager
def _serving(
    command: Sequence[str], ready: Callable[[], bool], env: Mapping[str, str] | None = None
) -> Iterator[Process]:
    with scratch() as folder, Process(command, env=env, log=folder / "log") as server:
        deadline = time.monotonic() + START_DEADLINE
        while not ready():
            if server.wait(0.1) is not None or time.monotonic() > deadline:
                output = (folder / "log").read_text(errors="replace")[-2000:]
                raise PerennialError(f"`{' '.join(command)}` did not start. Its last words:\n{output}")
        yield server


def _succeeds(command: Sequence[str]) -> bool:
    return subprocess.run(command, capture_output=True, timeout=START_DEADLINE).returncode == 0


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
