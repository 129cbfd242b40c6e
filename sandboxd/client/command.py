"""One command, by its ID. Following it outlasts checkpoints, suspends and restarts of sandboxd."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from sandboxd import wire
from sandboxd.errors import Conflict

_PIECE = 64 << 10


@dataclass(frozen=True)
class Result:
    """`limit` is one that the sandbox hit meanwhile: memory, processes or disk."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool
    limit: wire.Limit | None

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


def path_of(id: str) -> str:
    return f"/commands/{quote(id, safe='')}"


class Command:
    def __init__(self, call: Callable[..., Awaitable[bytes]], id: str) -> None:
        self.id, self._path, self._call = id, path_of(id), call

    async def read(self, stdout: int = 0, stderr: int = 0, wait: float = 0) -> wire.Output:
        """One piece, from these offsets."""
        query = {"stdout": stdout, "stderr": stderr, "wait": wait}
        return wire.Output.model_validate_json(await self._call("GET", f"{self._path}/output", query=query))

    async def output(self, stdout: int = 0, stderr: int = 0) -> AsyncIterator[wire.Output]:
        """Every piece from these offsets on, as it is written. The last has `exit_code`."""
        while True:
            piece = await self.read(stdout, stderr, 30)
            stdout, stderr = piece.stdout_offset + len(piece.stdout), piece.stderr_offset + len(piece.stderr)
            if piece.stdout or piece.stderr or piece.exit_code is not None:
                yield piece
            if piece.exit_code is not None:
                return

    async def result(self, input: bytes | None = None) -> Result:
        async def feed() -> None:
            with suppress(Conflict):  # It need not read all of it.
                await self.write(input or b"", close=True)

        async def gather() -> list[wire.Output]:
            return [piece async for piece in self.output()]

        if input is None:
            pieces = await gather()
        else:
            jobs = asyncio.create_task(gather()), asyncio.create_task(feed())
            try:
                pieces, _ = await asyncio.gather(*jobs)
            finally:  # If one fails, the other could wait for ever.
                for job in jobs:
                    job.cancel()
                await asyncio.wait(jobs)
        stdout, stderr = b"".join(each.stdout for each in pieces), b"".join(each.stderr for each in pieces)
        return Result(pieces[-1].exit_code or 0, stdout, stderr, pieces[-1].timed_out, pieces[-1].limit)

    async def write(self, data: bytes, *, close: bool = False) -> None:
        """To its stdin or its terminal. Waits while it is not reading."""
        at, pause = 0, 0.001
        while True:
            query = {"close": close and at + _PIECE >= len(data)}
            piece = data[at : at + _PIECE]
            taken = int(await self._call("POST", f"{self._path}/stdin", query=query, data=piece))
            at += taken
            if at == len(data):
                return
            await asyncio.sleep(pause := 0 if taken else min(pause * 2 + 0.001, 0.25))

    async def kill(self, signal: int = 9) -> None:
        """9 also ends all its descendants."""
        await self._call("POST", f"{self._path}/signal", query={"number": int(signal)})

    async def resize(self, rows: int, columns: int) -> None:
        await self._call(
            "PUT", f"{self._path}/size", repeatable=True, json={"rows": rows, "columns": columns}
        )
