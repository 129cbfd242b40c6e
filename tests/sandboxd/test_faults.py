"""sandboxd killed, hosts lost, and a damaged store."""

import asyncio
import os
import shutil
import signal
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest

from sandboxd import Conflict, Corrupt, Full, NotFound, RolledBack, SandboxError, Unavailable
from sandboxd.errors import from_answer
from sandboxd.runtime import linux, volume
from sandboxd.runtime.cgroup import Cgroup
from sandboxd.storage import garbage
from sandboxd.storage.chunks import Chunks
from sandboxd.storage.records import Manifest, Record, Records
from sandboxd.storage.store import Store
from tests.hosts import Daemon, remembered, store_with_tiny, tiny_template
from tests.waiting import until

# 48 MB that only its memory holds, which is enough to be loaded lazily. It prints their checksum for each line.
HOARDER = 'all=$(head -c 36000000 /dev/urandom | base64); while read -r _; do echo "$all" | md5sum; done'


async def checksum(box):
    command = await box.start(HOARDER, id="hoarder", stdin=True, background=True)
    offset = len((await command.read()).stdout)
    await command.write(b"\n")
    return (await command.read(offset, wait=60)).stdout


def processes(daemon):
    return [pid for each in daemon.containers() for pid in Cgroup(f"sandboxd-{daemon.id}/{each}").pids()]


@pytest.mark.parametrize("action", ["checkpoint", "suspend"])
@pytest.mark.parametrize(
    "phase", ["frozen", "dumping", "dumped", "chunks_stored", "manifest_stored", "recorded"]
)
async def test_sandboxd_is_killed_in_each_phase_of_a_checkpoint_and_nothing_is_lost(
    own_daemon, phase, action
):
    # A kill that comes too late for the dump must still come before the end.
    daemon = own_daemon(SANDBOXD_CRASH_AT="dumped" if phase == "dumping" else phase)
    async with daemon.client(patience=0) as client:
        box = await client.create("tiny")
        await remembered(box, "a")
        await box.write("file", "kept")
        doomed = asyncio.create_task(getattr(box, action)())
        if phase == "dumping":
            while not (doomed.done() or any(daemon.home.glob("state/containers/*/work/dump.log"))):
                await asyncio.sleep(0.001)
            daemon.kill()
        with pytest.raises(Unavailable):
            await doomed
        assert daemon.process.wait(60) == -signal.SIGKILL

        daemon.start(SANDBOXD_CRASH_AT="")
        assert (await remembered(box, "b"), await box.read("file")) == ("ab", b"kept")
        [fork] = await box.fork()
        assert (await remembered(fork, "c"), (await box.describe()).incarnation) == ("abc", 1)
        await box.delete()
        await fork.delete()


async def test_a_reader_outlasts_a_restart_and_a_clean_stop_suspends(own_daemon):
    daemon = own_daemon()
    async with daemon.client() as client:
        box = await client.create("tiny")
        command = await box.start("cat", stdin=True)
        following = asyncio.create_task(command.result())
        await command.write(b"one ")
        for end in daemon.kill, daemon.stop:
            await asyncio.to_thread(end)
            await asyncio.to_thread(daemon.start)
            await command.write(b"more ")
        await command.write(b"", close=True)
        assert (await following).stdout == b"one more more "
        await box.delete()


@pytest.mark.parametrize("host_too", [False, True])
async def test_a_sandbox_whose_processes_are_lost_comes_back_at_its_last_checkpoint(own_daemon, host_too):
    daemon = own_daemon()
    async with daemon.client() as client:
        box = await client.create("tiny")
        await remembered(box, "a")
        await box.checkpoint()
        await remembered(box, "b")
        if host_too:
            daemon.kill()
        for container in daemon.containers():
            Cgroup(f"sandboxd-{daemon.id}/{container}").kill()
        if host_too:
            daemon.start()

        async def noticed():
            """An init leaves its cgroup a moment before it is seen to have ended."""
            return (now := await box.describe()).incarnation == 2 and now

        now = await until(noticed)
        assert ("host went down" if host_too else "were killed") in now.notice
        assert await remembered(box) == "a"
        await box.delete()


@pytest.mark.parametrize("action", ["fork", "rebase"])
async def test_a_sandbox_that_fell_back_to_its_template_passes_on_its_own_egress(
    sandboxes, daemon, sandbox_store, action
):
    box, records = await sandboxes.create("tiny", egress=["own.example"]), Records(Store(str(sandbox_store)))
    Cgroup(f"sandboxd-{daemon.id}/{records.sandbox(box.id).container}").kill()

    async def fell_back():
        return (await box.describe()).state == "suspended"

    await until(fell_back)
    [heir] = await box.fork() if action == "fork" else [await box.rebase()]
    assert records.sandbox(heir.id).template.egress == ("own.example",)


