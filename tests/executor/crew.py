"""Agents with teams, timers and scripts, and a script for their model. It also loads in a process of its own."""

import json
import os
from pathlib import Path

from perennial import Agent, Context, Team, tool
from perennial.testing import call


def do(*calls):
    """A message that has the model make these calls."""
    return json.dumps([[each.name, json.loads(each.arguments)] for each in calls])


def script(prompt):
    if prompt.results:
        return " | ".join(prompt.results)
    if prompt.text.startswith("[["):
        return [call(name, **arguments) for name, arguments in json.loads(prompt.text)]
    return f"re: {prompt.text}"


def payments():
    return Path(os.environ["PERENNIAL_HOME"], "payments")


@tool
async def pay(ctx: Context, amount: int) -> int:
    with payments().open("a") as file:
        print(ctx.agent_id, amount, file=file)
    return amount


worker = Agent("worker", model="scripted", tools=[pay], timers=True, team=Team())
lead = Agent(
    "lead",
    model="scripted",
    tools=[pay],
    timers=True,
    code_mode=True,
    team=Team(spawn=["worker"], forks=5, message=["worker", "nobody", "peer-*"]),
)
