"""`decide(state, definition, now, rules) -> move`: what an agent does next.

A move is one event. The caller appends it, folds it and asks again, until the move is to wait. So every
prefix of a trajectory is a state that `decide` can go on from. An intent (such as `ModelCalled` or
`ToolStarted`) is also the effect to start, once it has been committed.
"""

from typing import NamedTuple

from perennial.core import approvals, budgets, computer, retries, suspects, switches
from perennial.core import events as e
from perennial.core.calls import next_for_calls
from perennial.core.definition import Definition
from perennial.core.ids import event_id
from perennial.core.prompt import RENDER_VERSION
from perennial.core.rules import Rules
from perennial.core.state import State, Step, Turn

# A flood reaches the model in portions.
MAX_ADMITTED = 100


class Wait(NamedTuple):
    """Nothing to do until something happens, or until the given time."""

    until: int | None = None


class Missing(NamedTuple):
    """Stands in for a definition that this deployment does not have."""

    reason: str


Move = e.Body | budgets.Reserve | Wait

_NO_RULES = Rules()


def decide(state: State, definition: Definition | Missing, now: int, rules: Rules = _NO_RULES) -> Move:
    if state.unreadable or not state.seq:
        return Wait()
    if news := overdue(state, now, rules):
        return news
    if state.must_suspend and not any(state.running()):
        return _call_computer(state, "suspend")
    move = _next_move(state, definition, now, rules.heard)
    if type(move) is e.ModelCalled or type(move) is e.ToolStarted:
        assert isinstance(definition, Definition)
        move = _within_budgets(budgets.afford(move, state, definition, rules, now), state)
    body = move.body if type(move) is budgets.Reserve else move
    if not state.computer and type(body) is not e.ToolStarted:
        return move
    if not isinstance(body, e.Intent | e.TurnEnded):
        return move
    if state.computer and state.computer.step and state.computer.step.running:
        return Wait()
    action = computer.needed_before(
        body, state, isinstance(definition, Definition) and definition.has_computer
    )
    return _call_computer(state, action) if action else move


def overdue(state: State, now: int, rules: Rules) -> e.Body | None:
    """A switch that the agent has not heard, or a time-out that has passed."""
    if state.unreadable or not state.seq:
        return None
    if (rules.switches or state.stop) and (order := switches.obey(state, rules)):
        return order
    return approvals.expired(state, now) if state.turn and state.turn.calls else None


def _within_budgets(answer: e.Body | budgets.Reserve | budgets.Refusal, state: State) -> Move:
    if not isinstance(answer, budgets.Refusal):
        return answer
    if state.over_budget != answer.event.reason:
        return answer.event
    return Wait(min(filter(None, (answer.until, state.approval_deadline)), default=None))


def _next_move(state: State, definition: Definition | Missing, now: int, heard: int) -> Move:
    turn = state.turn
    if not state.awake:
        return Wait()
    if state.owes_replies:
        return _reply(state)
    if turn and turn.answer is not None:
        return e.TurnEnded(status="answered", text=turn.answer)
    if state.cancelled:
        return Wait() if any(state.running()) else e.TurnEnded(status="cancelled", text=state.cancelled)
    if state.stop or not (turn or state.has_mail):
        return Wait(state.approval_deadline)
    if state.parked:
        return Wait() if not turn or any(state.running()) else e.TurnEnded(status="failed", text=state.parked)
    if state.suspects and (culprit := suspects.culprit(state.suspects)):
        return e.Parked(
            reason=f"Parked: {culprit.name} was running at {culprit.crashes} crashes. "
            f"Fix the cause, then run `perennial resume {state.agent}`."
        )
    if isinstance(definition, Missing):
        return Wait() if state.held == definition.reason else e.Held(reason=definition.reason)
    if state.held:
        return e.Resumed()
    if turn and turn.calls:
        return next_for_calls(state, turn.calls, definition, now) or Wait(state.approval_deadline)
    if turn and turn.asking and turn.asking.step.running:
        return Wait()
    if state.digest != definition.recorded.digest:
        return definition.recorded
    if not turn:
        return _admit(state, follow_up=min(state.follow_up.waiting, 1), heard=heard)
    if not (turn.asking or turn.just_admitted) and (state.steer.waiting or state.note.waiting):
        return _admit(state, follow_up=0, heard=state.heard)
    return _ask(state, turn, definition, now)


def _admit(state: State, follow_up: int, heard: int) -> Move:
    steer, note = min(state.steer.waiting, MAX_ADMITTED), min(state.note.waiting, MAX_ADMITTED)
    return e.MessagesAdmitted(steer=steer, follow_up=follow_up, note=note, heard=heard)


def _ask(state: State, turn: Turn, definition: Definition, now: int) -> Move:
    asking, profile = turn.asking, definition.profiles[0]
    if asking and asking.misses:
        missed = {miss.profile for miss in asking.misses}
        if untried := [profile for profile in definition.profiles if profile.name not in missed]:
            profile = untried[0]
        elif retries.is_hopeless(asking, definition.model_attempts):
            reasons = "; ".join(f"{miss.profile}: {miss.error}" for miss in asking.misses)
            return e.TurnEnded(status="failed", text=f"No model answered. {reasons}")
        elif now < (due := retries.next_lap_at(asking)):
            return Wait(due)
    step, attempt = _next_attempt(state, asking.step if asking else None)
    digest = definition.recorded.digest
    return e.ModelCalled(
        step=step, attempt=attempt, definition=digest, profile=profile, render_version=RENDER_VERSION
    )


def _reply(state: State) -> Move:
    if state.replying and state.replying.running:
        return Wait()
    step, attempt = _next_attempt(state, state.replying)
    return e.ReplyStarted(step=step, attempt=attempt)


def _call_computer(state: State, action: e.ComputerAction) -> Move:
    step, attempt = _next_attempt(state, state.computer.step if state.computer else None)
    return e.ComputerCalled(step=step, attempt=attempt, action=action)


def _next_attempt(state: State, step: Step | None) -> tuple[str, int]:
    return (step.id, step.attempt + 1) if step else (event_id(state.agent, state.seq + 1), 1)
