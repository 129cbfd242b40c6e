"""The supervisor of `perennial dev`."""

from perennial.cli.dev.service import Service
from perennial.settings import Settings


class Supervisor(Service):
    name = "supervisor"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        super().__init__([settings.supervision.expanduser()] if settings.supervision else [])

    def _prepare(self) -> None:
        if self._settings.supervision or self._settings.webhook:
            from perennial.supervisor.policy import load_policy

            load_policy(self._settings)
