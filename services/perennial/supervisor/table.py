"""A table of the file that `PERENNIAL_SUPERVISION` names."""

from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from perennial.core.errors import PerennialError, explain
from perennial.core.text import shorten


def plain(word: Any) -> Any:
    return word.strip().lower().replace("-", "_") if isinstance(word, str) else word


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Word = BeforeValidator(plain)
OneOrMore = BeforeValidator(_listed)


def entries(table: object, title: str, known: list[str] | None = None) -> dict[str, Any]:
    """Keys may be in any letter case, and have - for _."""
    if not isinstance(table, dict):
        raise PerennialError(f"{title} must be a table.")
    found: dict[str, Any] = {}
    for written, value in table.items():
        if (key := plain(written)) in found:
            if not (type(value) is type(earlier := found[key]) is dict and value.keys().isdisjoint(earlier)):
                raise PerennialError(f"{title} has `{key}` twice.")
            value = earlier | value
        if known and key not in known:
            raise PerennialError(f"{title} has no {shorten(written, 100)!r}. It takes {', '.join(known)}.")
        found[key] = value
    return found


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def read(cls, table: object, title: str) -> Self:
        try:
            return cls.model_validate(entries(table, title, list(cls.model_fields)))
        except ValidationError as error:
            raise PerennialError(f"In {title}, {explain(error).rstrip('.')}.") from None
