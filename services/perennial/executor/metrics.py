"""What an executor counts as it works."""

import time
from collections.abc import Callable

from perennial.core import events as e
from perennial.telemetry.metrics import Counter, Histogram

_QUICK = 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10
_SLOW = 0.01, 0.05, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 900

STEPS = Counter("executor_steps", "Attempts that have ended.", "kind", "outcome")
MODEL_CALLS = Counter("model_calls", "Model calls, by how they ended.", "model", "outcome")
MODEL_SECONDS = Histogram("model_call_seconds", "Model calls that were answered.", "model", bounds=_SLOW)
FIRST_TEXT = Histogram(
    "model_first_text_seconds", "The wait for an answer's first text.", "model", bounds=_SLOW
)
TOOL_CALLS = Counter("tool_calls", "Tool calls, by how they ended.", "tool", "outcome")
TOOL_SECONDS = Histogram("tool_call_seconds", "Tool calls that ran to an end.", "tool", bounds=_SLOW)
COMPUTER_SECONDS = Histogram(
    "computer_step_seconds", "What agents wait for sandboxd.", "action", bounds=_SLOW
)

COMMITS = Histogram("commit_seconds", "From a batch's first event to its commit.", bounds=_QUICK).of()
INBOX_WAITS = Histogram(
    "inbox_wait_seconds", "How long a batch's first record lay in the inbox.", bounds=_SLOW
).of()
LOOP_LAG = Histogram("event_loop_lag_seconds", "How late the event loop ran a timer.", bounds=_QUICK).of()
DEAD_LETTERS = Counter("dead_letters", "Records that were set aside.").of()

_TERMS = Counter("partition_changes", "Partitions that were claimed, handed over or lost.", "change")
CLAIMED, HANDED_OVER, LOST = _TERMS.of("claimed"), _TERMS.of("handed_over"), _TERMS.of("lost")


def count_step(intent: e.Intent, outcome: e.Outcome, seconds: float) -> None:
    word = word_for(outcome)
    if type(intent) is e.ModelCalled:
        STEPS.of("model", word).add()
        MODEL_CALLS.of(intent.profile.name, word).add()
        if word == "ok":
            MODEL_SECONDS.of(intent.profile.name).observe(seconds)
    elif type(intent) is e.ToolStarted:
        STEPS.of("tool", word).add()
        TOOL_CALLS.of(intent.name, word).add()
        if type(outcome) is not e.StepInterrupted:
            TOOL_SECONDS.of(intent.name).observe(seconds)
    elif type(intent) is e.ComputerCalled:
        STEPS.of("computer", word).add()
        if word == "ok":
            COMPUTER_SECONDS.of(intent.action).observe(seconds)
    else:
        STEPS.of("reply" if type(intent) is e.ReplyStarted else "compaction", word).add()


def word_for(outcome: e.Outcome) -> str:
    """`ok`, or what went wrong."""
    if type(outcome) is e.ToolFinished:
        return outcome.status
    if type(outcome) is e.ModelFailed:
        return outcome.failure
    if type(outcome) is e.StepInterrupted:
        return "stopped" if outcome.stopped else "interrupted"
    if type(outcome) is e.ComputerRolledBack:
        return "rolled_back"
    return "error" if type(outcome) is e.ComputerFailed else "ok"


def timing_first_text(model: str, on_text: Callable[[str], None]) -> Callable[[str], None]:
    asked_at = time.monotonic()

    def hear(text: str) -> None:
        nonlocal asked_at
        if asked_at:
            FIRST_TEXT.of(model).observe(time.monotonic() - asked_at)
            asked_at = 0
        on_text(text)

    return hear
