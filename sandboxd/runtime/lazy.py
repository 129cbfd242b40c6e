"""Restoring before the memory has been downloaded.

`criu lazy-pages` serves page faults, copies the rest in the background, and gets every page from a page server.
We are that server, and fetch each chunk when it is first needed.
"""

import os
import socket
import struct
import subprocess
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from sandboxd.runtime.machine import Machine
from sandboxd.storage.download import Download
from sandboxd.storage.memory import PAGE, is_pages

# CRIU's page_server_iov: a command, a number of pages, their address, and their process.
_MESSAGE = struct.Struct("=I4xQQQ")
_GET = 7
_LAZY, _PRESENT = 2, 4
_FAULTS_FIRST_SECONDS = 0.1


class _Run(NamedTuple):
    address: int
    offset: int
    size: int
    lazy: bool


class LazyMemory:
    """`loaded` ends when all has been downloaded. `on_failure` must end the processes that wait for pages."""

    def __init__(
        self, machine: Machine, download: Download, work: Path, on_failure: Callable[[], None]
    ) -> None:
        self.loaded: Future[None] = Future()
        self.failure: Exception | None = None
        self._download, self._on_failure = download, on_failure
        download.fetch(
            {chunk for name in download.files if not is_pages(name) for chunk in download.chunks_of(name)}
        )
        self._maps = {
            path.stem.removeprefix("pagemap-"): _read_pagemap(path)
            for path in download.folder.glob("pagemap-*")
        }
        download.fetch(
            {
                chunk
                for owner, (name, runs) in self._maps.items()
                for run in runs
                if not (run.lazy and owner.isdigit())
                for chunk in download.chunks_of(name, run.offset, run.size)
            }
        )
        ours, theirs = socket.socketpair()
        ready, says_ready = os.pipe()
        options = [
            "--page-server",
            f"--ps-socket={theirs.fileno()}",
            f"--status-fd={says_ready}",
            "--log-file=lazy.log",
            "--verbosity=1",
        ]
        with theirs:
            self._daemon = subprocess.Popen(
                [machine.tools.criu, "lazy-pages", "-D", download.folder, "-W", work, *options],
                pass_fds=(theirs.fileno(), says_ready),
                env=machine.env,
                start_new_session=True,
            )
        os.close(says_ready)
        os.read(ready, 1)
        os.close(ready)
        threading.Thread(target=self._run, args=(ours,), name="sandboxd-pages", daemon=True).start()

    def stop(self) -> None:
        self._daemon.kill()
        self.loaded.exception()

    def _run(self, connection: socket.socket) -> None:
        with connection:
            try:
                self._serve(connection)
                self._download.fetch()
                self.loaded.set_result(None)
            except Exception as error:
                self.failure = error
                # The processes first: once the daemon has gone, the pages that they lack would read as zeros.
                self._on_failure()
                self._daemon.kill()
                self._daemon.wait()
                self.loaded.set_exception(error)

    def _serve(self, connection: socket.socket) -> None:
        quiet_at = 0.0
        while len(message := connection.recv(_MESSAGE.size, socket.MSG_WAITALL)) == _MESSAGE.size:
            command, pages, address, pid = _MESSAGE.unpack(message)
            if command != _GET:
                connection.sendall(bytes(4))
                break
            # Answers go in order, so while there are faults, which ask for one page, the background gets little.
            if pages == 1:
                quiet_at = time.monotonic() + _FAULTS_FIRST_SECONDS
            elif time.monotonic() < quiet_at:
                pages = min(pages, 4)
            name, runs = self._maps[str(pid)]
            run = runs[bisect_right(runs, address, key=lambda run: run.address) - 1]
            offset, size = run.offset + address - run.address, pages * PAGE
            self._download.fetch(self._download.chunks_of(name, offset, size))
            with (self._download.folder / name).open("rb") as file:
                connection.sendall(_MESSAGE.pack(command, pages, address, pid))
                connection.sendfile(file, offset, size)
        if self._daemon.wait():
            raise OSError("`criu lazy-pages` failed.")


def _read_pagemap(path: Path) -> tuple[str, list[_Run]]:
    """The file that has a process's pages, and where in it each run of them is."""
    head, *entries = _messages(path.read_bytes())
    runs, offset = [], 0
    for entry in entries:
        if (flags := entry.get(4, _PRESENT)) & _PRESENT:
            runs.append(
                _Run(entry[1], offset, size := (entry.get(5) or entry[2]) * PAGE, bool(flags & _LAZY))
            )
            offset += size
    return f"pages-{head[1]}.img", runs


def _messages(image: bytes) -> Iterator[dict[int, int]]:
    """After two magic numbers come protobuf messages, each behind its size. All fields of these are varints."""
    at = 8
    while at < len(image):
        end = at + 4 + int.from_bytes(image[at : at + 4], "little")
        numbers, shift = [0], 0
        for byte in image[at + 4 : end]:
            numbers[-1] |= (byte & 127) << shift
            shift = shift + 7 if byte & 128 else 0
            if not shift:
                numbers.append(0)
        yield {tag >> 3: value for tag, value in zip(numbers[::2], numbers[1::2], strict=False)}
        at = end
