"""What the watchdogs do and where notices go: `PERENNIAL_SUPERVISION` and `PERENNIAL_WEBHOOK`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perennial.core.errors import PerennialError
from perennial.models.catalog import toml_file
from perennial.settings import Settings
from perennial.supervisor.notices.channel import Channel, Log
from perennial.supervisor.notices.inbox import Inbox
from perennial.supervisor.notices.webhook import Webhook, WebhookTable
from perennial.supervisor.table import entries
from perennial.supervisor.watchdogs import WATCHDOGS, Watchdog

MAX_CHANNELS = 16


@dataclass(frozen=True)
class Policy:
    """`watchdogs` are those that are on."""

    watchdogs: list[Watchdog]
    channels: dict[str, Channel]


def load_policy(settings: Settings) -> Policy:
    if settings.supervision:
        path = settings.supervision.expanduser()
        with toml_file(path, f"{path} (PERENNIAL_SUPERVISION)") as tables:
            policy = _read(tables, path.absolute().parent)
    else:
        policy = _read({}, Path())
    if settings.webhook:
        if "webhook" in policy.channels:
            raise PerennialError(
                "PERENNIAL_WEBHOOK is the channel `webhook`. Give [channels.webhook] another name."
            )
        policy.channels["webhook"] = Webhook(settings.webhook.get_secret_value(), "PERENNIAL_WEBHOOK")
    return Policy(policy.watchdogs, policy.channels or {"log": Log()})


def _read(tables: dict[str, Any], folder: Path) -> Policy:
    tables = entries(tables, "The file", ["version", "watchdogs", "channels"])
    if tables.get("version", 1) != 1:
        raise PerennialError("This release reads only `version = 1`, with no quotes.")
    given = entries(tables.get("watchdogs", {}), "[watchdogs]", [kind.name for kind in WATCHDOGS])
    watchdogs = [kind.read(given.get(kind.name, {}), f"[watchdogs.{kind.name}]") for kind in WATCHDOGS]
    channels = entries(tables.get("channels", {}), "[channels]")
    if len(channels) > MAX_CHANNELS:
        raise PerennialError(f"It has more than {MAX_CHANNELS} channels.")
    return Policy(
        [each for each in watchdogs if each.action != "off"],
        {name: _channel(name, table, folder) for name, table in channels.items()},
    )


def _channel(name: str, table: object, folder: Path) -> Channel:
    if not (re.fullmatch(r"[a-z0-9_]{1,40}", name) and isinstance(table, dict)):
        raise PerennialError(
            "Start each channel with a name of up to 40 letters and digits, as in [channels.ops]."
        )
    title = f"[channels.{name}]"
    if "agent" in entries(table, title):
        return Inbox.read(table, title)
    return WebhookTable.read(table, title).webhook(title, folder)
