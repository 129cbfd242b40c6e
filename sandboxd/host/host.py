"""All the sandboxes that one sandboxd serves, and its chores."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from operator import truediv
from weakref import WeakValueDictionary

from sandboxd import metrics, wire
from sandboxd.errors import NotFound, Stopping
from sandboxd.host import capacity, holds
from sandboxd.host.jobs import Jobs, attempt, for_each
from sandboxd.host.rebase import rebased
from sandboxd.host.sandbox import Sandbox
from sandboxd.host.services import Services
from sandboxd.host.templates import Templates
from sandboxd.network.gateways import check_names
from sandboxd.storage import garbage
from sandboxd.storage.records import Manifest, Record
from sandboxd.storage.sweep import LAST_SWEEP, Sweep

log = logging.getLogger(__name__)

_DRAIN_PAUSES = 1, 2, 4, 8, 15, 30, 60


class Host:
    """With a `problem`, such as a kernel that cannot checkpoint, it is never ready."""

    def __init__(self, services: Services, tunnel_port: int, problem: str | None = None) -> None:
        self.services, self.templates = services, Templates(services)
        self.tunnel_port, self._problem = tunnel_port, problem
        # One object for each ID while anything uses it, so a suspended sandbox costs no memory.
        self._known: WeakValueDictionary[str, Sandbox] = WeakValueDictionary()
        self.jobs = Jobs()
        self._last_sweep: str | None = None
        self._room_wanted = 0
        self.is_ready = False
        metrics.MEMORY_FREE.set_function(lambda: truediv(*capacity.memory()))
        metrics.RUNNING.set_function(lambda: len(services.running))
        metrics.DISK_FREE.set_function(lambda: metrics.free_disk(services.settings.home))

    def sandbox(self, id: str) -> Sandbox:
        """Whether it exists shows when it is used."""
        return self._known.setdefault(id, self._known.get(id) or Sandbox(self.services, id))

    async def describe(self) -> wire.Host:
        services, (free, total) = self.services, capacity.memory()
        cached = await asyncio.to_thread(services.cache.newest, 200)
        otherwise: wire.HostState = (
            "draining" if self.jobs.stopping.is_set() else "broken" if self._problem else "starting"
        )
        return wire.Host(
            name=services.machine.id,
            state="ready" if self.is_ready else otherwise,
            problem=self._problem,
            cpu=capacity.cpu_type(),
            tunnel_port=self.tunnel_port,
            sandboxes=list(services.running),
            building=self.templates.is_building,
            room=services.capacity.room(),
            most=services.capacity.most,
            memory=total,
            memory_free=free,
            cached=[name[: wire.CACHED_NAME] for name in cached],
        )

    def make_room(self, count: int) -> None:
        """Others wait for a place, so sandboxes that have been idle for a short while are to give way."""
        self._room_wanted = count

    async def create(self, wanted: wire.NewSandbox) -> Record:
        sandbox = self.sandbox(wanted.id or wire.new_id())
        if wanted.id:
            with suppress(NotFound):
                return await sandbox.current()
        manifest = await (
            self.checkpoint(wanted.checkpoint)
            if wanted.checkpoint
            else self.templates.golden(wanted.template or "")
        )
        own = {name: value for name, value in wanted if name in wire.OWN_KEYS and value is not None}
        template = manifest.template.model_copy(update=own)
        check_names(self.services.gateways, template.gateways)
        await sandbox.create(manifest, template, wanted.mounts)
        return sandbox.record

    async def fork(self, id: str, count: int) -> list[Record]:
        """All or none."""
        wanted = wire.NewSandbox(checkpoint=(await self.sandbox(id).checkpoint()).id)
        forks = await asyncio.gather(*(self.create(wanted) for _ in range(count)), return_exceptions=True)
        made = [fork for fork in forks if isinstance(fork, Record)]
        for error in (fork for fork in forks if isinstance(fork, BaseException)):
            await asyncio.gather(*(self.sandbox(fork.id).delete() for fork in made))
            raise error
        return made

    async def roll_back(self, id: str, checkpoint: str | None) -> None:
        sandbox = self.sandbox(id)
        await sandbox.roll_back(
            await self.checkpoint(checkpoint or (await sandbox.current()).checkpoint), "It was rolled back."
        )

    async def rebase(self, id: str, template: str | None) -> None:
        sandbox = self.sandbox(id)
        golden = await self.templates.golden(template or (await sandbox.current()).template.name)
        await sandbox.rebase(partial(rebased, self.services, id, golden))

    async def checkpoint(self, id: str) -> Manifest:
        """One that garbage collection is sure to leave alone while it is restored."""
        records = self.services.records
        manifest = await asyncio.to_thread(records.manifest, id)
        if not await asyncio.to_thread(garbage.spares, records, manifest, self._retention):
            raise NotFound(f"The checkpoint {id} has passed its retention, or its sandbox was deleted.")
        return manifest

    async def sweep(self, erased: Iterable[str]) -> None:
        """Destroy these deleted sandboxes' checkpoints, and all that nothing else uses."""
        sweep = Sweep(self.services.records, self.services.cache.chunks)
        await asyncio.to_thread(sweep.condemn, erased)
        await holds.outlast(self.services.records.store, self.jobs.stopping)
        await asyncio.to_thread(sweep.finish)
        await self._follow_sweeps()

    async def adopt(self) -> None:
        """Take up the containers that an earlier run left, or remove them."""
        services = self.services
        await asyncio.to_thread(holds.release_all, services)
        if services.machine.is_new and not services.starter.leftovers():
            return  # So that a pool grows as quickly with a million records as with none.
        records = await asyncio.to_thread(services.records.sandboxes)
        ours = {
            each.container: each
            for each in records
            if (each.state, each.host) == ("running", services.machine.id)
        }
        for container in services.starter.leftovers():
            if (record := ours.get(container.id)) and not record.unfinished and container.adopt():
                try:
                    await self.sandbox(record.id).adopt(
                        services.starter.take_up(container, record.template), record
                    )
                    log.info("Adopted %s.", record.id)
                    continue
                except OSError as error:
                    log.error("Cannot adopt %s: %s", record.id, error)
            await asyncio.to_thread(container.destroy)
        for record in ours.values():
            with suppress(NotFound):  # One whose making was cut short is deleted.
                await self.sandbox(record.id).current()

    async def run(self) -> None:
        """Do the chores until `stop`, and then suspend everything."""
        await attempt("pools", self.templates.load_pools)
        self.is_ready = not (self.jobs.stopping.is_set() or self._problem)
        every = self.jobs.repeat
        with suppress(Stopping):  # This one can take minutes, so a drain does not wait for it.
            self.jobs.start("garbage", partial(every, 60, "garbage", self._collect_garbage))
        await asyncio.gather(
            every(0.25, "idle", lambda: for_each(Sandbox.tend, self.services.running.values())),
            every(0.1, "pools", lambda: self.services.starter.top_up(self.templates.pooled.values())),
            every(0.25, "room", self._give_way),
            every(30, "pools", self.templates.load_pools),
            every(2, "takeovers", self._drop_taken),
            every(5, "cache", self._trim_cache),
            every(5, "erasures", self._follow_sweeps),
        )
        await self.jobs.cancel()
        await self.services.starter.close()
        await for_each(Sandbox.stop, self._known.values())
        # What is left can be adopted by the next run on this machine, but a pool's host may have none.
        for pause in _DRAIN_PAUSES if self.services.settings.max_sandboxes else ():
            if self.services.running:
                await asyncio.sleep(pause)
                await for_each(Sandbox.stop, self.services.running.values())

    def stop(self) -> None:
        self.is_ready = False
        self.jobs.stopping.set()

    @property
    def _retention(self) -> timedelta:
        return timedelta(days=self.services.settings.retention_days)

    async def _collect_garbage(self) -> None:
        if await asyncio.to_thread(garbage.take_turn, records := self.services.records):
            await asyncio.to_thread(garbage.collect, records, self.services.cache.chunks, self._retention)

    async def _give_way(self) -> None:
        count, self._room_wanted, seconds = self._room_wanted, 0, self.services.settings.yield_seconds

        async def give_way(sandbox: Sandbox) -> None:
            await sandbox.suspend_if_idle(seconds)

        idle = [each for each in self.services.running.values() if count and each.is_idle(seconds)]
        await for_each(give_way, sorted(idle, key=lambda each: each.used)[:count])

    async def _drop_taken(self) -> None:
        """A host that was cut off, and taken for dead, must not run on what now runs elsewhere."""
        store, folder = self.services.records.store, f"taken/{self.services.machine.id}"
        for id in await asyncio.to_thread(store.list, folder) if self.services.running else ():
            await self.sandbox(id).drop_if_taken()
            await asyncio.to_thread(store.delete, f"{folder}/{id}")

    async def _trim_cache(self) -> None:
        limit, in_use = self.services.settings.cache_bytes, self.services.starter.in_use
        metrics.CACHE.set(await asyncio.to_thread(self.services.cache.trim, limit, in_use))

    async def _follow_sweeps(self) -> None:
        """Drop from the cache what any host has erased."""
        services = self.services
        last = await asyncio.to_thread(services.records.pointer, LAST_SWEEP)
        if last != self._last_sweep and await asyncio.to_thread(
            services.cache.drop_deleted, services.starter.in_use
        ):
            self._last_sweep = last
