"""Events made by hand, and writing them to the trajectory topic as an executor would."""

import asyncio
from collections import Counter
from itertools import count

from perennial.core import events as e
from perennial.core.messages import Notice
from perennial.log.cursor import stamp
from perennial.tasks import now_ms

_numbers = count(1)


def event(body, agent="ada", time=None, **envelope):
    time = now_ms() if time is None else time
    return e.Event(agent=agent, seq=next(_numbers), type=body.type, time=time, body=body, **envelope)


def answered(tokens=0, usd=None, calls=(), **envelope):
    body = e.ModelAnswered(
        step="s", attempt=1, calls=tuple(e.ToolCall(name=n, arguments=a) for n, a in calls)
    )
    return event(body, usage=e.Usage(input_tokens=tokens, usd=usd), steps=1, **envelope)


def finished(text, status="ok", **envelope):
    return event(e.ToolFinished(step="s", attempt=1, call=0, status=status, text=text), **envelope)


def started(step, **envelope):
    return event(e.ToolStarted(step=step, attempt=1, call=0, name="build", recovery="report"), **envelope)


def received(source=None, hops=0, **envelope):
    return event(e.MessageReceived(id="m", text="hi", sent_at=0, source=source, hops=hops), **envelope)


def asked(arguments="{}", **envelope):
    return event(
        e.ApprovalRequested(call=0, name="refund", arguments=arguments, why="It always asks."), **envelope
    )


class Trajectory:
    """`tokens` is the sum over all that it has written."""

    def __init__(self, deployment):
        self._deployment, self._written = deployment, Counter()
        self.tokens = 0

    async def write(self, *events):
        kafka, topics = self._deployment.kafka, self._deployment.topics
        encode, sent = await kafka.encoder(e.Event, topics.trajectory), []
        for each in events:
            partition = topics.partition_of(each.agent)
            if not self._written[partition]:
                sent.append(kafka.sender.send(topics.trajectory, None, None, partition, stamp(1, 0)))
            self._written[partition] += 1
            headers = stamp(1, self._written[partition])
            sent.append(
                kafka.sender.send(topics.trajectory, each.agent.encode(), encode(each), partition, headers)
            )
            self.tokens += each.usage.input_tokens if each.usage else 0
        await asyncio.gather(*sent)

    async def notices(self):
        records = await self._deployment.records(self._deployment.topics.notices)
        return [await self._deployment.kafka.codec.decode(Notice, record.value()) for record in records]
