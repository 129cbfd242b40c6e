"""All the MCP servers of one executor."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

from perennial.authoring.mcp import MCP
from perennial.authoring.tool import Tool
from perennial.mcp.connection import Connection
from perennial.tasks import in_thread


class Servers:
    """One connection for each distinct `MCP`, shared by all agents. `on_change` says that `tools` has a new answer."""

    def __init__(self, servers: Iterable[MCP], on_change: Callable[[], None]) -> None:
        self._connections = {server: Connection(server, on_change) for server in dict.fromkeys(servers)}
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        """Connects in the background."""
        importing = asyncio.Lock()  # Threads that import a package at once can each see half of it.

        async def load() -> None:
            async with importing:
                await in_thread(lambda: import_module("perennial.mcp.session"))

        self._tasks = [asyncio.create_task(each.run(load)) for each in self._connections.values()]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def settled(self, seconds: float) -> None:
        """Wait until each server has listed its tools or failed once, but no longer than `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for connection in self._connections.values():
                    await connection.settled.wait()

    def tools(self, server: MCP) -> tuple[Tool[..., Any], ...] | str:
        """The last listing, which is the same object until it changes, or why there has never been one."""
        return self._connections[server].tools
