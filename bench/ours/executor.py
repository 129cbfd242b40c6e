"""The executor under test: `perennial executor` with the benchmark's agent, and optionally the model in process."""

import sys
from collections.abc import Callable
from pathlib import Path

import uvloop

from bench.model import TOOL_NAME, TOOL_RESULT, ScriptedModel
from bench.workload import INSTRUCTIONS
from perennial import Agent, Model, tool
from perennial.core.events import ModelAnswered, ModelCalled, Usage
from perennial.executor import process
from perennial.executor.definitions import Definitions
from perennial.models.chat import ChatAnswer
from perennial.models.sse import Decoder
from perennial.settings import Settings


@tool(name=TOOL_NAME)
async def look_up(key: str) -> str:
    """Look up one record."""
    return TOOL_RESULT


agent = Agent("bench", model="scripted", instructions=INSTRUCTIONS, tools=[look_up])


class InProcess:
    """As for the peers, the model gets a request's bytes and its reply is parsed. Only HTTP is left out."""

    def __init__(self) -> None:
        self._model = ScriptedModel()

    async def call(
        self, model: Model, request: bytes, intent: ModelCalled, on_text: Callable[[str], None]
    ) -> tuple[ModelAnswered, Usage]:
        answer = ChatAnswer()
        for event in Decoder().feed(self._model.reply(request).body):
            answer.take(event)
        assert answer.usage
        usage = Usage(
            input_tokens=answer.usage["prompt_tokens"], output_tokens=answer.usage["completion_tokens"]
        )
        return answer.event(intent), usage

    def key_stamp(self, model: Model) -> object:
        return None


if __name__ == "__main__":
    ready, where = Path(sys.argv[1]).touch, sys.argv[2]
    if where == "http":
        process.run(Settings.load(), [Path(__file__)], ready)
    else:
        uvloop.run(process.serve(Settings.load(), Definitions([agent], {}), InProcess(), (), ready))
