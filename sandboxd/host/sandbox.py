"""One sandbox's life. Its record in the object store is the truth, and every change of state is written there.

Changes take turns under one lock. A use passes through that lock, so it is held for as long as a change takes.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from sandboxd import crashpoints, metrics, wire
from sandboxd.destinations import Destinations
from sandboxd.errors import (
    Conflict,
    Elsewhere,
    Fenced,
    Full,
    NotFound,
    RolledBack,
    SandboxError,
    Stopping,
    Unavailable,
)
from sandboxd.host.code_mounts import check_out
from sandboxd.host.holds import holding
from sandboxd.host.instance import Instance
from sandboxd.host.services import Services
from sandboxd.network.gateways import routes_for
from sandboxd.storage.records import Manifest, OpenPort, Record, new_checkpoint_id, now

log = logging.getLogger(__name__)

# How long a suspend waits for answers that are on their way through a tunnel.
DRAIN_SECONDS = 30
MAX_CALLERS = 1000
_HOOK_SECONDS = 60


class Claim(NamedTuple):
    """What a call assumes: the sandbox's incarnation, and that no later epoch has replaced its caller."""

    incarnation: int | None = None
    caller: str | None = None
    epoch: int = 0


ANYONE = Claim()


class Sandbox:
    """`requests` counts the tunnels' unanswered ones."""

    def __init__(self, services: Services, id: str) -> None:
        self.id, self._services = id, services
        self.instance: Instance | None = None
        self.requests = 0
        self._record: Record | None = None
        self._lock = asyncio.Lock()
        self._calls, self._runs_on = 0, False
        self.used = time.monotonic()

    @property
    def record(self) -> Record:
        if not self._record or self._record.state == "deleted":
            raise NotFound(f"There is no sandbox {self.id}.")
        return self._record

    def touch(self) -> None:
        self.used = time.monotonic()

    async def current(self) -> Record:
        async with self._turn():
            return self.record

    async def awake(self) -> Instance:
        """For a tunnel, which need not wait while a checkpoint is stored: its network is held during the freeze."""
        if self._runs_on and self.instance:
            return self.instance
        async with self._turn():
            return await self._wake()

    @asynccontextmanager
    async def use(self, claim: Claim = ANYONE, repeats: str | None = None) -> AsyncIterator[Instance]:
        """For one short call. A replaced caller may still repeat a command that it has started."""
        async with self._turn():
            instance = await self._wake()
            try:
                await self._check(claim)
            except Fenced as fenced:
                try:
                    await instance.guest.command(repeats or "")
                except NotFound:
                    raise fenced from None
            self._calls += 1
        try:
            try:
                yield instance
            finally:
                self._calls -= 1
                self.touch()
        except (Unavailable, OSError):
            # If that was the container's end, the caller must hear of it as a rollback.
            async with self._turn():
                await self._check(Claim(claim.incarnation))
            raise

    async def create(
        self, manifest: Manifest, template: wire.Template, mounts: tuple[wire.CodeMount, ...]
    ) -> None:
        async with self._turn():
            if (earlier := self._record) and earlier.state != "deleted":
                return
            record = Record(
                id=self.id,
                state="suspended",
                host="",
                checkpoint=manifest.id,
                template=template,
                unfinished=bool(mounts or template.after_clone),
                mounts=manifest.mounts + mounts,
            )
            if earlier:
                record.version, record.incarnation = earlier.version, earlier.incarnation + 1
                record.notice = "It was deleted, and has been made anew."
            self._record = record
            instance = await self._start(manifest)
            try:
                if template.after_clone:
                    await instance.run(template.after_clone, "after_clone", _HOOK_SECONDS)
                for number, mount in enumerate(mounts, len(manifest.mounts)):
                    await check_out(instance, number, mount)
                if record.unfinished:
                    await self._checkpoint()
            except (SandboxError, OSError):
                await self._end(state="deleted")
                raise

    async def adopt(self, instance: Instance, record: Record) -> None:
        self._record = record
        await self._run(instance)

    async def checkpoint(self, claim: Claim = ANYONE) -> Manifest:
        async with self._turn():
            await self._check(claim)
            return await self._as_it_is_now()

    async def suspend(self) -> None:
        async with self._turn():
            if self._ours().displaced:
                await self._write(displaced=False)
            await self._suspend()

    async def stop(self) -> None:
        """Suspend it if it runs here, once whatever is under way has ended."""
        async with self._lock:
            if self.instance and self.instance.container.alive:
                await self._suspend(displaced=True)
            await self._destroy()

    async def drop_if_taken(self) -> None:
        async with self._lock:
            record = await asyncio.to_thread(self._services.records.sandbox, self.id)
            if self.instance and not (record and record.container == self.instance.container.id):
                log.warning("%s was taken from this host, so its container here is ended.", self.id)
                await self._destroy()

    async def resume(self, take_over: bool) -> None:
        async with self._turn():
            if take_over and self.record.state == "running" and not self.instance:
                why = "It was taken from a host that had not suspended it."
                self._record = await asyncio.to_thread(self._services.records.take, self.record, why)
                metrics.LOSSES.inc()
            await self._wake()

    async def roll_back(self, manifest: Manifest, why: str) -> None:
        async with self._turn():
            self._ours()
            async with self._taking(manifest, is_new=manifest.id != self.record.checkpoint):
                await self._fall_back(manifest.id, why)
            await self._wake_if_there_is_room()

    async def rebase(self, onto: Callable[[Manifest, frozenset[str]], Manifest]) -> None:
        """`onto` blocks, and makes a checkpoint out of the current one, avoiding the condemned chunks."""
        async with self._turn():
            head = await self._as_it_is_now()
            async with holding(self._services) as hold:
                await hold.publish(manifest := await asyncio.to_thread(onto, head, hold.condemned))
            why = f"It was rebased: only its changes under {head.template.workdir} were kept."
            await self._fall_back(manifest.id, why, template=manifest.template)
            await self._wake_if_there_is_room()

    async def delete(self) -> Record:
        async with self._turn():
            record = self._ours()
            await self._end(state="deleted", tunnels={}, epochs={})
            return record

    async def erase(self) -> list[OpenPort]:
        """Delete it, if need be, and blank what its record can quote of it. Returns the tunnels that it had."""
        async with self._turn():
            if not (record := self._record):
                return []
            if record.state != "deleted":
                self._ours()
            await self._end(state="deleted", tunnels={}, epochs={}, notice="", mounts=())
            return list(record.tunnels.values())

    async def amend(self, change: Callable[[Record], dict[str, Any]]) -> Record:
        async with self._turn():
            if changes := change(self._ours()):
                await self._write(**changes)
            return self.record

    async def set_hatch(self, claim: Claim, is_open: bool) -> None:
        async with self._turn():
            await self._check(claim)
            if (hatch := self.record.incarnation * is_open) != self.record.hatch:
                await self._write(hatch=hatch)
            if self.instance:
                self.instance.egress.hatch.turn_away()

    async def tend(self) -> None:
        """Notice a container that has died, and suspend one that is idle."""
        if self._lock.locked() or not self.instance:
            return
        if (lazy := (container := self.instance.container).lazy) and lazy.loaded.done() and container.alive:
            container.finish_loading()
        if not container.alive or self.is_idle():
            await self.suspend_if_idle()

    async def suspend_if_idle(self, seconds: float = math.inf) -> None:
        async with self._turn():
            if self.instance and self.is_idle(seconds):
                self.touch()  # If this fails, it is tried again after another idle time.
                commands = await self.instance.guest.commands()
                if all(each.background or each.exit_code is not None for each in commands):
                    await self._suspend()

    def is_idle(self, seconds: float = math.inf) -> bool:
        """For its template's idle time, or for `seconds` if that is less. Never, if its template says so."""
        limit = self.record.template.idle_seconds
        unused = not (self._calls or self.requests) and time.monotonic() - self.used
        return limit > 0 and unused > min(limit, seconds)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._lock:
            if self.instance and not self.instance.container.alive:
                await self._fall_back(self.record.checkpoint, self.instance.container.cause_of_death())
            elif not self.instance:  # Another host may have had it meanwhile.
                self._record = record = await asyncio.to_thread(self._services.records.sandbox, self.id)
                if record and (record.state, record.host) == ("running", self._services.machine.id):
                    await (
                        self._end(state="deleted")
                        if record.unfinished
                        else self._fall_back(record.checkpoint, "Its host went down.", displaced=True)
                    )
            yield

    @asynccontextmanager
    async def _taking(self, manifest: Manifest, is_new: bool) -> AsyncIterator[None]:
        """Around the write that makes a stored checkpoint its head. A template's cannot be erased."""
        if not is_new or manifest.id.startswith("_"):
            yield
            return
        async with holding(self._services):
            if (await self._manifest(manifest.id)).erased:
                raise NotFound(f"The checkpoint {manifest.id} has been erased.")
            yield

    def _ours(self) -> Record:
        if self.record.state == "running" and not self.instance:
            raise Elsewhere(
                f"{self.id} runs on the host {self.record.host}. If that is dead, resume it with --force."
            )
        return self.record

    async def _check(self, claim: Claim) -> None:
        record = self._ours()
        if claim.incarnation not in (None, record.incarnation):
            raise RolledBack(
                f"{self.id} is at incarnation {record.incarnation}, not {claim.incarnation}. {record.notice}"
            )
        if claim.caller and claim.epoch != (highest := record.epochs.get(claim.caller, -1)):
            if claim.epoch < highest:
                raise Fenced(
                    f"{claim.caller} has moved on to epoch {highest}, so epoch {claim.epoch} is refused."
                )
            others = [each for each in record.epochs.items() if each[0] != claim.caller][-MAX_CALLERS:]
            await self._write(epochs=dict(others) | {claim.caller: claim.epoch})

    async def _wake(self) -> Instance:
        self.touch()
        return self.instance or await self._start(await self._manifest(self._ours().checkpoint))

    async def _wake_if_there_is_room(self) -> None:
        """After a change that has been made. These errors would have a router ask for it again."""
        with suppress(Full, Stopping):
            await self._wake()

    async def _start(self, manifest: Manifest) -> Instance:
        size = await self._services.starter.size(manifest)
        with self._services.capacity.place_for(self.record.template, size):
            instance = await self._launch(manifest)
        await self._run(instance)
        if instance.lost_processes:
            try:
                await instance.start_services()
            except Conflict as error:  # Its files are still worth having, and may be what needs mending.
                await self._write(notice=f"{self.record.notice} {error}")
        self.touch()
        return instance

    async def _launch(self, manifest: Manifest) -> Instance:
        """Start a container, and record that it is the sandbox."""
        record, starter = self.record, self._services.starter
        instance = await starter.start(manifest, record.template)
        changes: dict[str, Any] = {
            "state": "running",
            "host": self._services.machine.id,
            "container": instance.container.id,
            "displaced": False,
        }
        if reason := instance.lost_processes:
            # A new sandbox has no host yet, and nothing to lose. One that has just fallen back hears of both.
            earlier = f"{record.notice} " if record.container == "" and record.notice else ""
            changes["notice"] = (
                f"{earlier}It booted from the disk of {manifest.id}, without its processes. {reason}"
            )
            changes["incarnation"] = record.incarnation + bool(record.host)
            metrics.LOSSES.inc(bool(record.host))
        try:
            async with self._taking(manifest, is_new=not record.host):
                await self._write(**changes)
        except BaseException:
            await starter.destroy(instance)
            raise
        return instance

    async def _run(self, instance: Instance) -> None:
        record, self.instance, self._services.running[self.id] = self.record, instance, self
        routes = routes_for(self._services.gateways, record.template.gateways, record.mounts)
        instance.egress.hatch.is_open = lambda: self.record.hatch == self.record.incarnation
        await instance.egress.open(Destinations(record.template.egress), routes, self.touch)

    async def _suspend(self, displaced: bool = False) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        while self.requests and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        if self.instance:
            await self._checkpoint(then_suspend=True, displaced=displaced)

    async def _as_it_is_now(self) -> Manifest:
        """A suspended sandbox is at its last checkpoint already."""
        if self.instance:
            return await self._checkpoint()
        head = await self._manifest((record := self._ours()).checkpoint)
        # That may be its parent's or its template's: one that nothing new may start from, or with other egress.
        own = {"erased": False, "template": record.template, "mounts": record.mounts}
        if any(getattr(head, name) != value for name, value in own.items()):
            head = head.model_copy(update=own | {"id": new_checkpoint_id(self.id), "created": now()})
            await asyncio.to_thread(self._services.records.put_manifest, head)
            await self._write(checkpoint=head.id)
        return head

    async def _checkpoint(self, then_suspend: bool = False, displaced: bool = False) -> Manifest:
        instance, record = self.instance, self.record
        assert instance
        await self._see_calls_out(instance)
        head = await self._manifest(record.checkpoint)
        facts = {
            "template": record.template,
            "mounts": record.mounts,
            "template_layers": head.template_layers,
        }
        try:
            self._runs_on = not then_suspend
            async with holding(self._services) as hold:
                manifest = await instance.checkpoint(
                    Manifest(id=new_checkpoint_id(self.id), layers=[], **facts), hold.condemned, then_suspend
                )
                crashpoints.reach("chunks_stored")
                await hold.publish(manifest)
            crashpoints.reach("manifest_stored")
            state = "suspended" if then_suspend else "running"
            await self._write(checkpoint=manifest.id, state=state, unfinished=False, displaced=displaced)
            crashpoints.reach("recorded")
        except BaseException:
            instance.thaw()
            raise
        finally:
            self._runs_on = False
        instance.container.build_on_checkpoint()
        if then_suspend:
            await self._destroy()
        if then_suspend and not displaced:
            await asyncio.to_thread(self._services.cache.warm, manifest.layers[-1])
        return manifest

    async def _see_calls_out(self, instance: Instance) -> None:
        while self._calls:
            with suppress(Unavailable):
                await instance.guest.quiesce()
            await asyncio.sleep(0.002)

    async def _fall_back(self, checkpoint: str, why: str, **changes: Any) -> None:
        await self._end(**self.record.fallen_back(checkpoint, why), **changes)
        metrics.LOSSES.inc()
        log.warning("%s: %s", self.id, self.record.notice)

    async def _end(self, **changes: Any) -> None:
        await self._write(**changes)
        await self._destroy()

    async def _destroy(self) -> None:
        instance, self.instance = self.instance, None
        if instance:
            del self._services.running[self.id]
            await self._see_calls_out(instance)
            await self._services.starter.destroy(instance)

    async def _write(self, **changes: Any) -> None:
        assert self._record
        records, wanted = self._services.records, self._record.model_copy(update=changes)
        try:
            self._record = await asyncio.to_thread(records.advance, wanted)
        except Conflict:
            found = await asyncio.to_thread(records.sandbox, self.id)
            if not (found and self.instance and found.container == self.instance.container.id):
                await self._destroy()  # What runs here is no longer the sandbox.
                raise
            # It was a write of our own, which landed although it seemed to fail.
            self._record = await asyncio.to_thread(
                records.advance, wanted.model_copy(update={"version": found.version})
            )

    async def _manifest(self, id: str) -> Manifest:
        return await asyncio.to_thread(self._services.records.manifest, id)
