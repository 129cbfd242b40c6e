"""sandboxd as a program. SIGTERM suspends every sandbox; after any other end they run on, to be adopted."""

import asyncio
import gc
import json
import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import uvicorn
import uvloop

from sandboxd import metrics
from sandboxd.api.app import Door, digest
from sandboxd.errors import disk_errors
from sandboxd.host.host import Host
from sandboxd.host.services import Services
from sandboxd.host.starter import Starter
from sandboxd.host.tunnels import Tunnels
from sandboxd.listening import allow_many_connections, listen, serve_metrics
from sandboxd.network.gateways import load_gateways
from sandboxd.runtime.machine import Machine
from sandboxd.runtime.selftest import self_test
from sandboxd.settings import Settings
from sandboxd.storage.cache import Cache
from sandboxd.storage.chunks import Chunks
from sandboxd.storage.records import Records
from sandboxd.storage.store import Store

log = logging.getLogger(__name__)

# After a drain, for routers to hear of it before the port closes under a request.
_LINGER_SECONDS = 2
_SIGNALS = signal.SIGTERM, signal.SIGINT


def serve(settings: Settings, store: Store | None = None) -> None:
    gateways = load_gateways(settings.gateways)
    allow_many_connections()
    sys.setswitchinterval(0.001)  # Hashing a checkpoint's pages on a thread must not hold up the tunnels.
    with disk_errors(), Machine.open(settings) as machine:
        store = store or Store(settings.store_location)
        cache = Cache(Chunks(store), machine.folder / "cache")
        starter = Starter(machine, cache)
        uvloop.run(_serve(Services(settings, machine, Records(store), cache, starter, gateways)))


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are ours to handle."""
        yield


async def _serve(services: Services) -> None:
    settings, loop = services.settings, asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(64, "sandboxd"))
    # The same ports and token as last time, so that clients and preview links outlast a restart.
    last = json.loads(kept.read_bytes()) if (kept := settings.home / "listening.json").exists() else {}
    token = (
        settings.token.get_secret_value()
        if settings.token
        else last.get("token") or secrets.token_urlsafe(24)
    )
    api = listen(settings.bind, settings.port, last.get("port", 0))
    previews = listen(
        settings.bind if settings.tunnel_url else None, settings.tunnel_port, last.get("tunnel_port", 0)
    )
    port, tunnel_port = api.getsockname()[1], previews.getsockname()[1]
    _write_private(
        kept, {"port": port, "tunnel_port": tunnel_port, "token": None if settings.token else token}
    )

    with _signals_noted() as signals:
        problem = await _problem_of(services) if settings.self_test else None
    if signals:
        return
    host = Host(services, tunnel_port, problem)
    tunnels = Tunnels(host, settings.tunnel_url)
    serve_metrics(settings.bind, settings.metrics_port, metrics.REGISTRY)
    await host.adopt()
    options = {
        "log_config": None,
        "access_log": False,
        "timeout_graceful_shutdown": 120,
        "timeout_keep_alive": 75,
    }
    app = Door(host, tunnels, settings.token_sha256 or digest(token))
    server = _Server(uvicorn.Config(app, lifespan="off", ws="none", **options))  # type: ignore[arg-type]

    def stop() -> None:
        log.info("Suspending %d sandboxes.", len(services.running))
        host.stop()

    async def run_host() -> None:
        """Each sandbox is served until its own turn to be suspended."""
        try:
            await host.run()
            await asyncio.sleep(_LINGER_SECONDS if settings.max_sandboxes else 0)
        finally:
            server.should_exit = True

    for number in _SIGNALS:
        loop.add_signal_handler(number, stop)
    door = await asyncio.start_server(tunnels.accept, sock=previews, backlog=1024)
    chores = asyncio.create_task(run_host())

    url = f"http://{'127.0.0.1' if settings.bind == '0.0.0.0' else settings.bind}:{port}"
    _write_private(settings.address_file, {"version": 1, "url": url, "token": token, "pid": os.getpid()})
    log.info("Serving at %s. Sandboxes share this kernel: sandboxd puts no VM around them.", url)
    gc.freeze()
    try:
        await server.serve([api])
    finally:
        settings.address_file.unlink(missing_ok=True)
        door.close()
        host.stop()
        await chores


async def _problem_of(services: Services) -> str | None:
    if problem := await asyncio.to_thread(self_test, services.machine, services.cache):
        log.error("This host cannot run sandboxes. %s", problem)
    return problem


@contextmanager
def _signals_noted() -> Iterator[list[int]]:
    """For the self-test. On cgroup v1 its process cannot die while it is frozen, so its Pod would never end."""
    loop, signals = asyncio.get_running_loop(), list[int]()
    for number in _SIGNALS:
        loop.add_signal_handler(number, signals.append, number)
    try:
        yield signals
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)


def _write_private(path: Path, content: object) -> None:
    draft = path.with_suffix(".draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump(content, file)
    draft.replace(path)
