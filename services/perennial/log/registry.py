"""A Confluent-compatible schema registry."""

from typing import Any
from urllib.parse import unquote, urlsplit

from perennial.core.errors import PerennialError, Unavailable
from perennial.log.schemas import Schema

CONFLUENT = b"\x00"


class Registry:
    def __init__(self, url: str) -> None:
        """Credentials go in the URL, as `https://key:secret@host`."""
        from confluent_kafka.schema_registry import AsyncSchemaRegistryClient  # Slow to import, and optional.

        parts = urlsplit(url)
        credentials, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        if parts.scheme not in ("http", "https"):
            raise PerennialError("PERENNIAL_SCHEMA_REGISTRY must be an http:// or https:// URL.")
        config: dict[str, Any] = {"url": self._url, "timeout": 10, "max.retries": 0}
        if credentials:
            config["basic.auth.user.info"] = unquote(credentials)
        self._client = AsyncSchemaRegistryClient(config)

    async def register(self, topic: str, schema: str) -> bytes:
        """The header for records of this schema, which becomes a version of the subject `<topic>-value`."""
        from confluent_kafka.schema_registry import Schema as Registered

        try:
            number: int = await self._client.register_schema(f"{topic}-value", Registered(schema, "AVRO"))
        except Exception as error:
            if getattr(error, "http_status_code", None) in (409, 422):
                raise PerennialError(f"The schema registry refuses our schema for {topic}: {error}") from None
            raise self._unavailable(error) from None
        return CONFLUENT + number.to_bytes(4)

    async def fetch(self, header: bytes) -> Schema | None:
        number = int.from_bytes(header[1:], signed=True)
        try:
            registered = await self._client.get_schema(number)
        except Exception as error:
            if getattr(error, "http_status_code", None) in (400, 404):
                return None
            raise self._unavailable(error) from None
        try:
            return Schema.parse(registered.schema_str or "")
        except Exception:  # Protobuf, JSON Schema, or Avro that refers to other subjects.
            return None

    async def close(self) -> None:
        await self._client.__aexit__(None, None, None)

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(f"The schema registry at {self._url} did not answer: {error!r}.")
