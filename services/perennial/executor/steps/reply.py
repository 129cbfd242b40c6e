"""Sending a turn's answer, or its failure, to the topics named in `reply_to`, and to the agents that asked."""

import asyncio
import logging
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from perennial.core.askers import ending_in
from perennial.core.errors import PerennialError
from perennial.core.events import ReplyFinished, ReplyStarted
from perennial.core.messages import Reply
from perennial.core.suspects import PARK_AT_CRASHES
from perennial.core.text import shorten
from perennial.executor.steps.colleagues import Colleagues
from perennial.executor.steps.work import Result, Work
from perennial.log.kafka import Kafka
from perennial.tasks import patiently, together

log = logging.getLogger(__name__)

_LISTED = 200  # Of each kind, so that the outcome of a turn that took in a flood still fits in an event.


class Replies:
    """`allowed` are topic names or patterns, such as `replies.*`."""

    def __init__(self, kafka: Kafka, allowed: Sequence[str], colleagues: Colleagues) -> None:
        topics, self._colleagues = kafka.topics, colleagues
        self._kafka, self._allowed = kafka, (topics.replies, *allowed)
        self._ours = {topics.inbox, topics.trajectory, topics.commands, topics.control, topics.dead_letter}

    async def perform(self, work: Work, intent: ReplyStarted) -> Result:
        if intent.attempt > PARK_AT_CRASHES:
            reason = f"No reply was sent, after {PARK_AT_CRASHES} attempts that were interrupted."
            return ReplyFinished(step=intent.step, attempt=intent.attempt, refused=(reason,)), None
        askers, sends = await work.transcript.askers(work.state), []
        if askers.ending and (end := ending_in(askers.ending.body)):
            agents = (message for message in askers.answered if message.wants_answer)
            await together(self._colleagues.answer(work.state, message, end) for message in agents)
        for message in askers.answered:
            if message.reply_to and (ending := askers.ending) and (end := ending_in(ending.body)):
                reply = Reply(
                    message_id=message.id,
                    agent=ending.agent,
                    status=end.status,
                    text=end.text,
                    event=ending.id,
                )
                sends.append((message.reply_to, reply))
        refusals = await asyncio.gather(*(self.send(topic, reply) for topic, reply in sends))
        sent = tuple(
            reply.message_id for (_, reply), refusal in zip(sends, refusals, strict=True) if not refusal
        )
        refused = tuple(shorten(refusal, 500) for refusal in refusals if refusal)
        return ReplyFinished(
            step=intent.step, attempt=intent.attempt, sent=sent[:_LISTED], refused=refused[:_LISTED]
        ), None

    async def send(self, topic: str, reply: Reply) -> str | None:
        """Returns why not, if it cannot be sent. An outage is waited out."""
        try:
            if not self._allows(topic):
                raise PerennialError(f"{topic!r} is not in PERENNIAL_REPLY_TOPICS.")
            await patiently(lambda: self._kafka.send(topic, reply.message_id.encode(), reply))
        except PerennialError as error:
            refusal = f"No reply to {reply.message_id!r}: {error}"
            log.warning("%s: %s", reply.agent, refusal)
            return refusal
        return None

    def _allows(self, topic: str) -> bool:
        is_topic = re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) and not topic.startswith("_")
        return (
            bool(is_topic)
            and topic not in self._ours
            and any(fnmatchcase(topic, each) for each in self._allowed)
        )
