"""`fold(state, event) -> state`: what each event does to an agent."""

from collections.abc import Callable
from typing import Any, get_args

from perennial.core import budgets, charges, computer, prompt_size, suspects, switches
from perennial.core import events as e
from perennial.core.events import Event
from perennial.core.ids import event_id
from perennial.core.mailbox import size_of
from perennial.core.retries import is_patient
from perennial.core.scopes import descend
from perennial.core.seen import remember
from perennial.core.spend import cost_of
from perennial.core.state import Approval, Asking, Call, Computer, Miss, Queue, State, Step, Turn


def fold(state: State, event: Event) -> State:
    body = event.body
    # Past an event that this release cannot read, only what keeps the inbox exact is still known.
    if not state.unreadable or isinstance(body, e.MessageReceived):
        state = _RULES[type(body)](state, body, event)
        if state.computer:
            state = state._replace(computer=computer.follow(state.computer, body))
    spent = state.spent.charged(cost, event.time) if (cost := cost_of(event)) else state.spent
    prompt = (
        state.prompt.plus(added(body)) if (added := prompt_size.ADDED_BY.get(type(body))) else state.prompt
    )
    # As `_replace` of those fields, at a quarter of its cost, which every event pays.
    return State._make((state.agent, event.seq, event.time, spent, prompt) + state[5:])  # noqa: RUF005


def next_event(state: State, body: e.Body, now: int, usage: e.Usage | None = None) -> Event:
    """The event that puts `body` at the head of the agent's trajectory."""
    parent = event_id(state.agent, state.seq) if state.seq else None
    if type(body) is e.StepInterrupted and not usage:
        usage = charges.usage_of_lost(state, body)
    worked_ms, computer_ms = charges.time_of(state, body, now)
    return Event(
        agent=state.agent,
        seq=state.seq + 1,
        parent=parent,
        type=body.type,
        time=now,
        usage=usage,
        steps=charges.steps_of(state, body),
        worked_ms=worked_ms,
        computer_ms=computer_ms,
        body=body,
    )


def fork_of(
    state: State, request: str, model: str | None = None, continues: bool = False, heard: int = 0
) -> e.Forked:
    """The body of the first event of a fork that is cut at `state`."""
    return e.Forked(
        request=request,
        definition=state.definition,
        model=model or state.model,
        closed=tuple(step.id for step in state.running()),
        continues=continues,
        checkpoint=state.computer.checkpoint if state.computer else None,
        computer_behind=bool(state.computer and state.computer.behind),
        ancestors=descend(state.ancestors, state.agent),
        prompt_tokens=state.prompt.at_most(""),
        heard=heard,
    )


def _message_received(state: State, body: e.MessageReceived, _: Event) -> State:
    queue: Queue = getattr(state, body.mode)
    tokens = prompt_size.of_message(body)
    queue = Queue(
        queue.waiting + 1,
        queue.waiting + 1 if body.reply_to else queue.last_reply_to,
        queue.size + size_of(body),
        queue.tokens + tokens,
        max(queue.most_tokens, tokens),
    )
    changes: dict[str, Any] = {"seen": remember(state.seen, body.id), body.mode: queue, "hops": body.hops}
    if not (state.waiting or state.turn or state.stop or state.parked):  # No earlier switch is about it.
        changes["heard"] = max(state.heard, body.heard)
    # Until a definition has been found for the agent, a later message can correct the name.
    if body.definition and state.digest is None:
        changes["definition"] = body.definition
    return state._replace(**changes)


def _messages_admitted(state: State, body: e.MessagesAdmitted, _: Event) -> State:
    changes, wants_reply, tokens = _take(state, body)
    turn = Turn(owes_replies=wants_reply or bool(state.turn and state.turn.owes_replies))
    before_turn = state.before_turn if state.turn else state.spent.total
    prompt, heard = state.prompt.plus(tokens), max(state.heard, body.heard)
    return state._replace(turn=turn, before_turn=before_turn, prompt=prompt, heard=heard, **changes)


def _messages_discarded(state: State, body: e.MessagesDiscarded, _: Event) -> State:
    changes, wants_reply, _tokens = _take(state, body)
    return state._replace(owes_replies=wants_reply, **changes)


def _take(state: State, body: e.MessagesAdmitted | e.MessagesDiscarded) -> tuple[dict[str, Any], bool, int]:
    """The queues that are left, whether a message that is taken wants a reply, and their most tokens."""
    changes, wants_reply, tokens = {}, False, 0
    for mode, taken in ("steer", body.steer), ("follow_up", body.follow_up), ("note", body.note):
        if taken:
            queue: Queue = getattr(state, mode)
            wants_reply |= queue.last_reply_to > 0
            tokens += min(queue.tokens, taken * queue.most_tokens)
            left, last_reply_to = queue.waiting - taken, max(queue.last_reply_to - taken, 0)
            size = queue.size * left // queue.waiting
            changes[mode] = Queue(left, last_reply_to, size, *queue[3:]) if left else Queue()
    return changes, wants_reply, tokens


