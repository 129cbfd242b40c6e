"""Agents for executors that run in processes of their own. Effects are counted in a file, outside Perennial."""

import asyncio
import os
import time
from pathlib import Path

from perennial import Agent, Context, tool

HOME = Path(os.environ.get("PERENNIAL_HOME", ""))


def effect(line):
    with (HOME / "effects").open("a") as effects:
        print(line, file=effects)


async def gate(name):
    """A test keeps a tool running for as long as a file of this name exists."""
    while (HOME / name).exists():
        await asyncio.sleep(0.02)


@tool
async def refund(ctx: Context) -> str:
    effect(f"refund {ctx.agent_id}")
    await gate("hold")
    return "refunded " + "x" * 100_000


@tool(recovery="retry")
async def look_up(ctx: Context) -> str:
    effect(f"look_up {ctx.step_id}")
    await gate("hold")
    return "found"


async def was_paid(ctx: Context) -> str | None:
    return "paid, as the bank confirms" if f"pay {ctx.step_id}\n" in (HOME / "effects").read_text() else None


@tool(recovery="reconcile", reconcile=was_paid)
async def pay(ctx: Context) -> str:
    effect(f"pay {ctx.step_id}")
    await gate("hold")
    return "paid"


@tool(recovery="skip", skipped="nobody was told")
async def notify(ctx: Context) -> str:
    effect(f"notify {ctx.step_id}")
    await gate("hold")
    return "told"


@tool(recovery="ask")
async def ship(ctx: Context) -> str:
    effect(f"ship {ctx.step_id}")
    await gate("hold")
    return "shipped"


@tool(recovery="retry")
async def explode() -> str:
    await gate("fuse")
    if not (HOME / "fixed").exists():
        os._exit(9)
    return "fine now"


@tool(recovery="retry")
async def freeze() -> str:
    time.sleep(60)
    return "thawed"


bank = Agent("bank", model="scripted", tools=[refund, look_up, pay, notify, ship, explode, freeze])
