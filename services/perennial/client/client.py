"""The client."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

from perennial.authoring.model import Model
from perennial.client import watch
from perennial.client.access import Access
from perennial.client.compose import Attachments, compose
from perennial.client.dead_letters import DeadLetters
from perennial.client.erasure import Eraser
from perennial.client.export import Exporter
from perennial.client.harnesses import Harnesses
from perennial.client.prompts import render_at
from perennial.client.references import check_agent
from perennial.client.schedules import Schedules
from perennial.client.signals import Signals
from perennial.client.supervision import Supervision
from perennial.client.visitors import Visitors
from perennial.core import ids
from perennial.core.errors import NoAnswer, NotFound, PerennialError, Unavailable
from perennial.core.events import Event, Mode, ModelChanged, TurnEnded
from perennial.core.fold import fork_of
from perennial.core.messages import Fork
from perennial.history.directory import Summary
from perennial.history.live import Live, Words
from perennial.settings import Settings

_EXCUSE_SECONDS = 2


class Client(Supervision, Schedules, Visitors, Signals, Harnesses, Exporter, Eraser, DeadLetters, Access):
    """Use it with `async with`. Keyword arguments override the `PERENNIAL_*` settings of the same names.

    With a `url` and a `token` it goes through that gateway, unless it is given `kafka=`.
    """

    def __new__(cls, **settings: Any) -> "Client":
        if cls is Client and "kafka" not in settings and Settings.load(use_dev=False, **settings).url:
            from perennial.client.remote import Remote

            return super().__new__(Remote)
        return super().__new__(cls)

    async def send(
        self,
        agent: str,
        text: str,
        *,
        id: str | None = None,
        definition: str | None = None,
        mode: Mode = "steer",
        source: str | None = None,
        reply_to: str | None = None,
        deliver_at: datetime | None = None,
        data: Any = None,
        attachments: Attachments = (),
    ) -> str:
        """Returns the message's ID once Kafka has it. Sending the same `id` again is safe."""
        check_agent(agent)
        if deliver_at and not deliver_at.tzinfo:
            raise PerennialError("`deliver_at` needs a time zone.")
        when = deliver_at and int(deliver_at.timestamp() * 1000)
        fields = {
            "definition": definition,
            "mode": mode,
            "source": source,
            "reply_to": reply_to,
            "deliver_at": when,
        }
        message = compose(text, id, data, attachments, **fields)
        await self._deliver(agent, message)
        return message.id or ""

    async def answer(self, agent: str, message_id: str, *, timeout: float | None = 600) -> str:
        """Wait for the turn that takes in a message. Raises NoAnswer if it fails, or is not over in time."""
        try:
            ending = await asyncio.wait_for(self._ending(agent, message_id), timeout)
        except TimeoutError:
            why = "It has not been received. Is an executor running?"
            with suppress(NotFound, Unavailable, TimeoutError):
                summary = await asyncio.wait_for(self.agent(agent), _EXCUSE_SECONDS)
                why = f"It is {summary.status}. {summary.reason}"
            raise NoAnswer(f"{agent} did not answer within {timeout:g} s. {why}".strip()) from None
        if ending.status != "answered":
            raise NoAnswer(
                f"{agent}'s turn {'failed' if ending.status == 'failed' else 'was ended'}. {ending.text}"
            )
        return ending.text

    async def ask(self, agent: str, text: str, *, timeout: float | None = 600, **message: Any) -> str:
        """`send`, then `answer`."""
        return await self.answer(agent, await self.send(agent, text, **message), timeout=timeout)

    async def agent(self, agent: str) -> Summary:
        check_agent(agent)
        return Summary.of(await self._state(agent))

    async def agents(self) -> list[Summary]:
        """All of them, by ID."""
        return await self._summaries()

    async def events(self, agent: str, *, after: int = 0) -> AsyncIterator[Event]:
        """The trajectory so far, or up to `agent@seq`. A fork's starts with the events that it inherits."""
        state = await self._state(agent)
        async for event in self._history.events(state.agent, after + 1, state.seq):
            yield event

    async def follow(self, agent: str, *, after: int = 0) -> AsyncGenerator[Event | Words]:
        """Each event after `after`, for ever, with the model's words as they stream in."""
        check_agent(agent)
        async with (
            Live(self._redis, self._history.namespace).listen(agent) as listener,
            aclosing(watch.events_and_words(self._history, agent, after, listener)) as stream,
        ):
            async for item in stream:
                yield item

    async def prompt(self, event_or_agent: str) -> dict[str, Any]:
        """The request at an event. At a `model_called` event it is exactly the one that the model was sent."""
        state = await self._state(event_or_agent)
        store = await self._keyring.store_of(state)
        rendered = await render_at(state, partial(self._history.events, state.agent), store)
        return dict(json.loads(rendered.request))

    async def fork(
        self,
        event_or_agent: str,
        new_agent: str,
        *,
        model: str | None = None,
        continues: bool = False,
        timeout: float = 30,
    ) -> str:
        """Start `new_agent` from any event, and return the ID of its first. Nothing is copied.

        It waits for a message, or with `continues` calls the model at once.
        """
        check_agent(new_agent)
        parent = await self._state(event_or_agent)
        if ids.tenant_of(new_agent) != ids.tenant_of(parent.agent):
            raise PerennialError(
                f"A fork stays in its parent's tenant, so {parent.agent} cannot become {new_agent}."
            )
        if problem := parent.unreadable or parent.erased:
            raise PerennialError(f"{parent.agent} cannot be forked. {problem}")
        heard = await self._kafka.end(self._kafka.topics.control, 0)
        body = fork_of(parent, uuid4().hex, model and Model(model).name, continues, heard)
        await self._command(
            new_agent, Fork(parent=ids.event_id(parent.agent, parent.seq), event=body, family=parent.family)
        )
        try:
            first = await asyncio.wait_for(watch.first_event(self._history, new_agent), timeout)
        except TimeoutError:
            raise Unavailable(
                f"No executor made {new_agent} within {timeout:g} s. The next one to run will."
            ) from None
        if first.body != body:
            raise PerennialError(f"The ID {new_agent} is in use. Choose another for the fork.")
        return first.id

    async def set_model(self, agent: str, model: str | None) -> None:
        """From its next call on, the agent uses this model, or with None its definition's own."""
        await self._command((await self.agent(agent)).id, ModelChanged(model=model and Model(model).name))

    async def _ending(self, agent: str, message_id: str) -> TurnEnded:
        return await watch.ending_of(self._history, agent, message_id)
