"""An executor of agents that sleep, and that outlive their model's window of 32,000 tokens. The model is in process."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

import uvloop

from bench.ours.executor import InProcess, look_up
from bench.workload import INSTRUCTIONS
from perennial import Agent, Model
from perennial.core.events import ModelAnswered, ModelCalled, ToolCall, Usage
from perennial.executor import process
from perennial.executor.definitions import Definitions
from perennial.settings import Settings

SUMMARY = "I was asked to look up records, and answered each time. " * 30
_SLEEP = re.compile(rb"\[sleep until (\S+)\]")

agent = Agent(
    "colleague",
    model=Model("scripted", context_window=32_000),
    instructions=INSTRUCTIONS,
    tools=[look_up],
    timers=True,
)


class Colleague(InProcess):
    """It also writes summaries, and sleeps when told to."""

    async def call(
        self,
        model: Model,
        request: bytes,
        intent: ModelCalled,
        on_text: Callable[[str], None],
        on_bytes: Callable[[bytes], None] | None = None,
    ) -> tuple[ModelAnswered, Usage]:
        text, calls = "", tuple[ToolCall, ...]()
        if intent.summarises:
            text = SUMMARY
        elif b"[ticket " in request or not (order := _SLEEP.search(request)):
            return await super().call(model, request, intent, on_text)
        elif b"You slept." in request:
            text = "I am awake."
        else:
            calls = (ToolCall(name="sleep", arguments=f'{{"until": "{order[1].decode()}"}}'),)
        answer = ModelAnswered(step=intent.step, attempt=intent.attempt, text=text, calls=calls)
        return answer, Usage(input_tokens=len(request) // 4, output_tokens=20 + len(text) // 4)


if __name__ == "__main__":
    uvloop.run(
        process.serve(Settings.load(), Definitions([agent], {}), Colleague(), (), Path(sys.argv[1]).touch)
    )
