"""The model call and the tool that the peers share. Messages are plain dicts, the cheapest form to store.

Over HTTP the peers call `chat.completions.create`, as their users do. The asynchronous client runs on its
aiohttp transport, which takes less CPU than the default one.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import orjson
from openai import AsyncOpenAI, DefaultAioHttpClient, OpenAI

from bench.model import TOOL_NAME, TOOL_RESULT, ScriptedModel
from bench.workload import INSTRUCTIONS

Message = dict[str, Any]

_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
_TOOL = {"name": TOOL_NAME, "description": "Look up one record.", "parameters": _PARAMETERS}
_MODEL = ScriptedModel()


def opening(text: str) -> list[Message]:
    return [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]


def run_tool(call: Message) -> Message:
    return {"role": "tool", "tool_call_id": call["id"], "content": TOOL_RESULT}


@contextmanager
def blocking_model(url: str | None) -> Iterator[Callable[[list[Message]], Message]]:
    """Call the stub at `url`, or else the model in this process."""
    with OpenAI(base_url=url, api_key="unused") as client:

        def complete(messages: list[Message]) -> Message:
            if url is None:
                return _in_process(messages)
            completion = client.chat.completions.create(**_request(messages))
            return dict(completion.choices[0].message.to_dict())

        yield complete


@asynccontextmanager
async def async_model(url: str | None) -> AsyncIterator[Callable[[list[Message]], Awaitable[Message]]]:
    unlimited = DefaultAioHttpClient(limits=httpx2.Limits(max_connections=0))
    async with AsyncOpenAI(base_url=url, api_key="unused", http_client=unlimited) as client:

        async def complete(messages: list[Message]) -> Message:
            if url is None:
                return _in_process(messages)
            completion = await client.chat.completions.create(**_request(messages))
            return dict(completion.choices[0].message.to_dict())

        yield complete


def _in_process(messages: list[Message]) -> Message:
    reply = _MODEL.reply(orjson.dumps(_request(messages)), may_stream=False)
    return dict(orjson.loads(reply.body)["choices"][0]["message"])


def _request(messages: list[Message]) -> dict[str, Any]:
    return {"model": "scripted", "messages": messages, "tools": [{"type": "function", "function": _TOOL}]}
