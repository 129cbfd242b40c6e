"""Notices as HTTP requests, signed as standardwebhooks.com describes. A URL is a secret too."""

import hmac
import os
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import aiohttp
import orjson
from yarl import URL

from perennial.core.errors import PerennialError
from perennial.core.messages import Notice
from perennial.log.kafka import Kafka
from perennial.supervisor.notices.channel import ChannelTable, Undelivered
from perennial.supervisor.notices.payloads import as_json, as_slack
from perennial.supervisor.table import Word

TIMEOUT_SECONDS = 15
_MAX_SECRET_BYTES = 8192
# These are about the notice itself. Whoever runs the receiver may yet cure any other.
_FINAL = 400, 410, 413, 422
_SLACK_HOSTS = "hooks.slack.com", "hooks.slack-gov.com"


class WebhookTable(ChannelTable):
    url: str | None = None
    url_file: str | None = None
    url_variable: str | None = None
    secret_file: str | None = None
    secret_variable: str | None = None
    format: Annotated[Literal["json", "slack"], Word] | None = None

    def webhook(self, title: str, folder: Path) -> "Webhook":
        if sum(each is not None for each in (self.url, self.url_file, self.url_variable)) != 1:
            raise PerennialError(f"{title} needs just one of url, url_file, url_variable and agent.")
        if self.secret_file is not None and self.secret_variable is not None:
            raise PerennialError(f"{title} takes only one of secret_file and secret_variable.")
        url = self.url or self._hidden("url", title, folder) or ""
        return Webhook(url, title, self._hidden("secret", title, folder), self)

    def _hidden(self, name: str, title: str, folder: Path) -> str | None:
        """An error does not repeat the setting, in case the secret itself was put there."""
        if (variable := getattr(self, f"{name}_variable")) is not None:
            if not (value := os.environ.get(variable, "").strip()):
                raise PerennialError(f"The variable that {name}_variable of {title} names is not set.")
            return value
        if (file := getattr(self, f"{name}_file")) is None:
            return None
        try:
            with (folder / Path(file).expanduser()).open(encoding="utf-8-sig") as opened:
                return opened.read(_MAX_SECRET_BYTES).strip()
        except (OSError, ValueError, RuntimeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not a file of UTF-8 text"
            raise PerennialError(f"Cannot read the {name}_file of {title}: {reason}.") from None


class Webhook:
    def __init__(
        self, url: str, title: str, secret: str | None = None, table: WebhookTable | None = None
    ) -> None:
        self.wants = table or WebhookTable()
        self._url = _parse(url.strip(), title)
        self._key = None if secret is None else _key(secret, title)
        self.kind: str = self.wants.format or ("slack" if self._url.host in _SLACK_HOSTS else "json")

    async def deliver(self, notice: Notice, kafka: Kafka) -> None:
        body, now = (
            orjson.dumps((as_slack if self.kind == "slack" else as_json)(notice)),
            str(int(time.time())),
        )
        headers = {"content-type": "application/json", "webhook-id": notice.id, "webhook-timestamp": now}
        if self._key:
            headers["webhook-signature"] = signature(self._key, notice.id, now, body)
        try:
            async with (
                aiohttp.ClientSession(
                    timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS), trust_env=True
                ) as session,
                session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, wait = response.status, response.headers.get("retry-after", "")
        except (aiohttp.ClientError, OSError, ValueError) as error:  # Its message could hold the URL.
            raise Undelivered(f"It did not answer ({type(error).__name__}).") from None
        if not 200 <= status < 300:
            raise Undelivered(
                f"It answered {status}.", status in _FINAL, float(wait) if wait.isdecimal() else 0
            )


def signature(key: bytes, id: str, timestamp: str, body: bytes) -> str:
    return "v1," + b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()


def _parse(text: str, title: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https") and url.host and len(text.split()) == 1:
            return url
    raise PerennialError(f"The URL of {title} must be one that starts with https:// or http://.")


def _key(secret: str, title: str) -> bytes:
    with suppress(ValueError):
        if len(key := b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24:
            return key
    raise PerennialError(
        f"The secret of {title} must be whsec_ and at least 24 bytes in base64. "
        'Make one with `echo "whsec_$(openssl rand -base64 32)"`.'
    )
