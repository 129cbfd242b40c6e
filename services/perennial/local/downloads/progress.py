"""Runs a downloader behind a progress bar, and explains its failure."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from perennial.core.errors import PerennialError
from perennial.core.text import shorten
from perennial.local.process import Process

_DEADLINE_SECONDS = 1800
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=/t/)[^/\s]+")  # user:password@, and conda's tokens

# A terminal has room for one live display, so parallel downloads share it.
_display = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TextColumn("{task.fields[amount]}"),
    TimeElapsedColumn(),
    console=Console(stderr=True),
    transient=True,
    redirect_stdout=False,
)
_display_lock = threading.Lock()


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
    with _bar(what) as bar, Process(command, env=env, cwd=cwd, log=log) as downloader:
        while (status := downloader.wait(0.1)) is None and time.monotonic() < deadline:
            amount, done = measure(log.read_text(errors="replace"))
            _display.update(bar, amount=amount, completed=done, total=None if done is None else 1)
    if status != 0:
        reason = "it took too long" if status is None else _reason(log.read_text(errors="replace"))
        raise PerennialError(f"Could not download {what}: {reason}\n{advice}")


def _reason(output: str) -> str:
    error = re.search(r"^\[ERROR\] (.+)", output, re.MULTILINE)
    return shorten(_CREDENTIALS.sub("***", error[1] if error else output.strip()[-2000:]), 1000)


@contextmanager
def _bar(what: str) -> Iterator[TaskID]:
    with _display_lock:
        _display.console.print(f"Downloading {what} (first use only)", markup=False, highlight=False)
        bar = _display.add_task(shorten(what, 40), total=None, amount="")
        if _display.console.is_terminal:
            _display.start()
    try:
        yield bar
    finally:
        with _display_lock:
            _display.remove_task(bar)
            if _display.live.is_started and not _display.tasks:
                _display.stop()
