"""What an event is charged. It stands in the envelope, so that any ledger is a plain sum over the topic."""

from perennial.core import events as e
from perennial.core.state import State

# By then sandboxd has suspended a computer that nothing uses.
_IDLE_MS = 600_000
# A script is one call, so only its last leg counts.
_ENDINGS = {e.ToolFinished, e.CallWaiting, e.Compacted, e.StepInterrupted}


def steps_of(state: State, body: e.Body) -> int:
    """An attempt of a model call or a tool call counts as it ends, unless it was turned away or never began."""
    kind = type(body)
    if kind is e.ModelAnswered:
        return 1
    if kind in _ENDINGS:
        assert isinstance(body, e.StepEvent)
        if type(body) is e.StepInterrupted and not body.began:
            return 0
        if (compacting := state.compaction.asking) and compacting.step.id == body.step:
            return int(bool(compacting.profile))
        return int(any(step.id == body.step for step in state.working()))
    return int(type(body) is e.ModelFailed and body.failure not in ("rate_limited", "denied"))


def time_of(state: State, body: e.Body, now: int) -> tuple[int, int]:
    """The time since the last event, as far as the turn was at work, and as far as it used its computer."""
    passed = max(now - state.time, 0)
    # An outage is not work.
    lost = type(body) is e.StepInterrupted and not body.stopped
    worked = passed if passed and not lost and any(state.working()) else 0
    in_use = state.computer and state.computer.in_use
    return worked, (worked or min(passed, _IDLE_MS)) if in_use else 0


def usage_of_lost(state: State, interruption: e.StepInterrupted) -> e.Usage | None:
    """Nobody knows what an interrupted model call used, so it costs what it had reserved."""
    asking = next((each for each in state.askings if each.step.id == interruption.step), None)
    if not (asking and asking.worst and interruption.began):
        return None
    given, output, usd = asking.worst
    return e.Usage(input_tokens=given, output_tokens=output, usd=usd, estimated=True)
