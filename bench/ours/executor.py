"""The executor under test: `perennial executor` with the benchmark's agent, and optionally the model in process."""

import sys
from collections.abc import Callable
from pathlib import Path

import orjson
import uvloop

from bench.model import TOOL_NAME, TOOL_RESULT, ScriptedModel
from bench.workload import INSTRUCTIONS
from perennial import Agent, Model, tool
from perennial.core.events import ModelAnswered, ModelCalled, ToolCall, Usage
from perennial.executor import process
from perennial.executor.definitions import Definitions
from perennial.settings import Settings


@tool(name=TOOL_NAME)
async def look_up(key: str) -> str:
    """Look up one record."""
    return TOOL_RESULT


# No peer compacts its prompts, and the script would not know its turn after a summary.
scripted = Model("scripted", context_window=10_000_000)
agent = Agent("bench", model=scripted, instructions=INSTRUCTIONS, tools=[look_up])


class InProcess:
    """As for the peers, the model gets a request's bytes and its reply is parsed whole. There is no HTTP."""

    def __init__(self) -> None:
        self._model = ScriptedModel()

    async def call(
        self,
        model: Model,
        request: bytes,
        intent: ModelCalled,
        on_text: Callable[[str], None],
        on_bytes: Callable[[bytes], None] | None = None,
    ) -> tuple[ModelAnswered, Usage]:
        completion = orjson.loads(self._model.reply(request, may_stream=False).body)
        message, used = completion["choices"][0]["message"], completion["usage"]
        calls = tuple(ToolCall(**call["function"]) for call in message.get("tool_calls", ()))
        answer = ModelAnswered(
            step=intent.step, attempt=intent.attempt, text=message["content"] or "", calls=calls
        )
        return answer, Usage(input_tokens=used["prompt_tokens"], output_tokens=used["completion_tokens"])

    def key_stamp(self, model: Model) -> object:
        return None


if __name__ == "__main__":
    ready, where = Path(sys.argv[1]).touch, sys.argv[2]
    if where == "http":
        process.run(Settings.load(), [Path(each) for each in sys.argv[3:] or [__file__]], ready)
    else:
        uvloop.run(process.serve(Settings.load(), Definitions([agent], {}), InProcess(), (), ready))
