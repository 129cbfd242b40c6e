"""Which computer an agent gets."""

import re
from dataclasses import dataclass

from perennial.core.errors import PerennialError


@dataclass(frozen=True)
class Computer:
    """A sandbox from this template. All agents of a tenant that give the same `shared` name use one."""

    template: str
    shared: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", self.template):
            raise PerennialError(f"{self.template!r} is not a template's name. Try `base` or `web-app`.")
