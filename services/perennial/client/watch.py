"""Following an agent as it works."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from functools import partial

from perennial.core import timers
from perennial.core.askers import ending_in
from perennial.core.errors import NotFound
from perennial.core.events import (
    Event,
    MessageReceived,
    MessagesAdmitted,
    MessagesDiscarded,
    ModelCalled,
    Outcome,
    TurnEnded,
)
from perennial.core.seen import has_seen
from perennial.core.state import Queue, State
from perennial.history.live import Listener, Words
from perennial.history.projection import Stale
from perennial.history.reader import History
from perennial.tasks import patiently

POLL_SECONDS = 0.03
_PAGE, _MOST = 200, 2000

# Returns when there may be an event after this `seq`.
Wait = Callable[[int], Awaitable[None]]


async def _poll(seq: int) -> None:
    await asyncio.sleep(POLL_SECONDS)


async def events_after(history: History, agent: str, seq: int, wait: Wait = _poll) -> AsyncGenerator[Event]:
    """Every event after `seq`, for ever."""
    while True:
        events = await _next_events(history, agent, seq)
        for event in events:
            seq = event.seq
            yield event
        if len(events) < _MOST:
            await wait(seq)


async def events_and_words(
    history: History, agent: str, seq: int, listener: Listener
) -> AsyncGenerator[Event | Words]:
    """As `events_after`, with the words of each model call between its intent and its outcome."""
    calling: tuple[str, int] | None = None
    early: list[Words] = []  # Words can travel faster than the intent that they belong to.
    while True:
        for event in await _next_events(history, agent, seq):
            seq = event.seq
            if isinstance(event.body, ModelCalled) and not event.body.summarises:
                calling = event.body.step, event.body.attempt
            elif isinstance(event.body, Outcome) and calling and event.body.step == calling[0]:
                calling = None
            yield event
        if words := await listener.next(POLL_SECONDS):
            if early and _attempt(early[0]) != _attempt(words):
                early.clear()
            early.append(words)
        while early and _attempt(early[0]) == calling:
            yield early.pop(0)


async def _next_events(history: History, agent: str, seq: int) -> list[Event]:
    async def read() -> list[Event]:
        return await _span(history, agent, seq + 1, min((await history.state(agent)).seq, seq + _MOST))

    return await patiently(read)


async def _span(history: History, agent: str, first: int, last: int) -> list[Event]:
    """Raises Stale if Redis has gone back to before `last`."""
    return [event async for event in history.events(agent, first, last)]


def _attempt(words: Words) -> tuple[str, int]:
    return words.step, words.attempt


async def first_event(history: History, agent: str) -> Event:
    """The first event that is the agent's own, once it has one."""
    while not (state := await patiently(partial(history.state, agent))).seq:
        await asyncio.sleep(POLL_SECONDS)
    (first,) = await patiently(partial(_span, history, agent, state.first_seq, state.first_seq))
    return first


async def ending_of(history: History, agent: str, message_id: str, wait: Wait = _poll) -> TurnEnded:
    """How the turn that takes in this message ends."""
    seq, message = await _receipt(history, agent, message_id, wait)
    state = await patiently(partial(_state_at_known, history, agent, seq))
    queue: Queue = getattr(state, message.mode)
    ahead = queue.waiting
    async with aclosing(events_after(history, agent, seq, wait)) as events:
        while True:
            event = await anext(events)
            waited = ahead > 0
            if isinstance(event.body, MessagesAdmitted | MessagesDiscarded):
                ahead -= getattr(event.body, message.mode)
            # A discard ends it only for a message that was still waiting.
            if ahead <= 0 and (ending := ending_in(event.body)) and (waited or ending is event.body):
                return ending


async def _state_at_known(history: History, agent: str, seq: int) -> State:
    """We have seen the event, so if it is missing now, Redis is being rebuilt."""
    try:
        return await history.state_at(agent, seq)
    except NotFound:
        raise Stale(f"Redis does not have {agent}@{seq} yet.") from None


async def _receipt(history: History, agent: str, message_id: str, wait: Wait) -> tuple[int, MessageReceived]:
    state = await patiently(partial(history.state, agent))
    if has_seen(state.seen, message_id) and not timers.find(state, f"message:{message_id}"):
        for last in range(state.seq, 0, -_PAGE):
            page = await patiently(partial(_span, history, agent, max(last - _PAGE + 1, 1), last))
            for past in reversed(page):
                if isinstance(past.body, MessageReceived) and past.body.id == message_id:
                    return past.seq, past.body
    async with aclosing(events_after(history, agent, state.seq, wait)) as events:
        while True:
            event = await anext(events)
            if (
                isinstance(event.body, MessageReceived)
                and event.body.id == message_id
                and event.agent == agent
            ):
                return event.seq, event.body