async def test_a_second_host_with_an_empty_disk_resumes_lazily_from_s3(own_daemon, s3, tmp_path, http):
    first, second = (
        own_daemon(f"{s3.url}/{tmp_path.name}", SANDBOXD_LAZY_LOADING="1", **s3.env) for _ in range(2)
    )
    async with first.client() as there, second.client() as here:
        await there.build(tiny_template(tmp_path))
        box = await there.create("tiny")
        before = await checksum(box)
        await box.write("file", "kept")
        await box.suspend()

        box = here.sandbox(box.id)
        assert (await box.read("file"), await checksum(box)) == (b"kept", before)
        assert (await box.checkpoint()).stored_bytes < 5_000_000
        assert (await box.describe()).incarnation == 1
        last = (await box.describe()).checkpoint
        await here.erase([box.id])
        with pytest.raises(NotFound, match="no checkpoint"):
            await here.create(checkpoint=last)
    async with http.get(
        f"{second.url}/metrics", headers={"Authorization": f"Bearer {second.token}"}
    ) as response:
        assert 'sandboxd_start_seconds_count{how="lazy"} 1.0' in await response.text()


async def test_a_host_that_was_taken_for_dead_cannot_overwrite_its_successor(
    own_daemon, sandboxes, sandbox_store
):
    stale = own_daemon()
    async with stale.client() as client:
        old = await client.create("tiny")
        await remembered(old, "a")
        await old.checkpoint()
        new = sandboxes.sandbox(old.id)
        with pytest.raises(Conflict, match="--force"):
            await new.run("true")
        stale.process.signal("SIGSTOP")
        assert (await new.resume(force=True)).incarnation == 2
        (sandbox_store / f"v1/taken/{stale.id}/{old.id}").unlink()  # So that it has no warning.
        stale.process.signal("SIGCONT")
        await remembered(new, "b")
        head = await new.checkpoint()

        with pytest.raises(Conflict, match="Another host"):
            await old.checkpoint()
        assert processes(stale) == []
        assert (await new.describe()).checkpoint == head.id


@pytest.mark.parametrize("part", ["disk", "memory", "lazy memory"])
async def test_a_corrupt_chunk_is_detected_and_never_restored(box, own_daemon, sandbox_store, part):
    await box.write("file", os.urandom(600_000))
    await remembered(box, "a")
    before = part == "lazy memory" and await checksum(box)
    chunks = Chunks(store := Store(str(sandbox_store)))
    manifest = Records(store).manifest((await box.suspend()).checkpoint)
    if part == "disk":
        name = chunks.get_listing(manifest.layers[-1])[-1][-1][0][0]
    else:
        extents = max(chunks.get_listing(manifest.memory).values(), key=lambda each: sum(e[2] for e in each))
        name = max(extents, key=lambda extent: extent[2] * bool(extent[0]))[0]
    good = chunks.get(name)
    chunks.put(name, good[:-1] + bytes([good[-1] ^ 1]))

    async with own_daemon(SANDBOXD_LAZY_LOADING="1").client() as client:
        box = client.sandbox(box.id)
        try:
            await box.resume()
        except Corrupt as error:
            assert name in str(error)
        else:
            assert before, "only a lazy restore can begin before it has met the chunk"

            async def stopped():
                return name in (await box.describe()).notice

            await until(stopped)
        finally:
            chunks.put(name, good)
        assert await remembered(box, "b") == "ab"
        assert not before or await checksum(box) == before
        await box.delete()


async def test_garbage_collection_keeps_what_can_be_restored_and_the_cache_stays_bounded(
    own_daemon, sandbox_store, tmp_path
):
    daemon = own_daemon(store_with_tiny(sandbox_store, tmp_path / "store"), SANDBOXD_CACHE_BYTES="1")
    records = Records(store := Store(str(tmp_path / "store")))

    def collect(days):
        garbage.collect(records, Chunks(store), timedelta(days=days), grace=timedelta(0))
        return (
            sum(path.stat().st_size for path in (tmp_path / "store").rglob("*") if path.is_file())
            // 10_000_000
        )

    async with daemon.client() as client:
        parent = await client.create("tiny")
        for _ in range(3):
            await parent.write("file", content := os.urandom(10_000_000))
            await parent.checkpoint()
        [fork] = await parent.fork()
        await fork.write("another", os.urandom(10_000_000))
        await fork.suspend()
        assert garbage.collect(records, Chunks(store), timedelta(0)) == 0
        assert collect(days=1) >= 4
        assert collect(days=0) == 2
        await parent.delete()
        assert collect(days=1) == 2

        await until(lambda: not any(daemon.home.glob("state/cache/whole/*")))
        assert await fork.read("file") == content
        await fork.delete()
        assert collect(days=1) == 0
        assert (await (await client.create("tiny")).run("echo whole")).text == "whole\n"


