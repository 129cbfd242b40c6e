"""Tool calls that wait for a person."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from perennial.client.watch import events_after
from perennial.core.calls import parse_arguments
from perennial.core.errors import PerennialError
from perennial.core.events import (
    ApprovalDecided,
    ApprovalRequested,
    Event,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)
from perennial.core.state import State
from perennial.history.reader import History

MAX_ARGUMENTS_BYTES = 256 << 10
# The owner judges an edit at once, unless the agent is stopped.
_EDIT_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Pending:
    """`id` is that of the `approval_requested` event. Times are in milliseconds since the epoch."""

    id: str
    agent: str
    tool: str
    arguments: dict[str, Any]
    why: str
    time: int
    deadline: int | None


def pending_in(state: State) -> list[Pending]:
    return [
        Pending(
            each.id,
            state.agent,
            call.name,
            parse_arguments(call.arguments),
            each.why,
            each.time,
            each.deadline,
        )
        for call in state.unapproved
        if (each := call.approval)
    ]


def choose(state: State, request_or_agent: str) -> str:
    waiting = [each.id for each in pending_in(state)]
    if request_or_agent in waiting or (request_or_agent == state.agent and len(waiting) == 1):
        return request_or_agent if request_or_agent in waiting else waiting[0]
    if not waiting:
        raise PerennialError(f"{state.agent} is waiting for no approval.")
    raise PerennialError(
        f"Name one of the approvals that {state.agent} is waiting for: {', '.join(waiting)}."
    )


def encode(arguments: dict[str, Any]) -> str:
    try:
        text = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        parse_arguments(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise PerennialError(f"The arguments must be a JSON object: {error}.") from None
    if len(text.encode()) > MAX_ARGUMENTS_BYTES:
        raise PerennialError(f"The arguments are over the limit of {MAX_ARGUMENTS_BYTES:,} bytes.")
    return text


async def confirm(history: History, state: State, ours: ApprovalDecided) -> None:
    """Wait until the verdict is in the trajectory. Raises if it came too late, or the tool refuses its arguments."""
    call = next(each for each in state.unapproved if each.approval and each.approval.id == ours.request)
    async with aclosing(events_after(history, state.agent, state.seq)) as events:
        async for event in events:
            body = event.body
            if isinstance(body, ApprovalDecided) and body.request == ours.request:
                if body != ours:
                    verdict = body.verdict.replace("_", " ") + (body.by and f" by {body.by}")
                    raise PerennialError(f"Too late: {ours.request} was {verdict}.")
                break
            if isinstance(body, TurnEnded) or (isinstance(body, ToolFinished) and body.call == call.position):
                raise PerennialError(f"Too late: the call of {ours.request} has ended.")
        if ours.arguments is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(_check_edit(events, call.position), _EDIT_SECONDS)


async def _check_edit(events: AsyncIterator[Event], call: int) -> None:
    async for event in events:
        if isinstance(body := event.body, ApprovalRequested) and body.call == call:
            raise PerennialError(f"{body.why}. The call still waits, as {event.id}.")
        if isinstance(body, ToolStarted | ToolFinished) and body.call == call:
            return
