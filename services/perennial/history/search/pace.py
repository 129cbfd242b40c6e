"""Long work on the event loop, in slices. A thread would fight the loop for the interpreter at every system call."""

import asyncio
import time

_SLICE_SECONDS = 0.003


class Pace:
    """Await it often. However many jobs share it, about one slice of their work runs in a round of the loop."""

    def __init__(self) -> None:
        self._passing = asyncio.Lock()
        self._due = 0.0

    async def __call__(self) -> None:
        if time.monotonic() > self._due:
            async with self._passing:
                await asyncio.sleep(0)
            self._due = time.monotonic() + _SLICE_SECONDS
