"""Notices as HTTP requests."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from perennial.core.errors import PerennialError
from perennial.core.messages import Notice
from perennial.documents.secret import read_secret_file
from perennial.log.kafka import Kafka
from perennial.supervisor.notices.channel import ChannelTable
from perennial.supervisor.table import Word
from perennial.webhooks import Receiver, slack_payload, standard_payload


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
        path = folder / os.path.expanduser(file)  # noqa: PTH111
        return read_secret_file(path, f"Cannot read the {name}_file of {title}").strip()


class Webhook:
    def __init__(
        self, url: str, title: str, secret: str | None = None, table: WebhookTable | None = None
    ) -> None:
        self.wants = table or WebhookTable()
        self._receiver = Receiver(url, title, secret, self.wants.format)
        self.kind = self._receiver.format

    async def deliver(self, notice: Notice, kafka: Kafka) -> None:
        await self._receiver.post(notice.id, (as_slack if self.kind == "slack" else as_json)(notice))


def as_json(notice: Notice) -> dict[str, Any]:
    return standard_payload(f"notice.{notice.kind}", notice.time, notice.model_dump())


def as_slack(notice: Notice) -> dict[str, Any]:
    return slack_payload(notice.kind.replace("_", " "), notice.text)
