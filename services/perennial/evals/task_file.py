"""A task.toml in Harbor's format, with our own keys under `[metadata.perennial]`.

As in Harbor, an unknown key of its own is ignored. One whose meaning we cannot honour is refused.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from perennial.core.ids import split
from sandboxd.wire import AbsolutePath, Destination, Limits, Name, Text, Variable

ROOT_USERS = (None, "root", "0", "root:root", "0:0")
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


def _without_host_variable(value: str) -> str:
    if not (found := re.fullmatch(r"\$\{([^}:]+)(?::-(.*))?\}", value)):
        return value
    if found[2] is None:
        raise ValueError(
            f"{found[1]} would come from this machine, and secrets stay out of sandboxes. "
            "Write the value, or use a credential gateway or a `judge`"
        )
    return found[2]


def _event(reference: str) -> str:
    if not split(reference)[1]:
        raise ValueError("must be an event's ID, such as ada@12")
    return reference


Seconds = Annotated[float, Field(gt=0, le=1e6)]
Env = dict[Variable, Annotated[Text, AfterValidator(_without_host_variable)]]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False)

    def _refuse(self, *keys: str) -> Self:
        for key in keys:
            if (self.model_extra or {}).get(key):
                raise ValueError(f"`{key}` is not supported")
        return self


class _Networked(_Table):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: tuple[Destination, ...] = ()

    @model_validator(mode="after")
    def _check_hosts(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('`allowed_hosts` needs network_mode = "allowlist"')
        return self

    @property
    def egress(self) -> tuple[str, ...] | None:
        """None if it does not say."""
        return ("public",) if self.network_mode == "public" else self.network_mode and self.allowed_hosts


class Healthcheck(_Table):
    command: Text
    interval_sec: float = Field(5, ge=0, le=3600)
    timeout_sec: Seconds = 30
    start_period_sec: float = Field(0, ge=0, le=3600)
    retries: int = Field(3, ge=0, le=1000)


class Environment(_Networked):
    build_timeout_sec: Seconds = 600
    docker_image: Text | None = None
    os: str = "linux"
    cpus: float | None = Field(None, ge=0.01, le=1024)
    memory_mb: int | None = Field(None, ge=16, le=1 << 22)
    storage_mb: int | None = Field(None, ge=16, le=1 << 22)
    env: Env = {}
    workdir: AbsolutePath | None = None
    healthcheck: Healthcheck | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_older_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        newer: dict[str, object] = {}
        if (allowed := given.get("allow_internet")) is not None:
            if not isinstance(allowed, bool):
                raise ValueError("`allow_internet` must be true or false")
            newer["network_mode"] = "public" if allowed else "no-network"
        for key in {"memory", "storage"} & given.keys():
            if not (size := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([KMG])", str(given[key]).strip().upper())):
                raise ValueError(f'`{key}` must be a size such as "2G" or "512M"')
            newer[f"{key}_mb"] = int(float(size[1]) * _MEGABYTES[size[2]])
        return newer | given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.os.lower() != "linux":
            raise ValueError("only Linux is supported")
        return self._refuse("gpus", "tpu", "mcp_servers", "skills_dir")

    @property
    def limits(self) -> Limits | None:
        sizes = {"memory": self.memory_mb, "disk": self.storage_mb}
        given = {name: size << 20 for name, size in sizes.items() if size}
        wanted = {**given, "cpus": self.cpus} if self.cpus else given
        return Limits.model_validate(wanted) if wanted else None


class AgentTable(_Networked):
    timeout_sec: Seconds = 3600
    user: str | None = None

    @field_validator("user")
    @classmethod
    def _is_root(cls, user: str | None) -> str | None:
        if user not in ROOT_USERS:
            raise ValueError("only root is supported, since an agent's tools run as root")
        return user


class Verifier(_Networked):
    timeout_sec: Seconds = 600
    env: Env = {}
    user: Text | None = None
    environment_mode: str = "shared"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.environment_mode != "shared":
            raise ValueError("a separate environment is not supported")
        return self._refuse("environment", "collect")


class Solution(_Table):
    env: Env = {}


class Scorer(_Table):
    """A `command` that must succeed, or what a `judge` must find true, having seen the `files`."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, min_length=1, max_length=100)
    command: Text | None = Field(None, min_length=1)
    judge: Text | None = Field(None, min_length=1, max_length=20_000)
    model: str | None = None
    files: tuple[Text, ...] = Field((), max_length=20)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.command) == bool(self.judge):
            raise ValueError("give exactly one of `command` and `judge`")
        if self.command and (self.model or self.files):
            raise ValueError("`model` and `files` go with `judge`")
        if self.name in ("tests", "integrity"):
            raise ValueError(f"the name `{self.name}` is that of a built-in scorer")
        return self


class Ours(_Table):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    template: Name | None = None
    setup: tuple[Text, ...] = ()
    event: Annotated[str, AfterValidator(_event)] | None = None
    computer: Name | None = None
    pass_at: float = 1
    scorers: tuple[Scorer, ...] = Field((), max_length=20)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.computer and (self.template or not self.event):
            raise ValueError("`computer` goes with `event`, and not with `template`")
        return self


class Metadata(_Table):
    perennial: Ours = Ours()


class TaskFile(_Table):
    schema_version: str = Field("1", pattern=r"^1(\.\d+)*$")
    metadata: Metadata = Metadata()
    environment: Environment = Environment()
    agent: AgentTable = AgentTable()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "perennial" in (self.model_extra or {}):
            raise ValueError("write [metadata.perennial], and not [perennial]")
        return self._refuse("steps")
