"""`fold(state, event) -> state`: what each event does to an agent."""

from collections.abc import Callable
from typing import Any, get_args

from perennial.core import computer, suspects
from perennial.core import events as e
from perennial.core.events import Event
from perennial.core.ids import event_id
from perennial.core.mailbox import size_of
from perennial.core.retries import is_patient
from perennial.core.seen import remember
from perennial.core.state import Asking, Call, Computer, Miss, Queue, State, Step, Turn


def fold(state: State, event: Event) -> State:
    body = event.body
    # Past an event that this release cannot read, only what keeps the inbox exact is still known.
    if not state.unreadable or isinstance(body, e.MessageReceived):
        state = _RULES[type(body)](state, body, event)
        if state.computer:
            state = state._replace(computer=computer.follow(state.computer, body))
    if usage := event.usage:
        tokens = state.tokens + usage.input_tokens + usage.output_tokens
        return state._replace(seq=event.seq, time=event.time, tokens=tokens, usd=state.usd + (usage.usd or 0))
    # As `_replace` of those two fields, at a quarter of its cost, which every event pays.
    return State._make((state.agent, event.seq, event.time) + state[3:])  # noqa: RUF005


def next_event(state: State, body: e.Body, now: int, usage: e.Usage | None = None) -> Event:
    """The event that puts `body` at the head of the agent's trajectory."""
    parent = event_id(state.agent, state.seq) if state.seq else None
    return Event(
        agent=state.agent, seq=state.seq + 1, parent=parent, type=body.type, time=now, usage=usage, body=body
    )


def fork_of(state: State, request: str, model: str | None = None, continues: bool = False) -> e.Forked:
    """The body of the first event of a fork that is cut at `state`."""
    return e.Forked(
        request=request,
        definition=state.definition,
        model=model or state.model,
        closed=tuple(step.id for step in state.running()),
        continues=continues,
        checkpoint=state.computer.checkpoint if state.computer else None,
        computer_behind=bool(state.computer and state.computer.behind),
    )


def _message_received(state: State, body: e.MessageReceived, _: Event) -> State:
    queue: Queue = getattr(state, body.mode)
    queue = Queue(
        queue.waiting + 1,
        queue.waiting + 1 if body.reply_to else queue.last_reply_to,
        queue.size + size_of(body),
    )
    changes: dict[str, Any] = {"seen": remember(state.seen, body.id), body.mode: queue}
    # Until a definition has been found for the agent, a later message can correct the name.
    if body.definition and state.digest is None:
        changes["definition"] = body.definition
    return state._replace(**changes)


def _messages_admitted(state: State, body: e.MessagesAdmitted, _: Event) -> State:
    owes_replies = bool(state.turn and state.turn.owes_replies)
    changes: dict[str, Any] = {}
    for mode, taken in ("steer", body.steer), ("follow_up", body.follow_up), ("note", body.note):
        if taken:
            queue: Queue = getattr(state, mode)
            owes_replies |= queue.last_reply_to > 0
            left = queue.waiting - taken
            changes[mode] = Queue(
                left, max(queue.last_reply_to - taken, 0), queue.size * left // queue.waiting
            )
    return state._replace(turn=Turn(owes_replies=owes_replies), **changes)


def _model_called(state: State, body: e.ModelCalled, _: Event) -> State:
    assert state.turn
    asking = Asking(Step(body.step, body.attempt), body.profile.name)
    if before := state.turn.asking:
        if any(miss.profile == asking.profile for miss in before.misses):
            failed_laps = before.failed_laps + (not is_patient(before.misses))
            asking = asking._replace(laps=before.laps + 1, failed_laps=failed_laps)
        else:
            asking = before._replace(step=asking.step, profile=asking.profile)
    return state._replace(turn=state.turn._replace(asking=asking))


def _model_answered(state: State, body: e.ModelAnswered, _: Event) -> State:
    assert state.turn
    calls = tuple(Call(position, call.name, call.arguments) for position, call in enumerate(body.calls))
    turn = Turn(False, state.turn.owes_replies, calls=calls, answer=None if calls else body.text)
    return state._replace(turn=turn, suspects=suspects.clear(state.suspects, suspects.MODEL))


