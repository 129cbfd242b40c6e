"""A Confluent-compatible schema registry."""

from typing import Any
from urllib.parse import unquote

from perennial.core.errors import PerennialError, Unavailable
from perennial.log.schemas import Schema
from perennial.log.sender import Refused

CONFLUENT = b"\x00"


class Registry:
    def __init__(self, url: str) -> None:
        """Credentials go in the URL, as `https://key:secret@host`."""
        from confluent_kafka.schema_registry import AsyncSchemaRegistryClient  # Slow to import, and optional.

        # Not urlsplit, which would take a secret's "/" for the start of the path, and so let it into errors.
        scheme, _, rest = url.strip().partition("://")
        credentials, _, address = rest.rpartition("@")
        if scheme.lower() not in ("http", "https") or not address or (credentials and ":" not in credentials):
            raise PerennialError(
                "PERENNIAL_SCHEMA_REGISTRY must be a URL, such as https://host or https://key:secret@host."
            )
        self._url = f"{scheme.lower()}://{address}"
        config: dict[str, Any] = {"url": self._url, "timeout": 10, "max.retries": 0}
        if credentials:
            config["basic.auth.user.info"] = unquote(credentials)
        self._client = AsyncSchemaRegistryClient(config)

    async def register(self, topic: str, schema: str) -> bytes:
        """The header for records of this schema, which becomes a version of the subject `<topic>-value`."""
        from confluent_kafka.schema_registry import Schema as Registered

        # The same JSON, spelt so that Apicurio 2 does not turn the default "{}" into {} and then refuse it.
        schema = schema.replace(': "{}"', r': "\u007b}"')
        try:
            number: int = await self._client.register_schema(f"{topic}-value", Registered(schema, "AVRO"))
        except Exception as error:
            if (status := getattr(error, "http_status_code", None)) in (401, 403):
                raise Refused(
                    f"The schema registry at {self._url} does not let us register {topic}-value (HTTP "
                    f"{status}). Check the key and secret in PERENNIAL_SCHEMA_REGISTRY."
                ) from None
            if status in (409, 422):
                raise Refused(f"The schema registry refuses our schema for {topic}: {error}") from None
            raise self._unavailable(error) from None
        return CONFLUENT + number.to_bytes(4)

    async def fetch(self, header: bytes) -> Schema | None:
        if len(header) < 5 or (number := int.from_bytes(header[1:], signed=True)) < 0:
            return None
        try:
            registered = await self._client.get_schema(number)
        except Exception as error:
            if getattr(error, "http_status_code", None) in (400, 404):
                return None
            raise self._unavailable(error) from None
        try:
            schema = Schema.parse(registered.schema_str or "")
            _takes_bytes(schema.parsed, {})
        except Exception:  # Also Protobuf, JSON Schema, and Avro that refers to other subjects.
            return None
        return schema

    async def close(self) -> None:
        await self._client.__aexit__(None, None, None)

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(f"The schema registry at {self._url} did not answer: {error!r}.")


def _takes_bytes(schema: Any, named: dict[str, bool | None]) -> bool:
    """Whether a value takes any room. Raises for a schema whose values' size does not bound their decoding.

    A record that holds itself can overflow the decoder's stack, and ten bytes can be an array of 2**62 nulls.
    """
    if isinstance(schema, str):
        if (takes := named.get(schema, schema != "null")) is None:
            raise ValueError(f"{schema} holds itself")
        return takes
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named)
        return True
    match schema["type"]:
        case "record":
            named[schema["name"]] = None
            takes = named[schema["name"]] = sum(_takes_bytes(f["type"], named) for f in schema["fields"]) > 0
            return takes
        case "fixed":
            takes = named[schema["name"]] = bool(schema["size"])
            return takes
        case "array" if not _takes_bytes(schema["items"], named):
            raise ValueError("an array's items take no room")
        case "map":
            _takes_bytes(schema["values"], named)
    return True
