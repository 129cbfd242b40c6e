"""An agent as it was just after any event."""

from functools import partial

import orjson

from perennial.client.approvals import pending_in
from perennial.client.event_json import to_json
from perennial.client.prompts import render_at
from perennial.client.schedules import timers_in
from perennial.core import events as e
from perennial.core.ids import event_id
from perennial.core.state import State
from perennial.gateway import wire
from perennial.gateway.pages import Pages
from perennial.history.directory import Summary
from perennial.history.reader import History

# How many waiting messages are shown, and how far away they, or a call's outcome, are looked for.
_SHOWN, _FARTHEST = 100, 10_000


class Moment:
    """`head` is the agent's latest state. At an event that a fork inherits, `state` is an ancestor's."""

    def __init__(self, history: History, pages: Pages, head: State, state: State) -> None:
        self._history, self._pages, self.head, self.state = history, pages, head, state

    async def event(self) -> e.Event:
        (event,) = [each async for each in self._pages.events(self.head, self.state.seq, self.state.seq)]
        return event

    async def describe(self) -> wire.State:
        state, computer = self.state, self.state.computer
        return wire.State(
            event=wire.Event(**to_json(await self.event())),
            agent=Summary.of(state),
            model=state.model,
            spent=wire.Spent(**state.spent.total._asdict()),
            prompt_tokens=state.prompt.likely,
            memory=[e.MemoryFile(name=name, text=text) for name, text in state.memory],
            timers=timers_in(state),
            inbox=await self._inbox(),
            approvals=pending_in(state),
            computer=wire.Computer(**computer._asdict()) if computer else None,
        )

    async def prompt(self) -> bytes:
        """A `wire.Prompt`, with the request's very bytes in it."""
        state, store = self.state, await self._history.keyring.store_of(self.head)
        await self._pages.read_ahead(self.head, state.is_made_of)
        request, call = await render_at(state, partial(self._pages.events, self.head), store)
        sent = bool(call and call.seq == state.seq)
        usage = await self._usage_of(call) if call and sent else None
        prompt = wire.Prompt(
            event=event_id(state.agent, state.seq),
            request={},
            sent=sent,
            call=call.id if call else None,
            tokens=usage.input_tokens if usage else state.prompt.likely,
            usage=usage,
        )
        return orjson.dumps(prompt.model_dump() | {"request": orjson.Fragment(request)})

    async def _usage_of(self, call: e.Event) -> e.Usage | None:
        """A fork that was cut during the call lacks its outcome, so this reads on in the agent that made it."""
        intent = call.body
        assert isinstance(intent, e.ModelCalled)
        head = self.head if call.agent == self.head.agent else await self._history.state(call.agent)
        async for event in self._pages.events(head, call.seq + 1, min(head.seq, call.seq + _FARTHEST)):
            if isinstance(body := event.body, e.Outcome) and (body.step, body.attempt) == (
                intent.step,
                intent.attempt,
            ):
                return event.usage
        return None

    async def _inbox(self) -> list[wire.Waiting]:
        """Each mode is a queue, so those that wait are the last that came."""
        state, found = self.state, list[wire.Waiting]()
        left = {mode: getattr(state, mode).waiting for mode in ("steer", "follow_up", "note")}
        first = max(state.first_seq, state.seq - _FARTHEST) if state.waiting else state.seq + 1
        async for event in self._pages.backwards(self.head, first, state.seq):
            if isinstance(event.body, e.MessageReceived) and left[event.body.mode]:
                left[event.body.mode] -= 1
                found.append(wire.Waiting(seq=event.seq, message=event.body))
                if len(found) == min(state.waiting, _SHOWN):
                    break
        return found[::-1]
