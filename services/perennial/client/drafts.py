"""Making drafts of an agent, comparing them, and keeping one."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Literal
from uuid import uuid4

from pydantic import ValidationError

from perennial.authoring.model import Model
from perennial.authoring.values import check_reference
from perennial.client.connection import Connection
from perennial.client.references import check_agent
from perennial.client.watch import POLL_SECONDS, events_after
from perennial.core.builtins.builtin import Builtin
from perennial.core.builtins.drafts import MAX_DRAFTS, DraftOnRequest, KeepDraft
from perennial.core.errors import NoAnswer, NotFound, PerennialError, Unavailable, explain
from perennial.core.events import Event, TurnEnded
from perennial.core.feedback import CallMade, CallRequested, CheckStatus, DraftsMade
from perennial.core.feedback_state import Total
from perennial.core.messages import Create
from perennial.core.own_calls import MAX_ERRANDS
from perennial.core.state import State
from perennial.core.text import clean
from perennial.history.directory import CountAndSum
from perennial.tasks import together

MAX_TASKS_BYTES = 256 << 10
MAX_GATEWAY_WAIT = 300  # Seconds, for an agent to take the turn that a request is.

DraftStatus = Literal["working", "answered", "failed", "cancelled", "kept", "discarded"]


@dataclass(frozen=True, slots=True)
class Draft:
    """`answer` is that of its latest turn, or why there is none. `signals` has each name's count and sum."""

    id: str
    status: DraftStatus
    task: str
    model: str | None
    answer: str | None
    score: float | None
    checks: Mapping[str, CheckStatus]
    computer: str | None
    signals: Mapping[str, CountAndSum]
    tokens: int
    usd: float


class Drafting(Connection):
    async def draft(
        self,
        agent: str,
        tasks: str | Sequence[str],
        *,
        count: int | None = None,
        models: Sequence[str | None] = (),
        definition: str | None = None,
        timeout: float = 60,
    ) -> list[str]:
        """Fork the agent and its computer for each task, or `count` times for one, and return the drafts' IDs.

        `models` go round them in order. It happens once no turn is open, and dismisses the agent's earlier drafts.
        With a `definition`, the agent is created if need be.
        """
        check_agent(agent)
        if definition:
            check_reference(definition, "`definition`")
        return await self._make_drafts(agent, _request(tasks, count, models), definition, timeout)

    async def drafts(self, agent: str, *, wait: float = 0) -> list[Draft]:
        """Its latest drafts. With `wait`, once none is working: it raises NoAnswer after so many seconds."""
        check_agent(agent)
        give_up = asyncio.get_running_loop().time() + wait
        while True:
            found = await self._latest_drafts(agent)
            if not (wait and (working := [each.id for each in found if each.status == "working"])):
                return found
            if asyncio.get_running_loop().time() > give_up:
                raise NoAnswer(f"{', '.join(working)} had not finished within {wait:g} s.")
            await asyncio.sleep(5 * POLL_SECONDS)

    async def keep(self, draft: str, *, timeout: float = 60) -> None:
        """Its origin goes on with its computer, and is told its answer. All the drafts' computers are deleted."""
        check_agent(draft)
        state = await self._state(draft)
        if not (state.role and state.role.kind == "draft"):
            raise PerennialError(f"{draft} is not a draft.")
        if not state.role.dismissed and (state.turn or not state.role.ended):
            raise PerennialError(f"{draft} has not finished. Wait for it, or cancel it first.")
        await self._errand(await self._state(state.guardians[-1][0]), KeepDraft(draft=draft), timeout)

    async def discard_drafts(self, agent: str, *, timeout: float = 60) -> None:
        """Keep none of them: end their turns, and delete their computers."""
        check_agent(agent)
        await self._errand(await self._state(agent), KeepDraft(draft=None), timeout)

    async def _make_drafts(
        self, agent: str, call: DraftOnRequest, definition: str | None, timeout: float
    ) -> list[str]:
        if definition:
            await self._command(agent, Create(definition=definition))
        state = await (self._history.state(agent) if definition else self._state(agent))
        events = await self._errand(state, call, timeout)
        return next(list(event.body.drafts) for event in events if isinstance(event.body, DraftsMade))

    async def _latest_drafts(self, agent: str) -> list[Draft]:
        return await self._drafts(await self._state(agent))

    async def _drafts(self, origin: State) -> list[Draft]:
        async def read(draft: str) -> State:
            try:
                return await self._state(draft)
            except NotFound:
                return State(draft)

        if not (drafts := origin.drafts):
            return []
        states = await together(map(read, drafts.ids))
        return [_draft(origin, state, totals) for state, totals in zip(states, drafts.signals, strict=True)]

    async def _errand(self, state: State, call: Builtin, timeout: float) -> list[Event]:
        """Have the agent make this call, and return the events of the turn that it is."""
        if problem := state.erased or state.unreadable:
            raise PerennialError(f"{state.agent} can do nothing. {problem}")
        if len(state.errands) >= MAX_ERRANDS:
            raise PerennialError(
                f"{state.agent} has {MAX_ERRANDS} such requests waiting, which is the limit."
            )
        request = CallRequested(request=uuid4().hex, name=call.tool, arguments=call.model_dump_json())
        await self._command(state.agent, request)
        turn: list[Event] = []
        try:
            async with (
                asyncio.timeout(timeout),
                aclosing(events_after(self._history, state.agent, state.seq)) as events,
            ):
                while not (turn and isinstance(ending := turn[-1].body, TurnEnded)):
                    event = await anext(events)
                    if turn or (isinstance(event.body, CallMade) and event.body.request == request.request):
                        turn.append(event)
        except TimeoutError:
            raise Unavailable(
                f"{state.agent} has not done it within {timeout:g} s. It will once it is free to take a turn."
            ) from None
        if ending.status != "answered":
            raise PerennialError(ending.text)
        return turn


