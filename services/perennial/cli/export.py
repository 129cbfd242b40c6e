"""`perennial export`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import TextIO

from perennial.cli.terminal import write
from perennial.client import Client
from perennial.client.export import Format
from perennial.core.errors import PerennialError


async def export(event_or_agent: str, format: Format, output: Path | None) -> None:
    async with Client() as client:
        pieces = client.export(event_or_agent, format)
        if output is None or output == Path("-"):
            async for piece in pieces:
                write(piece, end="")
            return
        try:
            with _whole_or_not_at_all(output) as file:
                async for piece in pieces:
                    file.write(piece)
        except OSError as error:
            raise PerennialError(f"Cannot write {output}: {error.strerror}.") from None


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[TextIO]:
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("w") as file:
            yield file
        return
    path = path.resolve()
    descriptor, draft = mkstemp(prefix=".perennial-export-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "w") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
