"""OpenTelemetry spans for turns and steps. Unless they are asked for, none of its modules is imported."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perennial.executor.tracing.spans import Spans

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_spans(deployment: str) -> AsyncIterator["Spans | None"]:
    if not _is_asked_for():
        yield None
        return
    from perennial.executor.tracing.exporting import Exporter
    from perennial.executor.tracing.spans import Spans

    spans = Spans(exporter := Exporter(), deployment)
    try:
        yield spans
    finally:
        await spans.close()
        await exporter.close()


def _is_asked_for() -> bool:
    if not _otlp("ENDPOINT") or _variable("SDK_DISABLED") == "true" or _variable("TRACES_EXPORTER") == "none":
        return False
    if (protocol := _otlp("PROTOCOL")) not in ("", "http/protobuf"):
        # Often set for a whole cluster, so no reason to stop the agents.
        log.warning(
            "No spans are sent, because the OTLP protocol is %r. Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to "
            "http/protobuf, and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to match.",
            protocol,
        )
        return False
    return True


def _otlp(name: str) -> str:
    return _variable(f"EXPORTER_OTLP_TRACES_{name}") or _variable(f"EXPORTER_OTLP_{name}")


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
