"""`sandboxd exec`: joining our standard streams, or our terminal, to a command's."""

import asyncio
import os
import shutil
import signal
import stat
import sys
import termios
import threading
import tty
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from typing import Any

from sandboxd import Client, Command, SandboxError
from sandboxd.cli.terminal import notice

TIMED_OUT = 124


async def execute(
    client: Client,
    id: str,
    argv: list[str],
    name: str | None,
    stdin: bool,
    terminal: bool,
    options: dict[str, Any],
) -> int:
    if not (argv or name):
        raise SandboxError("Give a command after --, or the --id of one that has been started.")
    sandbox = client.sandbox(id)
    given = os.fstat(0).st_mode
    stdin = (stdin or terminal or stat.S_ISFIFO(given) or stat.S_ISREG(given)) and not options["background"]
    size = _size() if terminal else None
    command = (
        await sandbox.start(argv, id=name, stdin=stdin, terminal=size, **options)
        if argv
        else sandbox.command(name or "")
    )
    if options["background"]:
        print(command.id)
        return 0

    loop = asyncio.get_running_loop()

    def soon(job: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(job, loop)

    with ExitStack() as undo:
        if terminal and os.isatty(0):
            undo.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0)
            loop.add_signal_handler(signal.SIGWINCH, lambda: soon(command.resize(*_size())))
        if argv:  # Someone who only looks on can leave without ending it.
            signals = iter([signal.SIGINT])
            loop.add_signal_handler(signal.SIGINT, lambda: soon(command.kill(next(signals, signal.SIGKILL))))
            loop.add_signal_handler(signal.SIGTERM, lambda: soon(command.kill()))
        if stdin:
            threading.Thread(target=_feed, args=(command, loop), daemon=True).start()
        try:
            async for piece in command.output():
                for data, out in (piece.stdout, sys.stdout.buffer), (piece.stderr, sys.stderr.buffer):
                    out.write(data)
                    out.flush()
        except BrokenPipeError:
            await command.kill(signal.SIGPIPE)
            os._exit(128 + signal.SIGPIPE)
    if piece.limit:
        notice(f"sandboxd: the sandbox hit its limit of {piece.limit}.")
    if piece.timed_out:
        notice("sandboxd: the command timed out, and it and its descendants were ended.")
    return TIMED_OUT if piece.timed_out else piece.exit_code or 0


def _feed(command: Command, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(Exception):  # The command has ended, or has closed its stdin.
        while data := os.read(0, 64 << 10):
            asyncio.run_coroutine_threadsafe(command.write(data), loop).result()
        asyncio.run_coroutine_threadsafe(command.write(b"", close=True), loop).result()


def _size() -> tuple[int, int]:
    size = shutil.get_terminal_size()
    return size.lines, size.columns
