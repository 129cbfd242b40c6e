"""Writing dev.json. `Settings.load` reads it, and takes one that is not locked for a dead process's."""

import fcntl
import json
import os
from pathlib import Path
from typing import IO, Any

from pydantic import SecretStr

from perennial.cli.dev.gateway import Gateway
from perennial.cli.dev.supervisor import Supervisor
from perennial.local.stack import Stack
from perennial.settings import SHARED_BY_DEV, Settings


class DevFile:
    def __init__(self, settings: Settings, stack: Stack, sandboxd: dict[str, str]) -> None:
        self._path = settings.dev_file
        given = {
            name: _plain(getattr(settings, name))
            for name in SHARED_BY_DEV
            if name in settings.model_fields_set
        }
        if settings.store and "://" not in settings.store:
            given["store"] = _plain(Path(settings.store))
        self._content: dict[str, Any] = {
            "version": 1,
            "pid": os.getpid(),
            **given,
        }
        self._content |= {"kafka": stack.kafka, "redis": stack.redis}
        self._content |= {name.lower(): sandboxd.get(name) for name in ("SANDBOXD_URL", "SANDBOXD_TOKEN")}
        self._held: IO[str] | None = None

    def update(self, executor_pids: list[int], supervisor: Supervisor, gateway: Gateway) -> None:
        content = self._content | {"url": gateway.url, "token": gateway.token}
        content |= {
            "executor_pids": executor_pids,
            "supervisor_pid": supervisor.pid,
            "gateway_pid": gateway.pid,
        }
        if content == self._content and self._path.exists():
            return
        self._content = content
        draft = self._path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w")
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps(self._content, indent=2), file=file, flush=True)
        draft.replace(self._path)
        self._hold(file)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        self._hold(None)

    def _hold(self, file: IO[str] | None) -> None:
        if self._held:
            self._held.close()
        self._held = file


def _plain(value: object) -> object:
    """As a command in another folder needs it."""
    if isinstance(value, Path):
        return str(value.expanduser().absolute())
    return value.get_secret_value() if isinstance(value, SecretStr) else value
