"""The fencing rule, and a writer that lives by it, on a real broker."""

import asyncio

import pytest

from perennial.log.cursor import Cursor, stamp
from perennial.log.writer import Journal, Replaced, Writer


async def put(deployment, epoch, n, positions=None):
    await deployment.kafka.sender.send(
        deployment.topics.trajectory, b"k", b"%d.%d" % (epoch, n), 0, stamp(epoch, n, positions)
    )


async def accepted(deployment):
    cursor = Cursor()
    return [
        r.value() for r in await deployment.records(deployment.topics.trajectory) if cursor.accept(r)
    ], cursor


@pytest.fixture
async def journal(deployment):
    journal = Journal(deployment.settings, deployment.topics.trajectory)
    yield journal
    await journal.close()


async def test_only_a_higher_claim_or_the_next_record_of_the_epoch_is_accepted(deployment):
    await put(deployment, 0, 1)
    await deployment.kafka.sender.send(deployment.topics.trajectory, b"k", b"no stamp", 0)
    for epoch, n in (1, 0), (1, 1), (1, 1), (1, 0), (1, 3), (3, 1), (2, 0), (1, 2), (2, 1):
        await put(deployment, epoch, n, {"inbox": 10 * epoch + n})
    await put(deployment, 1, 2, {"inbox": 99})

    assert await accepted(deployment) == ([b"1.0", b"1.1", b"2.0", b"2.1"], Cursor(12, 2, 1, {"inbox": 21}))


async def test_of_two_claims_to_one_epoch_only_the_first_stands(deployment, journal):
    await put(deployment, 1, 0)
    with pytest.raises(Replaced, match="another executor claimed it"):
        await Writer(journal, 0, Cursor(), list).claim()


async def test_a_writer_commits_in_order_and_nothing_after_it_is_replaced(deployment, journal):
    committed = []
    writer = Writer(journal, 0, Cursor(), committed.extend)
    await writer.claim()
    for n in range(100):
        writer.append(b"k", b"mine", n, None)
    await writer.catch_up()
    assert committed == list(range(100))

    # The rival's claim lands while this writer's loop is stopped, so it appends without knowing.
    journal.eager.produce(journal.topic, partition=0, headers=stamp(2, 0))
    writer.append(b"k", b"too late", 100, None)
    with pytest.raises(Replaced):
        await writer.catch_up()
    await asyncio.to_thread(journal.eager.flush)

    assert committed == list(range(100))
    assert (await deployment.records(journal.topic))[-1].value() == b"too late"
    assert b"too late" not in (await accepted(deployment))[0]


async def test_records_keep_their_order_while_a_writer_moves_between_producers(journal):
    committed, used = [], set()
    writer = Writer(journal, 0, Cursor(), committed.extend)
    await writer.claim()
    for n in range(300):
        journal.busy ^= {"another writer"}
        writer.append(b"k", b"mine", n, None)
        used.add(writer._producer is journal.eager)
        await (writer.catch_up() if n % 25 == 0 else asyncio.sleep(0.0005))
    await writer.catch_up()
    assert (committed, used) == (list(range(300)), {True, False})


async def test_a_writer_that_loses_one_record_commits_none_after_it(deployment, journal):
    committed = []
    writer = Writer(journal, 0, Cursor(), committed.extend)
    await writer.claim()
    await put(deployment, 1, 2)
    with pytest.raises(Replaced, match="lost on its way"):
        await asyncio.wait_for(writer.watch(), 10)
    assert committed == []


async def test_a_writer_that_loses_the_end_of_a_batch_finds_out(journal, monkeypatch):
    monkeypatch.setattr("perennial.log.writer.SILENCE_SECONDS", 0.1)
    writer = Writer(journal, 0, Cursor(), list)
    await writer.claim()
    writer.append(b"k", b"lost", 1, None)
    writer._unsent.clear()
    with pytest.raises(Replaced, match="lost on its way"):
        await asyncio.wait_for(writer.watch(), 10)
