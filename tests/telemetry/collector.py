"""A scripted OTLP/HTTP collector on loopback. It decodes the real protobuf."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.telemetry.scraping import free_address


class Collector:
    def __init__(self):
        self.address, self.spans, self.received = free_address(), [], b""
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{self.address}", "OTEL_BSP_SCHEDULE_DELAY": "20"}

    def of(self, agent):
        return [span for span in self.spans if span.attributes.get("gen_ai.conversation.id") == agent]

    def turns(self, agent):
        return [span for span in self.of(agent) if span.name.startswith("invoke_agent")]

    @asynccontextmanager
    async def listening(self):
        app = web.Application()
        app.router.add_post("/v1/traces", self._receive)
        await (runner := web.AppRunner(app, shutdown_timeout=0.1)).setup()
        try:
            await web.TCPSite(runner, *self.address.split(":")).start()
            yield self
        finally:
            await runner.cleanup()

    async def _receive(self, request):
        self.received += (body := await request.read())
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _plain(batch.resource.attributes)["service.name"]
            self.spans += [_read(span, service) for scope in batch.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")


def _read(span, service):
    return SimpleNamespace(
        service=service,
        name=span.name,
        trace=span.trace_id.hex(),
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        failed=span.status.code == span.status.STATUS_CODE_ERROR,
        attributes=_plain(span.attributes),
        links=[link.trace_id.hex() for link in span.links],
    )


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