def _request(tasks: str | Sequence[str], count: int | None, models: Sequence[str | None]) -> DraftOnRequest:
    models = [models] if isinstance(models, str) else models
    if not isinstance(tasks, str) and count is not None:
        raise PerennialError("Give one task and a `count`, or a list of tasks.")
    if isinstance(tasks, str):
        count = (len(models) or 2) if count is None else count
        tasks = [tasks] * min(count, MAX_DRAFTS + 1)
    if not 0 < len(tasks) <= MAX_DRAFTS or len(models) > len(tasks):
        raise PerennialError(f"Make from 1 to {MAX_DRAFTS} drafts, with no more models than drafts.")
    names = tuple(each and Model(each).name for each in models)
    try:
        call = DraftOnRequest(tasks=[clean(task) for task in tasks], models=names)
    except ValidationError as error:
        raise PerennialError(f"A draft needs a task. {explain(error)}") from None
    if len(call.model_dump_json().encode()) > MAX_TASKS_BYTES:
        raise PerennialError(f"The tasks are over the limit of {MAX_TASKS_BYTES:,} bytes in all.")
    return call


def _draft(origin: State, state: State, totals: tuple[Total, ...]) -> Draft:
    assert origin.drafts
    role = state.role
    status: DraftStatus = (
        role.ended if role and role.ended and not (state.turn or state.has_mail) else "working"
    )
    if origin.drafts.settled:
        status = "kept" if origin.drafts.kept == state.agent else "discarded"
    return Draft(
        id=state.agent,
        status=status,
        task=role.task if role else "",
        model=state.model,
        answer=role.answer if role and role.ended else None,
        score=role.score if role else None,
        checks={run.name: run.status for run in (state.review.runs if state.review else ())},
        computer=state.computer.id if state.computer else None,
        signals={name: (count, total) for name, count, total in totals},
        tokens=state.spent.total.tokens,
        usd=state.spent.total.usd,
    )
