"""Code mode. A script runs a leg at a time: each is a step that ends at its next tool calls, which are steps too."""

from typing import ClassVar

from pydantic import Field

from perennial.core import events as e
from perennial.core.builtins.builtin import Builtin
from perennial.core.state import Call, State


class RunScript(Builtin):
    """The interpreter has its own description."""

    tool: ClassVar = "run_script"
    code: str = Field(max_length=100_000)


def suspended(state: State, body: e.ScriptSuspended, event: e.Event) -> State:
    assert state.turn
    calls = [call._replace(step=None) if call.position == body.call else call for call in state.turn.calls]
    for position, call in enumerate(body.calls, event.seq * e.INNER_CALLS):
        calls.append(Call(position, call.name, call.arguments, script=body.call))
    return state._replace(turn=state.turn._replace(calls=tuple(calls)))


class Legs:
    """Follows a trajectory. `latest` has, by each script's call, where it stopped and the results since."""

    __slots__ = ("latest",)

    def __init__(self) -> None:
        self.latest: dict[int, tuple[int, e.ScriptSuspended, dict[int, e.ToolFinished]]] = {}

    def follow(self, event: e.Event) -> None:
        if type(body := event.body) is e.ScriptSuspended:
            self.latest[body.call] = event.seq, body, {}
        elif not self.latest:
            return
        elif type(body) is e.ToolFinished:
            for seq, _, results in self.latest.values():
                if body.call // e.INNER_CALLS == seq:
                    results[body.call] = body
        elif type(body) is e.ModelAnswered:
            self.latest = {}
