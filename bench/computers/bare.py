"""The same container under runc and CRIU alone. Its disk and images are in place before the clock starts."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from bench import servers
from bench.computers.rig import PORT, STORE
from sandboxd.host.instance import Instance
from sandboxd.runtime.container import Container
from sandboxd.runtime.machine import Machine
from sandboxd.runtime.network import Network
from sandboxd.runtime.spec import oci_spec
from sandboxd.settings import Settings
from sandboxd.storage.cache import Cache
from sandboxd.storage.chunks import Chunks
from sandboxd.storage.records import Records
from sandboxd.storage.store import Store
from sandboxd.wire import NewCommand

_FLAGS = ("--tcp-established", "--file-locks", "--manage-cgroups-mode", "soft")


class Bare:
    def __init__(self, machine: Machine) -> None:
        records = Records(store := Store(STORE))
        self._machine, self._cache = machine, Cache(Chunks(store), machine.folder / "cache")
        built = records.template("web-app")
        assert built
        self._golden = records.manifest(built.checkpoint)

    @classmethod
    @contextmanager
    def open(cls) -> Iterator["Bare"]:
        with servers.scratch() as home, Machine.open(Settings.load(home=home)) as machine:
            yield cls(machine)

    async def restore_and_dump(self) -> tuple[float, float]:
        """Seconds from `runc restore` to the first reply, and of `runc checkpoint` after an edit."""
        images = self._cache.memory(self._golden.memory or "")
        with self._prepared() as container:
            began = time.monotonic()
            network = Network(self._runc(container, "restore", "--detach", *_FLAGS, f"--image-path={images}"))
            await _get(network, "/")
            restored = time.monotonic() - began
            (container.disk.root / "workspace/src/App.tsx").write_text(
                "export default () => <h1>Edited</h1>;"
            )
            while b"Edited" not in await _get(network, "/src/App.tsx"):
                await asyncio.sleep(0.01)
            began = time.monotonic()
            self._runc(
                container,
                "checkpoint",
                "--leave-running",
                *_FLAGS,
                f"--image-path={container.disk.root}-images",
            )
            network.close()
            return restored, time.monotonic() - began

    async def cold_start(self) -> float:
        """Seconds from `runc run` to the first reply of a Vite that is started afresh."""
        with self._prepared() as container:
            began = time.monotonic()
            container.pid = self._runc(container, "run", "--detach")
            instance = Instance(container, self._golden.template, [])
            await asyncio.sleep(0.01)
            await instance.start(
                "vite", NewCommand(argv=("sh", "-c", self._golden.template.services["vite"]))
            )
            await _get(instance.network, "/")
            instance.egress.close()
            instance.network.close()
            return time.monotonic() - began

    @contextmanager
    def _prepared(self) -> Iterator[Container]:
        machine, limits = self._machine, self._golden.template.limits
        container = Container.blank(machine, self._cache, limits.disk)
        try:
            container.disk.stack([self._cache.layer(name) for name in dict.fromkeys(self._golden.layers)])
            spec = oci_spec(
                container.disk.root, f"/{container.cgroup.name}", limits, machine.launch, machine.criu_config
            )
            (machine.containers / container.id / "config.json").write_text(json.dumps(spec))
            yield container
        finally:
            container.destroy()

    def _runc(self, container: Container, action: str, *options: str) -> int:
        """Returns the PID of its init."""
        folder = self._machine.containers / container.id
        bundle = [] if action == "checkpoint" else [f"--bundle={folder}", f"--pid-file={folder}/pid"]
        work = [] if action == "run" else [f"--work-path={folder}/work"]
        if not self._machine.runc(action, *options, *bundle, *work, container.id, log=folder / "log"):
            raise RuntimeError((folder / "log").read_text())
        return int((folder / "pid").read_text())


async def _get(network: Network, path: str) -> bytes:
    while True:
        with suppress(ConnectionError):  # Vite tries its port once before it serves on it.
            reader, writer = await network.connect(PORT)
            with closing(writer):
                writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
                if (reply := await asyncio.wait_for(reader.read(), 30)).startswith(b"HTTP/1.1 200"):
                    return reply
        await asyncio.sleep(0.02)
