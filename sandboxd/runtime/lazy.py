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
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from sandboxd.runtime.machine import Machine
from sandboxd.runtime.pagemap import Pagemap
from sandboxd.storage.download import Download
from sandboxd.storage.memory import PAGE, is_pages

# CRIU's page_server_iov: a command, a number of pages, their address, and their process.
_MESSAGE = struct.Struct("=I4xQQQ")
_GET = 7
# A fault costs a hundred times what a page does in bulk, so the smallest processes, up to this share, come whole.
_EAGER_SHARE = 0.2
_FAULTS_FIRST_SECONDS = 0.1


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
        maps = sorted(map(Pagemap, download.folder.glob("pagemap-*")), key=lambda each: each.size)
        self._maps = {each.owner: each for each in maps}
        allowance = sum(each.size for each in maps) * _EAGER_SHARE
        eager: set[str] = set()
        for pagemap in maps:
            if (allowance := allowance - pagemap.size) >= 0:
                pagemap.make_eager()
            for run in (run for run in pagemap.runs if not run.lazy):
                eager |= download.chunks_of(pagemap.pages_file, run.offset, run.size)
        download.fetch(eager)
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
        quiet_at, faulting = 0.0, 0
        while len(message := connection.recv(_MESSAGE.size, socket.MSG_WAITALL)) == _MESSAGE.size:
            command, pages, address, pid = _MESSAGE.unpack(message)
            if command != _GET:
                connection.sendall(bytes(4))
                break
            # Answers go in order, so while one process faults, a page at a time, the others' copying gets little.
            if pages == 1:
                quiet_at, faulting = time.monotonic() + _FAULTS_FIRST_SECONDS, pid
            elif pid != faulting and time.monotonic() < quiet_at:
                pages = min(pages, 4)
            name, runs = (pagemap := self._maps[str(pid)]).pages_file, pagemap.runs
            run = runs[bisect_right(runs, address, key=lambda run: run.address) - 1]
            offset, size = run.offset + address - run.address, pages * PAGE
            self._download.fetch(self._download.chunks_of(name, offset, size))
            with (self._download.folder / name).open("rb") as file:
                connection.sendall(_MESSAGE.pack(command, pages, address, pid))
                connection.sendfile(file, offset, size)
        if self._daemon.wait():
            raise OSError("`criu lazy-pages` failed.")
