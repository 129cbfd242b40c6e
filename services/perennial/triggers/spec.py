"""The `Trigger` document, as users write it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from perennial.core.errors import PerennialError
from perennial.core.events import Mode
from perennial.triggers.occurrence import as_text

_PATH = r"\$type|[^\s.{}$][^\s.{}]*(?:\.[^\s.{}]+)*"
PLACEHOLDER = re.compile(rf"\{{\{{\s*({_PATH})\s*\}}\}}")
_MAX_SECRET_BYTES = 8192


def _like(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


def _patterns(given: Any) -> Any:
    """One stands for a list of one. A number or `true` is compared as it is spelled in JSON."""
    listed = given if isinstance(given, list) else [given]
    return [as_text(each) if isinstance(each, int) else each for each in listed]


Word = BeforeValidator(lambda given: given.lower() if isinstance(given, str) else given)
Label = Annotated[
    str, _like(r"[a-z0-9][a-z0-9-]{0,62}", "write up to 63 lower-case letters, digits and hyphens")
]
Stem = Annotated[
    str,
    _like(
        r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}",
        "write up to 63 letters, digits and ._- here, and list the payload's fields in `per`",
    ),
]
Definition = Annotated[
    str, _like(r"[A-Za-z0-9][A-Za-z0-9._:+=#-]{0,127}", "write a definition's name, with no tenant")
]
FieldPath = Annotated[str, _like(_PATH, "write a path such as repository.full_name")]
Patterns = Annotated[tuple[str, ...], BeforeValidator(_patterns), Field(min_length=1, max_length=100)]
Topic = Annotated[str, _like(r"[A-Za-z0-9][A-Za-z0-9._-]{0,248}", "write one topic's name, and no pattern")]
Url = Annotated[
    str, _like(r"https?://[^\s/?#@]+(/[^\s?#]*)?", "write a URL that starts with https://, with no password")
]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", alias_generator=to_camel)


class Secret(_Table):
    """Where one is kept. No error repeats the setting, in case the secret itself was put there."""

    file: Path | None = None
    env: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and list(given) in (["file"], ["env"])):
            raise ValueError("write `file: PATH` or `env: VARIABLE`, and never the secret itself")
        return given

    @field_validator("file")
    @classmethod
    def _beside_the_document(cls, file: Path, info: ValidationInfo) -> Path:
        return Path((info.context or {}).get("folder", ""), os.path.expanduser(file))  # noqa: PTH111

    def read(self) -> list[str]:
        """Its lines, as it is now."""
        try:
            if self.file:
                with self.file.open(encoding="utf-8-sig") as opened:
                    text = opened.read(_MAX_SECRET_BYTES)
            else:
                text = os.environ.get(self.env or "", "")
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise PerennialError(f"Its file cannot be read: {reason}.") from None
        if not (lines := [line.strip() for line in text.split("\n") if line.strip()]):
            raise PerennialError("Its file is empty." if self.file else "Its variable is not set.")
        return lines


class Replying(_Table):
    token: Secret
    api_url: Url | None = None
    timeout_seconds: float = Field(180, gt=0, le=3600)


class Rule(_Table):
    events: Patterns = ("*",)
    when: dict[FieldPath, Patterns] = Field({}, max_length=20)
    unless: dict[FieldPath, Patterns] = Field({}, max_length=20)
    agent: Stem
    per: Annotated[tuple[FieldPath, ...], BeforeValidator(_patterns), Field(max_length=8)] | None = None
    definition: Definition
    mode: Annotated[Mode, Word] = "steer"
    text: str | None = Field(None, min_length=1, max_length=8192)
    id: FieldPath | None = None
    reply: bool = True

    @field_validator("text")
    @classmethod
    def _has_only_paths(cls, text: str) -> str:
        if len(PLACEHOLDER.findall(text)) > 50 or "{{" in PLACEHOLDER.sub("", text):
            raise ValueError("write up to 50 placeholders, each a path such as {{ comment.body }}")
        return text


class Spec(_Table):
    source: Annotated[Literal["github", "slack", "zendesk", "standard", "kafka"], Word]
    secrets: tuple[Secret, ...] = Field((), max_length=8)
    topic: Topic | None = None
    since: AwareDatetime | None = None
    reply: Replying | None = None
    rules: tuple[Rule, ...] = Field(max_length=100)

    @model_validator(mode="after")
    def _suits_its_source(self) -> Self:
        needed, others = ("topic", ["secrets"]) if self.source == "kafka" else ("secrets", ["topic", "since"])
        if not getattr(self, needed):
            raise ValueError(f"a {self.source} trigger needs `{needed}`")
        for name in others + ["reply"] * (self.source not in ("github", "slack")):
            if getattr(self, name):
                raise ValueError(f"a {self.source} trigger takes no `{name}`")
        if self.source == "standard" and any(rule.per is None for rule in self.rules):
            raise ValueError(
                "each rule of a standard trigger needs `per`: write `per: []` for a single agent"
            )
        return self


class Metadata(_Table):
    name: Label
    namespace: Label | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Trigger(_Table):
    api_version: Literal["perennial.dev/v1"]
    kind: Literal["Trigger"]
    metadata: Metadata
    spec: Spec

    @property
    def name(self) -> str:
        return self.within_tenant(self.metadata.name)

    def within_tenant(self, name: str) -> str:
        return f"{self.metadata.namespace}/{name}" if self.metadata.namespace else name
