"""Passing the caller's trace on to the agent that it sends a message to."""

import sys


def trace_headers() -> list[tuple[str, bytes]]:
    """A program that has not imported OpenTelemetry has no trace, and is spared the import."""
    if "opentelemetry.trace" not in sys.modules:
        return []
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return [(name, value.encode()) for name, value in headers.items()]
