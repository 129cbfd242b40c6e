"""librdkafka's configuration: our defaults, under the operator's settings, under what the promises need."""

import logging
import os
import re
from pathlib import Path
from typing import Any, Literal

from confluent_kafka import Consumer, KafkaException, Producer

from perennial.core.errors import PerennialError
from perennial.log.seldom import Seldom
from perennial.settings import Settings

Role = Literal["producer", "consumer", "admin"]
VARIABLE_PREFIX = "PERENNIAL_RDKAFKA_"
MAX_MESSAGE_BYTES = 8 << 20

_DEFAULTS: dict[Role, dict[str, Any]] = {
    "admin": {},
    "producer": {
        "compression.type": "lz4",
        "message.max.bytes": MAX_MESSAGE_BYTES + (64 << 10),
        # With room to spare below a stock broker's limit, which applies to a whole batch.
        "batch.size": 900_000,
        # Callers bound what they have in flight.
        "queue.buffering.max.messages": 0,
    },
    "consumer": {
        # A newly assigned partition waits for the fetch under way, so this bounds a take-over.
        "fetch.wait.max.ms": 100,
        "fetch.queue.backoff.ms": 5,
        "queued.max.messages.kbytes": 16 << 10,
        # It also bounds a zstd batch once unpacked. A larger one is fetched for ever, and never delivered.
        "receive.message.max.bytes": 2**31 - 1,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 200,
    },
}
_REQUIRED: dict[Role, dict[str, Any]] = {
    "admin": {},
    "producer": {"acks": "all", "enable.idempotence": "true"},
    "consumer": {
        "enable.auto.commit": "false",
        "enable.auto.offset.store": "false",
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        "group.protocol": "classic",
        "partition.assignment.strategy": "cooperative-sticky",
    },
}
_ALIASES = {
    "request.required.acks": "acks",
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
}

_REPEAT_SECONDS = 10

_log = logging.getLogger("perennial.kafka")
_log.addFilter(
    Seldom(_REPEAT_SECONDS, lambda record: "FAIL" if record.getMessage().startswith("FAIL") else None)
)
# One set of settings serves every role, so each role is bound to get some that it has no use for.
_log.addFilter(lambda record: "CONFWARN" not in record.getMessage())
# A broker that has just started always says this once.
_log.addFilter(lambda record: "Coordinator load in progress" not in record.getMessage())


def kafka_config(settings: Settings, role: Role) -> dict[str, Any]:
    if not settings.kafka:
        raise PerennialError(
            "No Kafka is configured. Start `perennial dev`, or set PERENNIAL_KAFKA to host:port."
        )
    given = _given(settings)
    for name, value in _REQUIRED[role].items():
        if given.get(name, value).lower() != value:
            raise PerennialError(
                f"The Kafka setting {name} must be {value} for Perennial's promises to hold. Remove it."
            )
    ours = {
        "client.id": "perennial",
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        "logger": _log,
    }
    if role == "consumer":
        ours["group.id"] = f"{settings.topic_prefix}.executors"
    return ours | _DEFAULTS[role] | given | _REQUIRED[role] | {"bootstrap.servers": settings.kafka}


def supervisors_group(settings: Settings) -> str:
    return f"{settings.topic_prefix}.supervisors"


def check_given(settings: Settings) -> None:
    """Have librdkafka judge the operator's settings for each role, without connecting."""
    if not (given := _given(settings)):
        return
    if "transactional.id" in given:
        raise PerennialError("The Kafka setting transactional.id is for your own producers. Remove it.")
    producer, consumer = (
        kafka_config(settings, role) | {"bootstrap.servers": ""} for role in ("producer", "consumer")
    )
    try:
        Producer(producer)
        Consumer(consumer).close()
    except (KafkaException, TypeError, ValueError, AttributeError) as error:
        reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
        raise PerennialError(
            f"A Kafka setting is wrong: {reason.rstrip('.')}. PERENNIAL_KAFKA_PROPERTIES and "
            f"{VARIABLE_PREFIX}* take librdkafka's properties, which differ from Java's."
        ) from None


def _given(settings: Settings) -> dict[str, str]:
    given = read_properties(settings.kafka_properties) if settings.kafka_properties else {}
    for variable, value in os.environ.items():
        if variable.startswith(VARIABLE_PREFIX) and value:
            given[variable.removeprefix(VARIABLE_PREFIX).lower().replace("_", ".").replace("..", "_")] = value
    given = {_ALIASES.get(name, name): value for name, value in given.items()}
    if "sasl.mechanism" in given:  # Alone among its choices, librdkafka takes this one in capitals only.
        given["sasl.mechanism"] = given["sasl.mechanism"].upper()
    return given | {"acks": "all"} if given.get("acks") == "-1" else given


def read_properties(path: Path) -> dict[str, str]:
    """Read `name=value` lines, as kcat and the Confluent tools do."""
    try:
        lines = path.expanduser().read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise PerennialError(f"Cannot read the Kafka properties in {path}: {reason}.") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith(("#", "!")):
            if not (found := re.fullmatch(r"([A-Za-z][\w.]*)\s*[=:]\s*(.*)", line)):
                raise PerennialError(f"Line {number} of {path} is not name=value.")  # It may be a secret.
            properties[found[1].lower()] = found[2]
    return properties
