import math

import pytest

from perennial.history.packs import PackBuilder, Packs
from perennial.history.snapshots import Snapshots
from perennial.log.cursor import Cursor
from perennial.store import Lost, Store


class Counting(Store):
    reads = 0

    async def get_range(self, *where):
        self.reads += 1
        return await super().get_range(*where)


async def packed(store, blocks, first=1):
    """An agent's forest after this many packs, each with three of its events."""
    packs, forest = Packs(store, "packs"), []
    for number in range(blocks):
        builder, start = PackBuilder(str(number)), first + 3 * number
        forest = builder.add(
            forest, start, [b"%d" % seq for seq in range(start, start + 3)], b"after %d" % (start + 2)
        )
        await packs.put(builder)
    return packs, forest


@pytest.mark.parametrize("blocks", [1, 2, 7, 12])
async def test_every_range_of_events_and_every_state_can_be_found(blocks):
    packs, forest = await packed(Store.in_memory(), blocks, first=5)
    seqs = range(5, 5 + 3 * blocks)
    for first in seqs:
        for last in seqs[first - 5 :: 4]:
            assert await packs.events(forest, first, last) == [b"%d" % seq for seq in range(first, last + 1)]
        whole = first - (first - 4) % 3
        assert await packs.state_at_or_before(forest, first) == (
            (whole, b"after %d" % whole) if whole > 4 else None
        )


async def test_reads_grow_with_the_logarithm_of_the_history():
    store = Counting.in_memory()
    packs, forest = await packed(store, 1000)
    assert len(forest) <= math.log2(1000) + 1

    await packs.state_at_or_before(forest, 3000)
    assert store.reads == 1
    for seq in range(1, 3000, 97):
        store.reads = 0
        assert await packs.events(forest, seq, seq) == [b"%d" % seq]
        assert store.reads <= math.log2(1000) + 1


async def test_a_second_walk_to_the_same_place_reads_only_its_end():
    store = Counting.in_memory()
    packs, forest = await packed(store, 64)
    await packs.events(forest, 1, 1)
    assert store.reads == 7

    store.reads = 0
    assert await packs.events(forest, 2, 2) == [b"2"]
    assert await packs.state_at_or_before(forest, 4) == (3, b"after 3")
    assert store.reads == 2


async def test_one_read_gives_a_state_and_the_last_events_of_as_many_agents_as_there_is_room_for(monkeypatch):
    store = Counting.in_memory()
    packs, forest = await packed(store, 3)
    monkeypatch.setattr("perennial.history.packs._AHEAD_BYTES", forest[-1].event_bytes)
    assert await packs.latest_state(forest) == b"after 9"
    assert (await packs.events(forest, 8, 9), store.reads) == ([b"8", b"9"], 1)

    assert [await packs.latest_state(each) for each in (forest, forest[:1])] == [b"after 9", b"after 6"]
    assert (await packs.events(forest, 8, 9), store.reads) == ([b"8", b"9"], 4)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-5], lambda data: data[:-8] + bytes(8), lambda data: b""]
)
async def test_a_damaged_pack_is_never_read_as_events(tmp_path, damage):
    packs, forest = await packed(Store.open(str(tmp_path)), 1)
    file = tmp_path / "packs" / "0.pack"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(Lost, match=r"packs/0\.pack"):
        await packs.events(forest, 1, 3)


async def test_snapshots_add_up_to_the_whole_directory_in_few_files(tmp_path):
    snapshots, directory, base = Snapshots(Store.open(str(tmp_path)), "p"), {}, ""
    for number in range(1, 65):
        changed = {f"agent{number}": b"first", f"agent{number // 2}": b"at %d" % number}
        await snapshots.publish(f"{number:04}", base, Cursor(number, 1, number, {"inbox": 7}), changed)
        if base:
            await snapshots.delete_before(base)
        directory, base = directory | changed, f"{number:04}"

    snapshot, found = await snapshots.latest()
    assert (snapshot.cursor, found) == (Cursor(64, 1, 64, {"inbox": 7}), directory)
    assert len(list(tmp_path.glob("p/*/*"))) < 12

    (tmp_path / "p/snapshots/0064").write_bytes(b"damaged")
    assert (await snapshots.latest())[0].name == "0063"
