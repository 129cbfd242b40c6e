"""An executor in a child process, and the two files through which it and its parent talk.

The child loads the agents and reports, so that a broken file is found before any server starts. It makes
its slow imports while they start, and joins them once the parent has written their addresses.
"""

import json
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from perennial.core.errors import PerennialError
from perennial.local.process import Process

REPORT, ADDRESSES = "report.json", "addresses.json"
START_SECONDS = 120


class Report(BaseModel):
    """`sources` are the user's Python files that the child has imported."""

    stage: Literal["loading", "loaded", "ready"] = "loading"
    definitions: list[str] = []
    sources: list[Path] = []
    warnings: list[str] = []
    error: str | None = None


def publish(path: Path, content: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(content)
    draft.replace(path)


class Worker:
    """Its files go in a new folder under `parent`, which the caller removes."""

    def __init__(
        self, parent: Path, files: Sequence[Path], env: Mapping[str, str], log: Path | None = None
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        self._deadline = time.monotonic() + START_SECONDS
        # -P, or a user's redis.py in the current folder would be imported in place of the library.
        child = [sys.executable, "-P", "-m", "perennial.cli.dev.child", str(self._folder), *map(str, files)]
        self.process = Process(child, env=env, log=log)

    @property
    def report(self) -> Report:
        try:
            return Report(**json.loads((self._folder / REPORT).read_bytes()))
        except FileNotFoundError:
            return Report()

    def connect(self, kafka: str, redis: str, others: Mapping[str, str]) -> None:
        self._deadline = time.monotonic() + START_SECONDS
        publish(
            self._folder / ADDRESSES,
            json.dumps({"PERENNIAL_KAFKA": kafka, "PERENNIAL_REDIS": redis, **others}),
        )

    def failure(self) -> str | None:
        """Why it has ended, or will never be ready. None while all is well."""
        status, report = self.process.wait(0), self.report
        if status is not None:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            return report.error or f"Executor {self.process.pid} {how}."
        if report.stage != "ready" and time.monotonic() > self._deadline:
            self.process.kill()
            doing = "loading its files" if report.stage == "loading" else "joining the group"
            return f"Executor {self.process.pid} was still {doing} after {START_SECONDS} s."
        return None

    def wait_until(self, stage: Literal["loaded", "ready"]) -> Report:
        while (report := self.report).stage not in (stage, "ready"):
            if failure := self.failure():
                raise PerennialError(failure)
            time.sleep(0.02)
        return report
