"""Something that happened outside, in one form for every source."""

import json
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from perennial.core.errors import PerennialError


class Unusable(PerennialError):
    """It is genuine, but no message can be made of it."""


@dataclass(frozen=True)
class Occurrence:
    """A redelivery has the same `id`. `subject` names its pull request, thread, ticket or key, if it has one.

    `address` is where a reply goes, as its vendor spells it.
    """

    id: str
    type: str
    payload: Any
    subject: tuple[Any, ...] | None = None
    address: str | None = None
    time: int | None = None

    def find(self, path: str) -> list[Any]:
        return [self.type] if path == "$type" else find(self.payload, path)


def find(value: Any, path: str) -> list[Any]:
    """The values at a path such as `pull_request.labels.name`. Of a list it takes each item, or the one numbered."""
    found = [value]
    for step in path.split("."):
        if step.isdecimal():
            found = [
                dict(enumerate(each)).get(int(step)) if type(each) is list else _at(each, step)
                for each in found
            ]
        else:
            found = [_at(each, step) for each in items(found)]
    return [each for each in found if each is not None]


def first(value: Any, *paths: str) -> Any:
    return next((found for path in paths for found in find(value, path)), None)


def items(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def is_key(value: Any) -> bool:
    """Not a fraction, as two of those can be read as one."""
    return type(value) in (str, int, UUID) and value != ""


def as_text(value: Any) -> str:
    """Avro has times, decimals and bytes, which JSON lacks."""
    if isinstance(value, dict | list | tuple | bool):
        try:
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
        except RecursionError:
            raise Unusable("The payload is nested too deeply.") from None
    return str(value)


def _at(value: Any, name: str) -> Any:
    return value.get(name) if type(value) is dict else None
