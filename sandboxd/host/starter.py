"""Starting instances from checkpoints, and keeping some of that work done ahead."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sandboxd import metrics, wire
from sandboxd.errors import Full, SandboxError, Stopping, disk_errors
from sandboxd.host.instance import Instance
from sandboxd.runtime.container import CannotRestore, Container, How
from sandboxd.runtime.machine import Machine
from sandboxd.storage.cache import Cache
from sandboxd.storage.chunks import size_of
from sandboxd.storage.records import Manifest

MAX_UNMERGED_BYTES = 2 * 10**9
# More at once would only be slower for each.
_AT_ONCE = 4
_BOOT_SECONDS = 20
# Booting loses the processes, so a restore gets a second, plainer try.
_RESTORES: tuple[How, ...] = ("lazy", "restore")


class Starter:
    def __init__(self, machine: Machine, cache: Cache) -> None:
        self._machine, self._cache = machine, cache
        self._room = asyncio.Semaphore(_AT_ONCE)
        self._blanks: dict[int, Container] = {}
        self._last_size, self._last_start = wire.Limits().disk, 0.0
        self._pools: defaultdict[str, list[Instance]] = defaultdict(list)
        self._starting: Counter[str] = Counter()
        self._instances: set[Instance] = set()
        self._unmerged: list[tuple[int, int]] = []
        self._closed = False

    def in_use(self) -> set[str]:
        """What the cache must keep. It asks from another thread."""
        containers = [instance.container for instance in list(self._instances)]
        return {name for each in containers for name in (*each.lower, each.memory or "")} | set(
            self._starting
        )

    async def start(self, manifest: Manifest, template: wire.Template) -> Instance:
        """With its processes if they can be restored here. Otherwise its services are still to be started."""
        pool = self._pools.get(manifest.id, []) if template.limits == manifest.template.limits else []
        while pool:
            if (instance := pool.pop()).container.alive:
                instance.template = template
                return instance
            await self.destroy(instance)
        with disk_errors(Full):  # So that a router asks another host.
            return await self._start(manifest, template)

    async def size(self, manifest: Manifest) -> int:
        """The memory that a restore takes."""
        if not manifest.memory:
            return 0
        return sum(map(size_of, (await asyncio.to_thread(self._cache.images, manifest.memory)).values()))

    async def destroy(self, instance: Instance) -> None:
        await instance.destroy()
        self._instances.discard(instance)

    def leftovers(self) -> list[Container]:
        return [
            Container(self._machine, self._cache, each.name) for each in self._machine.containers.iterdir()
        ]

    def take_up(
        self, container: Container, template: wire.Template, manifest: Manifest | None = None
    ) -> Instance:
        instance = Instance(container, template, manifest.links if manifest else [])
        self._instances.add(instance)
        return instance

    async def top_up(self, goldens: Iterable[Manifest]) -> None:
        """Keep one disk formatted, and each template's pool full. It waits for a lull, to slow no start."""
        wanted = {golden.id: golden for golden in goldens}
        for id in self._pools.keys() - wanted.keys():
            for instance in self._pools.pop(id):
                await self.destroy(instance)
        if self._starting or time.monotonic() < self._last_start + 0.2:
            return
        for golden in wanted.values():
            if len(self._pools[golden.id]) < golden.template.pool and golden.memory:
                self._pools[golden.id].append(await self._start(golden, golden.template))
        if (size := self._last_size) not in self._blanks:
            await self._drop_blanks()
            self._blanks[size] = await asyncio.to_thread(Container.blank, self._machine, self._cache, size)

    async def close(self) -> None:
        self._closed = True
        await self._drop_blanks()
        for pool in self._pools.values():
            for instance in pool:
                await self.destroy(instance)

    async def _start(self, manifest: Manifest, template: wire.Template) -> Instance:
        with self._holding([*manifest.layers, manifest.memory or ""]):
            async with self._room:
                reason = manifest.disk_only
                await self._keep_pace_with_ksm(manifest)
                for how in _RESTORES if manifest.memory else ():
                    try:
                        return await self._launch(manifest, template, how)
                    except CannotRestore as error:
                        here = self._machine.description
                        reason = f"It was made on {manifest.machine}, and CRIU cannot restore it on {here}: {error}"
                instance = await self._launch(manifest, template, "boot")
                instance.lost_processes = reason or "It holds only a disk."
                return instance

    async def _launch(self, manifest: Manifest, template: wire.Template, how: How) -> Instance:
        restore = how != "boot"
        if self._closed:
            raise Stopping("sandboxd is stopping.")
        began, self._last_size = time.monotonic(), template.limits.disk
        container = self._blanks.pop(self._last_size, None) or await asyncio.to_thread(
            Container.blank, self._machine, self._cache, self._last_size
        )
        try:
            await asyncio.to_thread(container.start, manifest, template.limits, how)
            instance = self.take_up(container, template, manifest if restore else None)
            if not restore:
                await self._until_init_answers(instance)
        except BaseException:
            failure = container.lazy and container.lazy.failure
            await asyncio.to_thread(container.destroy)
            # Such as a corrupt chunk, which no other way of starting mends.
            if isinstance(failure, SandboxError):
                raise failure from None
            raise
        self._last_start = time.monotonic()
        metrics.STARTS.labels("lazy" if container.lazy else "restore" if restore else "boot").observe(
            self._last_start - began
        )
        return instance

    async def _until_init_answers(self, instance: Instance) -> None:
        deadline = time.monotonic() + _BOOT_SECONDS
        while True:
            try:
                return await instance.guest.quiesce()
            except SandboxError:
                if time.monotonic() > deadline or not instance.container.alive:
                    await self.destroy(instance)
                    raise
            await asyncio.sleep(0.005)

    async def _keep_pace_with_ksm(self, manifest: Manifest) -> None:
        """A clone takes its full memory until KSM has been over it twice."""
        if not manifest.memory or self._machine.ksm_scans() is None:
            return
        size = await self.size(manifest)
        for _ in range(600):
            scans = self._machine.ksm_scans() or 0
            self._unmerged = [(at, each) for at, each in self._unmerged if scans < at + 3]
            if sum(each for _, each in self._unmerged) < MAX_UNMERGED_BYTES:
                break
            await asyncio.sleep(0.05)
        self._unmerged.append((scans, size))

    async def _drop_blanks(self) -> None:
        while self._blanks:
            await asyncio.to_thread(self._blanks.popitem()[1].destroy)

    @contextmanager
    def _holding(self, names: list[str]) -> Iterator[None]:
        self._starting += Counter(names)
        try:
            yield
        finally:
            self._starting -= Counter(names)
