"""`verify` can fail: each test writes a log that breaks one promise."""

import pytest

from perennial.audit import verify
from perennial.core import events as e
from perennial.core.ids import event_id
from perennial.log.cursor import stamp


class Forger:
    def __init__(self, deployment):
        self.deployment, self.agent = deployment, deployment.agent_on(0)
        self.seq = self.n = 0

    async def write(self, body, seq=None, inbox=None, parent=None):
        kafka, topic = self.deployment.kafka, self.deployment.topics.trajectory
        if not self.n:
            await kafka.sender.send(topic, None, None, 0, stamp(1, 0))
        self.seq, self.n = seq or self.seq + 1, self.n + 1
        parent = parent or (event_id(self.agent, self.seq - 1) if self.seq > 1 else None)
        event = e.Event(agent=self.agent, seq=self.seq, parent=parent, type=body.type, time=0, body=body)
        value = (await kafka.encoder(e.Event, topic))(event)
        await kafka.sender.send(
            topic, self.agent.encode(), value, 0, stamp(1, self.n, inbox and {"inbox": inbox})
        )

    async def inbox(self, *ids, agent=None):
        for id in ids:
            await self.deployment.produce(agent or self.agent, f'{{"text": "hi", "id": "{id}"}}', partition=0)

    async def receive(self, id, inbox, text="hi"):
        await self.write(e.MessageReceived(id=id, text=text, sent_at=0), inbox=inbox)

    async def start(self, recovery, attempt=1, step=1):
        step = event_id(self.agent, step)
        await self.write(e.ToolStarted(step=step, attempt=attempt, call=0, name="refund", recovery=recovery))

    async def interrupt(self):
        await self.write(e.StepInterrupted(step=event_id(self.agent, 1), attempt=1, reason=""))


async def lost(log):
    await log.inbox("a", "b")
    await log.receive("b", inbox=2)


async def twice(log):
    await log.inbox("a", "a")
    await log.receive("a", inbox=1)
    await log.receive("a", inbox=2)


async def reordered(log):
    await log.inbox("a", "b")
    await log.receive("b", inbox=2)
    await log.receive("a", inbox=1)


async def altered(log):
    await log.inbox("a")
    await log.receive("a", inbox=1, text="something else")


async def invented(log):
    await log.receive("a", inbox=1)


async def never_forwarded(log):
    await log.inbox("a", agent=log.deployment.agent_on(1))
    await log.write(e.Resumed(), inbox=1)


async def two_writers(log):
    await log.write(e.Resumed())
    await log.write(e.Resumed(), seq=1)


async def orphan(log):
    await log.write(e.Forked(request="r"), seq=5, parent="nobody@4")


async def repeated(log):
    await log.start("report")
    await log.interrupt()
    await log.start("retry", attempt=2)


async def overlapped(log):
    await log.start("retry")
    await log.start("retry", attempt=2)


async def renamed(log):
    await log.start("report")
    await log.start("report", step=2)


async def unannounced(log):
    await log.write(e.ToolFinished(step="ada@1", attempt=1, call=0, status="ok", text=""))


@pytest.mark.parametrize(
    ("forge", "promise", "words"),
    [
        (lost, 1, "did not record it"),
        (twice, 1, "received twice"),
        (reordered, 1, "out of order"),
        (altered, 1, "differs from the inbox record"),
        (invented, 1, "has no record at offset 0"),
        (never_forwarded, 1, "was not forwarded"),
        (two_writers, 2, "the head was at 1"),
        (orphan, 2, "is not in the log"),
        (repeated, 3, "not safe to repeat"),
        (overlapped, 3, "still open"),
        (renamed, 3, "as two steps"),
        (unannounced, 3, "was not open"),
    ],
)
async def test_a_broken_promise_is_found(deployment, forge, promise, words):
    await forge(Forger(deployment))
    violations = (await verify(deployment.settings)).violations
    assert {violation.promise for violation in violations} == {promise}
    assert words in violations[0].what


async def test_a_retry_a_duplicate_and_a_message_that_is_still_waiting_are_no_violation(deployment):
    log = Forger(deployment)
    await log.start("retry")
    await log.interrupt()
    await log.start("retry", attempt=2)
    await log.inbox("a", "a", "b", "c")
    await log.receive("a", inbox=1)
    await log.receive("b", inbox=3)

    report = await deployment.verified()
    assert (report.steps, report.messages, report.duplicates, report.pending) == (1, 2, 1, 1)
