"""An agent for the console's tests. Its model is scripted: it makes the calls that a message lists, or repeats it."""

import asyncio
import json

from perennial import Agent, Budget, Model, tool
from perennial.testing import ScriptedModel, call

MODEL = Model("scripted", price={"input": 1000, "output": 1000})


def do(name, /, **arguments):
    return json.dumps([name, arguments])


def script(prompt):
    if prompt.results:
        return f"Result: {prompt.results[-1]}"
    if prompt.text.startswith('["'):
        name, arguments = json.loads(prompt.text)
        return call(name, **arguments)
    return f"Heard by {prompt.model}:\n\n{prompt.text}"


class Halting(ScriptedModel):
    """It streams the first half of each answer, and the rest once `go` is set."""

    def __init__(self):
        super().__init__(script)
        self.go = asyncio.Event()
        self.go.set()

    async def call(self, model, request, intent, on_text):
        said = []
        answer, usage = await super().call(model, request, intent, said.append)
        text = "".join(said)
        on_text(text[: len(text) // 2])
        await self.go.wait()
        on_text(text[len(text) // 2 :])
        return answer, usage


class Shop:
    def __init__(self):
        self.model, self.counted, self.refunds = Halting(), asyncio.Event(), []

        @tool
        async def count_stock() -> str:
            await self.counted.wait()
            return "12 in stock"

        @tool
        async def echo(text: str) -> str:
            return text

        @tool(approval=True)
        async def refund(payment: int, note: str = "") -> str:
            self.refunds.append((payment, note))
            return f"refunded {payment}"

        tools = [count_stock, echo, refund]
        self.agent = Agent(
            "shop",
            model=MODEL,
            instructions="Run the shop.",
            tools=tools,
            memory=True,
            budget=Budget(tokens=10**6, per="day"),
        )
