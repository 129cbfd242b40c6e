"""Code mode. A script runs a leg at a time: each is a step that ends at its next tool calls, which are steps too."""

from typing import ClassVar, NamedTuple

from perennial.core import events as e
from perennial.core import suspects
from perennial.core.builtins.builtin import Builtin
from perennial.core.state import Call, State


class RunScript(Builtin):
    """The interpreter has its own description, and its own limits."""

    tool: ClassVar = "run_script"
    code: str


def suspended(state: State, body: e.ScriptSuspended, event: e.Event) -> State:
    assert state.turn
    script = state.turn.call_at(body.call)
    calls = [call._replace(step=None) if call is script else call for call in state.turn.calls]
    for position, call in enumerate(body.calls, event.seq * e.INNER_CALLS):
        calls.append(Call(position, call.name, call.arguments, script=body.call, told=script.told))
    return state._replace(
        turn=state.turn._replace(calls=tuple(calls)), suspects=suspects.clear(state.suspects, script.name)
    )


def inner_call_finished(state: State, body: e.ToolFinished) -> State:
    """The messages that ended a wait end none of the script's later ones."""
    assert state.turn
    inner = state.turn.call_at(body.call)
    if not (inner.waiting and (body.status == "error" or inner.waiting.on == "person")):
        return state
    calls = (
        call._replace(told=state.nudged) if call.position == inner.script else call
        for call in state.turn.calls
    )
    return state._replace(turn=state.turn._replace(calls=tuple(calls)))


class Stopped(NamedTuple):
    """Where a script stopped, and by position the first attempts and the results of the calls that it made there."""

    seq: int
    suspended: e.ScriptSuspended
    starts: dict[int, e.ToolStarted]
    results: dict[int, e.ToolFinished]


class Legs:
    """Follows a trajectory. `latest` is by each script's call."""

    __slots__ = ("latest",)

    def __init__(self) -> None:
        self.latest: dict[int, Stopped] = {}

    def follow(self, event: e.Event) -> None:
        if type(body := event.body) is e.ScriptSuspended:
            self.latest[body.call] = Stopped(event.seq, body, {}, {})
        elif not self.latest:
            return
        elif type(body) is e.ToolStarted and (stopped := self._maker_of(body.call)):
            stopped.starts.setdefault(body.call, body)
        elif type(body) is e.ToolFinished and (stopped := self._maker_of(body.call)):
            stopped.results[body.call] = body
        elif type(body) is e.ModelAnswered:
            self.latest = {}

    def _maker_of(self, call: int) -> Stopped | None:
        return next((each for each in self.latest.values() if each.seq == call // e.INNER_CALLS), None)
