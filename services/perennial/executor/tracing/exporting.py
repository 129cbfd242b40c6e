"""The OpenTelemetry SDK, which the standard OTEL_* variables set up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from perennial.tasks import in_thread

FLUSH_SECONDS = 3

_chosen: ContextVar[trace.SpanContext | None] = ContextVar("chosen", default=None)


class Exporter:
    """It also serves tools' own spans, unless their code has set up a provider."""

    def __init__(self) -> None:
        resource = Resource.create({SERVICE_NAME: "perennial-executor"}).merge(
            OTELResourceDetector().detect()
        )
        self._provider = TracerProvider(resource=resource, id_generator=_Ids(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(self._provider)
        self.tracer = self._provider.get_tracer("perennial", version("perennial-agents"))
        self.sampler = self._provider.sampler

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(in_thread(self._provider.shutdown), FLUSH_SECONDS)


@contextmanager
def with_ids_of(span: trace.SpanContext) -> Iterator[None]:
    """A span that starts within gets these IDs. The SDK has no other way to choose them."""
    token = _chosen.set(span)
    try:
        yield
    finally:
        _chosen.reset(token)


class _Ids(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return chosen.trace_id if (chosen := _chosen.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return chosen.span_id if (chosen := _chosen.get()) else super().generate_span_id()
