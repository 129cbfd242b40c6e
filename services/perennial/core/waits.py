"""The part of `decide` that gives a waiting call its result. Until then it has no task, and its agent no memory."""

from perennial.core.events import ToolFinished
from perennial.core.ids import event_id
from perennial.core.state import State, Waiting
from perennial.core.text import instant


def ended(state: State, now: int) -> ToolFinished | None:
    for call in state.turn.calls if state.turn else ():
        if (waiting := call.waiting) and (waiting.until <= now or state.ends_early(waiting)):
            text = f"{_why(state, waiting, now)} It is now {instant(now)}."
            step = event_id(state.agent, state.seq + 1)
            return ToolFinished(step=step, attempt=0, call=call.position, status="ok", text=text)
    return None


def _why(state: State, waiting: Waiting, now: int) -> str:
    if waiting.on == "time":
        return "You slept." if waiting.until <= now else "A message woke you early, and follows."
    if waiting.on == "person":
        return "A message has come, and follows." if state.nudged else "Nobody has answered yet."
    if not (silent := state.unanswered(waiting)):
        return "All have answered. Answers that you have not seen follow as messages."
    why = "A message ended the wait" if state.nudged else "The time is up"
    return f"{why}. Still to answer, by a message: {', '.join(silent)}."
