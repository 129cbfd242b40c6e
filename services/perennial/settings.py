"""Settings, from `PERENNIAL_*` variables and from the dev.json of a running `perennial dev`."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from perennial.core.errors import PerennialError, explain


class Settings(BaseSettings):
    """Each field is the variable `PERENNIAL_<FIELD>`. docs/configuration.md describes them."""

    model_config = SettingsConfigDict(env_prefix="PERENNIAL_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("perennial"))
    kafka: str | None = None
    kafka_properties: Path | None = None
    schema_registry: SecretStr | None = None
    redis: SecretStr | None = None
    store: str | None = None

    topic_prefix: str = Field("perennial", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(12, ge=1)
    reply_topics: Annotated[tuple[str, ...], NoDecode] = ()

    models: Path | None = None
    default_definition: str | None = None
    max_steps: int = Field(10_000, ge=1)
    drain_seconds: float = Field(900, ge=0)
    stall_seconds: float = Field(30, gt=0)
    pack_bytes: int = Field(8 << 20, ge=1)

    @field_validator("reply_topics", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return tuple(value.replace(",", " ").split()) if isinstance(value, str) else value

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Read the variables. With no Kafka among them, use the stack that `perennial dev` runs."""
        try:
            settings = cls(**given)
            if settings.kafka or not settings.dev_file.exists():
                return settings
            dev = json.loads(settings.dev_file.read_bytes())
            found = {name: dev[name] for name in _SHARED_BY_DEV if dev.get(name)}
            return cls(**found | settings.model_dump(exclude_unset=True))
        except ValidationError as error:
            raise PerennialError(f"A PERENNIAL_* setting is wrong. {explain(error)}") from None

    @property
    def dev_file(self) -> Path:
        return self.home / "dev.json"

    @property
    def store_url(self) -> str:
        return self.store or str(self.home / "store")


_SHARED_BY_DEV = ("kafka", "kafka_properties", "schema_registry", "redis", "store", "topic_prefix")
