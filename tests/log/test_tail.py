import asyncio

from perennial.log.tail import FEED_RECORDS, Feed
from tests.waiting import until


async def test_a_feed_stops_fetching_while_its_reader_is_behind_and_skips_nothing(deployment):
    kafka, count = deployment.kafka, 4 * FEED_RECORDS
    await asyncio.gather(*(kafka.sender.send(kafka.topics.inbox, None, b"%d" % n, 0) for n in range(count)))

    with Feed(kafka.tail, kafka.topics.inbox, 0, 3) as feed:
        await until(lambda: feed._reading.stopped)
        assert len(feed._records) < 2 * FEED_RECORDS
        taken = [int(record.value()) async for batch in feed.until(count - 3) for record in batch]
    assert taken == list(range(3, 3 + len(taken)))
    assert len(taken) >= count - 6
