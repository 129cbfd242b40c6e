import asyncio
from collections import Counter
from dataclasses import fields

import pytest

from perennial.core.events import ReplyFinished, ReplyStarted
from perennial.executor.attempts import CROWDED, STARTS_A_ROUND, STARTS_WHEN_CROWDED, Attempt, Attempts


class Replies:
    """Notes the round of the event loop in which each step began."""

    def __init__(self):
        self.round, self.began = 0, {}

    async def perform(self, work, intent):
        self.began[intent.step] = self.round
        return ReplyFinished(step=intent.step, attempt=1), None


def committed(count):
    attempts = Attempts(
        **dict.fromkeys(each.name for each in fields(Attempts)) | {"replies": Replies(), "limit": 1}
    )
    batch = [Attempt(ReplyStarted(step=str(n), attempt=1), None, lambda *_: None) for n in range(count)]
    for attempt in batch:
        attempts.open(attempt)
        attempts.start(attempt)
    return attempts, batch


async def finish(attempts):
    while attempts.count:
        attempts.replies.round += 1
        await asyncio.sleep(0)
    return attempts.replies.began


@pytest.mark.parametrize(
    ("count", "at_first"), [(CROWDED, STARTS_A_ROUND), (2 * CROWDED, STARTS_WHEN_CROWDED)]
)
async def test_a_large_commit_starts_in_order_over_many_rounds(count, at_first):
    began = await finish(committed(count)[0])

    assert list(began) == [str(n) for n in range(count)]
    assert Counter(began.values())[began["0"]] == at_first


async def test_an_attempt_that_is_ended_before_its_round_never_begins():
    attempts, batch = committed(CROWDED)
    attempts.interrupt(batch[-1], "It was killed.")

    assert list(await finish(attempts)) == [attempt.intent.step for attempt in batch[:-1]]