def _model_called(state: State, body: e.ModelCalled, _: Event) -> State:
    assert state.turn
    asking = Asking(Step(body.step, body.attempt), body.profile.name)
    if before := state.turn.asking:
        if any(miss.profile == asking.profile for miss in before.misses):
            failed_laps = before.failed_laps + (not is_patient(before.misses))
            asking = asking._replace(laps=before.laps + 1, failed_laps=failed_laps)
        else:
            asking = before._replace(step=asking.step, profile=asking.profile)
    if (reserved := body.reserved) or asking.worst:
        worst = (
            reserved
            and reserved.input_tokens
            and (reserved.input_tokens, reserved.output_tokens, reserved.usd)
        )
        asking = asking._replace(worst=worst or None)
    return state._replace(turn=state.turn._replace(asking=asking), over_budget=None)


def _model_answered(state: State, body: e.ModelAnswered, event: Event) -> State:
    assert state.turn and state.turn.asking
    calls = tuple(Call(position, call.name, call.arguments) for position, call in enumerate(body.calls))
    turn = Turn(
        False, state.turn.owes_replies, calls=calls, answer=None if calls else body.text, round=event.seq
    )
    prompt = prompt_size.after_answer(state.prompt, body, event.usage, state.turn.asking.profile)
    return state._replace(turn=turn, prompt=prompt, suspects=suspects.clear(state.suspects, suspects.MODEL))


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

    def started(call: Call) -> Call:
        step, approved = Step(body.step, body.attempt), call.approved or bool(call.approval)
        return Call(
            call.position, call.name, body.edited or call.arguments, step, body.recovery, None, approved
        )

    calls = tuple(started(call) if call.position == body.call else call for call in state.turn.calls)
    return state._replace(turn=state.turn._replace(calls=calls), over_budget=None)


def _approval_requested(state: State, body: e.ApprovalRequested, event: Event) -> State:
    assert state.turn
    approval = Approval(event.id, body.why, event.time, body.deadline)
    calls = tuple(c._replace(approval=approval) if c.position == body.call else c for c in state.turn.calls)
    return state._replace(turn=state.turn._replace(calls=calls))


def _approval_decided(state: State, body: e.ApprovalDecided, _: Event) -> State:
    assert state.turn
    decision: dict[str, Any] = body.model_dump(exclude={"request"})
    calls = tuple(
        call._replace(approval=call.approval._replace(**decision))
        if call.approval and call.approval.id == body.request
        else call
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
    if not (turn := state.turn) or (state.replying and state.replying.id == step.id):
        return state._replace(replying=step)
    if turn.asking:
        return state._replace(turn=turn._replace(asking=turn.asking._replace(step=step)))
    calls = tuple(c._replace(step=step) if c.step and c.step.id == step.id else c for c in turn.calls)
    return state._replace(turn=turn._replace(calls=calls))


def _turn_ended(state: State, *_: object) -> State:
    assert state.turn
    return state._replace(turn=None, owes_replies=state.turn.owes_replies, cancelled=None, over_budget=None)


def _forked(state: State, body: e.Forked, event: Event) -> State:
    return State(
        state.agent,
        prompt=prompt_size.PromptSize(uncounted=body.prompt_tokens),
        forked_from=event.parent,
        ancestors=body.ancestors,
        heard=body.heard,
        definition=body.definition,
        model=body.model,
        turn=Turn() if body.continues else None,
        computer=Computer(checkpoint=body.checkpoint) if body.checkpoint else None,
    )


def _switched(state: State, body: e.Switched, _: Event) -> State:
    switch, state = body.switch, state._replace(heard=max(state.heard, body.heard))
    if switch.action == "cancel":
        return state._replace(cancelled=switches.told("Cancelled", switch))
    if switch.action != "resume":
        return state._replace(stop=switches.stop_by(switch))
    if state.parked:
        state = state._replace(parked=None, suspects=suspects.pardon(state))
    # More budget goes only to an agent that is resumed by name, and that nothing else had stopped.
    if state.over_budget and state.turn_is_spent and not state.stop and switch.scope.startswith("agent:"):
        state = state._replace(before_turn=state.spent.total)
    return state._replace(stop=None)


def _budget_paused(state: State, body: e.BudgetPaused, _: Event) -> State:
    return state._replace(
        over_budget=body.reason, turn_is_spent=bool(body.limit and body.limit.per == "turn")
    )


def _budget_warned(state: State, body: e.BudgetWarned, event: Event) -> State:
    key = budgets.warning_key(body, state, event.time)
    return state._replace(warned=(*(each for each in state.warned if each[0] != key[0]), key)[-64:])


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
    e.Resumed: lambda state, *_: state._replace(held=None),
    e.Switched: _switched,
    e.MessagesDiscarded: _messages_discarded,
    e.ApprovalRequested: _approval_requested,
    e.ApprovalDecided: _approval_decided,
    e.BudgetWarned: _budget_warned,
    e.BudgetPaused: _budget_paused,
    e.ComputerTaken: lambda state, *_: state._replace(
        computer=state.computer or Computer(), over_budget=None
    ),
    e.Forked: _forked,
    e.ComputerCalled: lambda state, *_: state._replace(computer=state.computer or Computer()),
    **dict.fromkeys(get_args(e.ComputerOutcome), lambda state, *_: state),
    e.Unreadable: lambda state, body, _: state._replace(unreadable=body.reason),
}
