"""Talking to init.c. It runs among the sandbox's own processes, so its replies are checked like any input."""

import asyncio
import errno
import json
import os
import socket
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from sandboxd import wire
from sandboxd.errors import Conflict, NotFound, SandboxError, TooLarge, Unavailable
from sandboxd.runtime.network import Network

MAX_REQUEST = 128 << 10
_ADDRESS = "\0sandboxd-init-1"
_PATIENCE_SECONDS = 20
_COMMANDS = TypeAdapter(list[wire.Command])


class Guest:
    def __init__(self, network: Network) -> None:
        self._network = network

    async def start(
        self, id: str, command: wire.NewCommand, env: Mapping[str, str], cwd: str, user: tuple[int, int]
    ) -> wire.Command:
        """Does nothing if the ID has been started before."""
        size = command.terminal or wire.Size()
        flags = (
            "b" * command.background
            + "i" * command.stdin
            + "m" * command.merge_stderr
            + "t" * bool(command.terminal)
        )
        timeout_ms = max(round(command.timeout * 1000), 1) if command.timeout else 0
        variables = (f"{name}={value}" for name, value in env.items())
        fields = (
            flags,
            timeout_ms,
            size.rows,
            size.columns,
            *user,
            cwd,
            len(command.argv),
            *command.argv,
            *variables,
        )
        return wire.Command(**_ended((await self._call("start", id, *fields))[0]))

    async def command(self, id: str) -> wire.Command:
        return wire.Command(**_ended((await self._call("describe", id))[0]))

    async def commands(self) -> list[wire.Command]:
        return _COMMANDS.validate_python(
            [_ended(each) for each in (await self._call("list", ""))[0]["commands"]]
        )

    async def read(self, id: str, stdout: int, stderr: int, wait: float) -> wire.Output:
        """Waits up to `wait` seconds for more, or less if a checkpoint begins."""
        try:
            async with asyncio.timeout(wait or None):
                head, data = await self._call("read", id, stdout, stderr, int(wait > 0), patience=wait)
        except TimeoutError:
            head, data = await self._call("read", id, stdout, stderr, 0)
        (stdout, stderr), split = head["offsets"], head["split"]
        return wire.Output(
            stdout=data[:split],
            stdout_offset=stdout,
            stderr=data[split:],
            stderr_offset=stderr,
            **_ended(head),
        )

    async def write(self, id: str, data: bytes, close: bool) -> int:
        """Returns how much the command's stdin had room for. It is closed only if that was all."""
        piece = data[: 64 << 10]
        return int((await self._call("write", id, int(close and piece == data), data=piece))[0]["written"])

    async def signal(self, id: str, number: int) -> None:
        await self._call("signal", id, number)

    async def resize(self, id: str, size: wire.Size) -> None:
        await self._call("resize", id, size.rows, size.columns)

    async def quiesce(self) -> None:
        """Send away all who wait for output."""
        await self._call("quiesce", "")

    async def _call(
        self, operation: str, id: str, *fields: object, data: bytes = b"", patience: float = 0
    ) -> tuple[dict[str, Any], bytes]:
        request = b"".join(f"{field}\0".encode() for field in (operation, id, *fields)) + data
        if len(request) > MAX_REQUEST:
            raise TooLarge(
                f"A command with its environment can have {MAX_REQUEST:,} bytes. Put the rest in a file."
            )
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(patience + _PATIENCE_SECONDS):
                with self._network.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
                    connection.connect(_ADDRESS)
                    connection.send(request)
                    line, _, rest = (await loop.sock_recv(connection, 160 << 10)).partition(b"\n")
                    await loop.sock_recv(connection, 1)  # Until init has closed its end, CRIU must not look.
            head = dict(json.loads(line))
        except (OSError, ValueError, TypeError) as error:
            raise Unavailable(f"The sandbox's init did not answer ({type(error).__name__}).") from None
        if "errno" in head:
            raise _refusal(id, head["errno"])
        return head, rest


def _ended(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"exit_code": None} if fields["exit_code"] < 0 else fields


def _refusal(id: str, number: int) -> SandboxError:
    match number:
        case errno.ESRCH:
            return NotFound(f"There is no command {id}.")
        case errno.EPIPE | errno.EIO:
            return Conflict(f"The command {id} is not reading its stdin.")
        case errno.EAGAIN:
            return Conflict(
                "The sandbox is at its limit of processes, so nothing was started. End a command first."
            )
        case errno.EMFILE:
            return Conflict("The sandbox has 256 commands open, so nothing was started. End one first.")
    return Conflict(f"The command {id} was not started: {os.strerror(number)}.")
