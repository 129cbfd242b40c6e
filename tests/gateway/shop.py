"""An agent for the gateway's tests. Its model is scripted."""

import json
from contextlib import asynccontextmanager

from perennial import Agent, Image, tool
from perennial.testing import Fail, ScriptedModel, call
from tests.gateway.server import path

PAGE = "<script>alert(1)</script>" * 5000


@tool(approval=True)
async def refund(cents: int) -> str:
    return f"refunded {cents}"


@tool
async def fetch() -> list:
    return [PAGE, Image(b"<svg onload=alert(1)>")]


def script(prompt):
    if prompt.results:
        return prompt.results[-1][-100:]
    return {
        "refund": call("refund", cents=500),
        "fetch": call("fetch"),
        "remember": call("edit_memory", file="notes.md", text="Likes tea."),
        "fail": Fail(400, "The script refuses."),
    }.get(prompt.text.partition("\n")[0], f"re: {prompt.text}")


def shop(name="shop", **options):
    return Agent(name, **{"model": "m", "instructions": "Be brief.", "tools": [refund, fetch]} | options)


async def open_shop(deployment, *others, **settings):
    model = ScriptedModel(script)
    agents = shop(memory=True), *others
    await deployment.executor(*agents, model=model, default_definition="shop", **settings)
    return model


@asynccontextmanager
async def stream(http, agent, **request):
    """Gives an iterator of the name, the ID and the data of each server-sent event."""

    async def frames():
        fields = {}
        async for line in response.aiter_lines():
            if name := line.partition(": ")[0].strip(":"):
                fields[name] = line.partition(": ")[2]
            elif fields:
                yield fields["event"], fields.get("id"), json.loads(fields["data"])
                fields = {}

    async with http.stream("GET", path(agent, "/stream"), **request) as response:
        assert response.status_code == 200
        yield frames()