def _model_failed(state: State, body: e.ModelFailed, event: Event) -> State:
    assert state.turn and state.turn.asking
    asking = state.turn.asking
    miss = Miss(asking.profile, body.failure, body.error, event.time, body.retry_after_ms or 0)
    asking = asking._replace(step=Step(body.step, body.attempt, running=False), misses=(*asking.misses, miss))
    return state._replace(
        turn=state.turn._replace(asking=asking), suspects=suspects.clear(state.suspects, suspects.MODEL)
    )


def _tool_started(state: State, body: e.ToolStarted, _: Event) -> State:
    assert state.turn
    step = Step(body.step, body.attempt)
    calls = tuple(
        call._replace(step=step, recovery=body.recovery) if call.position == body.call else call
        for call in state.turn.calls
    )
    return state._replace(turn=state.turn._replace(calls=calls))


def _tool_finished(state: State, body: e.ToolFinished, _: Event) -> State:
    assert state.turn
    turn = state.turn
    if state.suspects and body.status in ("ok", "error"):
        name = next(call.name for call in turn.calls if call.position == body.call)
        state = state._replace(suspects=suspects.clear(state.suspects, name))
    calls = tuple(call for call in turn.calls if call.position != body.call)
    return state._replace(turn=turn._replace(calls=calls))


def _step_interrupted(state: State, body: e.StepInterrupted, _: Event) -> State:
    state = _with_step(state, Step(body.step, body.attempt, running=False))
    return state._replace(suspects=suspects.accuse(state, body))


def _step_handed_over(state: State, body: e.StepHandedOver, _: Event) -> State:
    return _with_step(state, Step(body.step, body.attempt, drainer=body.drainer, deadline=body.deadline))


def _with_step(state: State, step: Step) -> State:
    if state.computer and state.computer.step and state.computer.step.id == step.id:
        return state._replace(computer=state.computer._replace(step=step))
    if not (turn := state.turn):
        return state._replace(replying=step)
    if turn.asking:
        return state._replace(turn=turn._replace(asking=turn.asking._replace(step=step)))
    calls = tuple(c._replace(step=step) if c.step and c.step.id == step.id else c for c in turn.calls)
    return state._replace(turn=turn._replace(calls=calls))


def _turn_ended(state: State, *_: object) -> State:
    assert state.turn
    return state._replace(turn=None, owes_replies=state.turn.owes_replies)


def _forked(state: State, body: e.Forked, event: Event) -> State:
    return State(
        state.agent,
        forked_from=event.parent,
        definition=body.definition,
        model=body.model,
        turn=Turn() if body.continues else None,
        computer=Computer(checkpoint=body.checkpoint) if body.checkpoint else None,
    )


def _resumed(state: State, *_: object) -> State:
    return state._replace(
        held=None, parked=None, suspects=suspects.pardon(state) if state.parked else state.suspects
    )


_RULES: dict[type[e.Body], Callable[[State, Any, Event], State]] = {
    e.MessageReceived: _message_received,
    e.MessagesAdmitted: _messages_admitted,
    e.DefinitionChanged: lambda state, body, _: state._replace(definition=body.name, digest=body.digest),
    e.ModelChanged: lambda state, body, _: state._replace(model=body.model),
    e.ModelCalled: _model_called,
    e.ModelAnswered: _model_answered,
    e.ModelFailed: _model_failed,
    e.ToolStarted: _tool_started,
    e.ToolFinished: _tool_finished,
    e.ReplyStarted: lambda state, body, _: state._replace(replying=Step(body.step, body.attempt)),
    e.ReplyFinished: lambda state, *_: state._replace(replying=None, owes_replies=False),
    e.StepInterrupted: _step_interrupted,
    e.StepHandedOver: _step_handed_over,
    e.TurnEnded: _turn_ended,
    e.Held: lambda state, body, _: state._replace(held=body.reason),
    e.Parked: lambda state, body, _: state._replace(parked=body.reason),
    e.Resumed: _resumed,
    e.Forked: _forked,
    e.ComputerCalled: lambda state, *_: state._replace(computer=state.computer or Computer()),
    **dict.fromkeys(get_args(e.ComputerOutcome), lambda state, *_: state),
    e.Unreadable: lambda state, body, _: state._replace(unreadable=body.reason),
}
