"""Runs a downloader behind a progress bar, and explains its failure."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from perennial.core.errors import PerennialError
from perennial.core.text import shorten
from perennial.local.process import Process

_DEADLINE_SECONDS = 1800
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+")  # user:password@, and conda's tokens


def download(
    what: str,
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path,
    measure: Callable[[str], tuple[str, float | None]],
    advice: str,
) -> None:
    """`measure` turns the output so far into an amount to show and, if known, the fraction done."""
    log = cwd / "download.log"
    deadline = time.monotonic() + _DEADLINE_SECONDS
    console = Console(stderr=True)
    console.print(f"Downloading {what} (first use only)", markup=False, highlight=False)
    columns = (BarColumn(), "{task.description}", TimeElapsedColumn())
    display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    bar = display.add_task("", total=None)
    shown = display if console.is_terminal else nullcontext()
    with shown, Process(command, env=env, cwd=cwd, log=log) as downloader:
        while (status := downloader.wait(0.1)) is None and time.monotonic() < deadline:
            amount, done = measure(log.read_text(errors="replace"))
            display.update(bar, description=amount, completed=done, total=None if done is None else 1)
    if status != 0:
        reason = "it took too long" if status is None else _reason(log.read_text(errors="replace"))
        raise PerennialError(f"Could not download {what}: {reason}\n{advice}")


def _reason(output: str) -> str:
    error = re.search(r"^\[ERROR\] (.+)", output, re.MULTILINE)
    return shorten(_CREDENTIALS.sub("***", error[1] if error else output.strip()[-2000:]), 1000)
