"""References to secrets. A document never holds one."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationInfo, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from perennial.core.errors import PerennialError
from perennial.documents.document import Like, Table

MAX_SECRET_BYTES = 8192
_PLACES = ["file"], ["env"], ["secretKeyRef"]


class KeyRef(Table):
    """A key of a Secret in the same namespace."""

    name: Annotated[str, Like(r"[a-z0-9][a-z0-9.-]{0,252}", "write a Secret's name")]
    """The Secret."""
    key: Annotated[str, Like(r"[A-Za-z0-9._-]{1,253}", "write a key of the Secret")]
    """The key in its data."""


class Secret(Table):
    """Where a secret is kept."""

    model_config = ConfigDict(json_schema_extra={"required": ["secretKeyRef"]})

    secret_key_ref: KeyRef | None = None
    # Only in files, whose author could read these anyway.
    file: SkipJsonSchema[Path | None] = None
    env: SkipJsonSchema[str | None] = None
    _text: str | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, given: Any) -> Any:
        """No error repeats the setting, in case the secret itself was put there."""
        if not (isinstance(given, dict) and list(given) in _PLACES and all(given.values())):
            raise ValueError(
                "write `file: PATH`, `env: VARIABLE` or `secretKeyRef: {name: NAME, key: KEY}`, "
                "and never the secret itself"
            )
        return given

    @field_validator("file")
    @classmethod
    def _beside_the_document(cls, file: Path, info: ValidationInfo) -> Path:
        return Path((info.context or {}).get("folder", ""), os.path.expanduser(file))  # noqa: PTH111

    @model_validator(mode="after")
    def _as_resolved(self, info: ValidationInfo) -> Self:
        if (resolved := (info.context or {}).get("secrets")) is not None:
            self._text = resolved.get(self.place, "")
        return self

    @property
    def place(self) -> str:
        return self.model_dump_json(exclude_none=True)

    def read(self) -> list[str]:
        """Its lines: as they came with its document, or else as they are now."""
        text = self._here() if self._text is None else self._text
        if not (lines := [line.strip() for line in text.split("\n") if line.strip()]):
            raise PerennialError("Its variable is not set." if self.env else "Its file is empty.")
        return lines

    def _here(self) -> str:
        if self.secret_key_ref:
            raise PerennialError("A `secretKeyRef` needs the operator, or `perennial dev`.")
        if not self.file:
            return os.environ.get(self.env or "", "")
        return read_secret_file(self.file, "Its file cannot be read")


def read_secret_file(file: Path, failure: str) -> str:
    """An error starts with `failure`, and has no path, in case the secret itself was put in its place."""
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_SECRET_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PerennialError(f"{failure}: {reason}.") from None
    if len(text.encode()) > MAX_SECRET_BYTES:  # Cut short, the start of its last line would pass for a key.
        raise PerennialError(f"{failure}: it is over the limit of {MAX_SECRET_BYTES:,} bytes.")
    return text


def secrets_in(value: object, path: str = "spec") -> Iterator[tuple[str, Secret]]:
    """Each with the path of its field."""
    if isinstance(value, Secret):
        yield path, value
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            yield from secrets_in(getattr(value, name), f"{path}.{field.alias or name}")
    elif isinstance(value, tuple | dict):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from secrets_in(each, f"{path}.{key}")