def test_an_old_checkpoint_can_be_restored_within_its_sandboxs_retention_or_while_one_is_at_it(tmp_path):
    records, template = Records(Store(str(tmp_path))), {"name": "any", "from": {"image": "any"}}
    for id, state, head in (
        ("live", "suspended", "live@2"),
        ("fork", "suspended", "gone@1"),
        ("gone", "deleted", "gone@2"),
    ):
        records.advance(Record(id=id, state=state, host="", checkpoint=head, template=template))

    def is_spared(id, retention):
        facts = {"id": id, "created": datetime.now(UTC) - timedelta(2), "layers": [], "template_layers": 0}
        return garbage.spares(records, Manifest(template=template, **facts), timedelta(retention))

    ids = "live@1", "live@2", "gone@1", "gone@2", "_any@1"
    assert [id for id in ids if is_spared(id, retention=3)] == ["live@1", "live@2", "gone@1"]
    assert [id for id in ids if is_spared(id, retention=1)] == ["live@2", "gone@1"]


async def test_a_checkpoint_that_the_store_refuses_leaves_the_sandbox_running(
    own_daemon, sandbox_store, tmp_path
):
    async with own_daemon(store_with_tiny(sandbox_store, tmp_path / "store")).client() as client:
        box = await client.create("tiny")
        await remembered(box, "a")
        await box.write("file", "kept")
        chunks = shutil.move(tmp_path / "store/v1/chunks", tmp_path / "away")
        (tmp_path / "store/v1/chunks").touch()
        with pytest.raises(Unavailable, match="object store failed"):
            await box.suspend()
        (tmp_path / "store/v1/chunks").unlink()
        shutil.move(chunks, tmp_path / "store/v1/chunks")
        await box.suspend()
        assert (await remembered(box, "b"), await box.read("file")) == ("ab", b"kept")


async def test_a_host_with_a_full_disk_says_so_and_serves_again_once_there_is_room(
    box, sandbox_store, tmp_path
):
    await remembered(box, "a")
    await box.suspend()
    (state := tmp_path / "state").mkdir()
    filler = state / "filler"

    def fill_up():
        with filler.open("wb") as file, suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, 64 << 20)

    with ExitStack() as undo:
        volume.mount_new(tmp_path / "disk.img", 64 << 20, state)
        undo.callback(linux.unmount, state)
        undo.callback((daemon := Daemon(tmp_path, sandbox_store).start()).stop)  # It looks for tracebacks.
        await until(lambda: any(state.glob("containers/*/root")))  # The spare disk, which it makes unasked.
        fill_up()

        async with daemon.client() as client:
            box = client.sandbox(box.id)
            with pytest.raises(Full, match="disk is full"):
                await box.resume()
            with pytest.raises(Unavailable, match="disk is full"):
                await box.write("file", bytes((1 << 20) + 1))
            filler.unlink()
            assert (await remembered(box, "b"), (await box.describe()).incarnation) == ("ab", 1)

            await box.run("truncate -s 4M large")
            await until(lambda: len(list(state.glob("containers/*/root"))) == 2)
            fill_up()
            with pytest.raises(Unavailable, match="host's disk is full"):
                await box.read("large")
            filler.unlink()
            await box.delete()


def test_an_error_that_only_a_newer_sandboxd_knows_is_taken_by_its_status():
    answer = b'{"error": "Newer", "message": "Why."}'
    kinds = [type(from_answer(status, answer)) for status in (400, 404, 409, 500, 503)]
    assert kinds == [SandboxError, NotFound, Conflict, SandboxError, Unavailable]


async def test_an_upload_that_is_cut_short_writes_nothing(box, daemon):
    _, writer = await asyncio.open_connection(*daemon.url.removeprefix("http://").split(":"))
    head = f"Host: h\r\nAuthorization: Bearer {daemon.token}\r\nContent-Length: 9"
    writer.write(f"PUT /v1/sandboxes/{box.id}/file?path=file HTTP/1.1\r\n{head}\r\n\r\nhalf".encode())
    writer.close()
    await writer.wait_closed()
    await box.checkpoint()
    assert (await box.entries(), "Traceback" in daemon.log) == ([], False)


async def test_a_write_that_landed_though_it_seemed_to_fail_costs_nothing(box, sandbox_store):
    await remembered(box, "a")
    records = Records(Store(str(sandbox_store)))
    records.advance(records.sandbox(box.id))
    await box.checkpoint()
    assert (await remembered(box, "b"), (await box.describe()).incarnation) == ("ab", 1)


async def test_a_reader_hears_of_a_rollback_that_ends_its_command(sandboxes, box):
    command = await sandboxes.sandbox(box.id, incarnation=1).start("echo up; sleep 600")
    await command.read(wait=20)
    following = asyncio.create_task(command.result())
    await box.roll_back()
    with pytest.raises(RolledBack):
        await following


async def test_a_sandbox_whose_making_was_cut_short_is_made_again(own_daemon, build):
    await build("{name: hooked, from: {template: tiny}, after_clone: echo ran >> log}")
    daemon = own_daemon(SANDBOXD_CRASH_AT="frozen")
    async with daemon.client(patience=0) as client:
        with pytest.raises(Unavailable):
            await client.create("hooked", id=(id := f"cut-{daemon.id}"))
        daemon.start(SANDBOXD_CRASH_AT="")
        assert id not in [each.id for each in await client.sandboxes()]
        box = await client.create("hooked", id=id)
        assert await box.read("log") == b"ran\n"
        await box.delete()
