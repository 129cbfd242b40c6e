"""The definition that `perennial dev` serves when it is given no file."""

import asyncio
import os
from datetime import datetime
from typing import Annotated

from pydantic import Field

from perennial import Agent, tool


@tool(recovery="retry")
def current_time() -> str:
    """The local date and time."""
    return datetime.now().astimezone().isoformat(timespec="seconds")


@tool(recovery="retry")
async def wait(seconds: Annotated[float, Field(ge=0, le=600)]) -> str:
    """Let some time pass."""
    await asyncio.sleep(seconds)
    return f"{seconds:g} seconds have passed."


assistant = Agent(
    "assistant",
    model=os.environ["PERENNIAL_DEV_MODEL"],
    instructions="You are a helpful assistant. Answer briefly.",
    tools=[current_time, wait],
)
