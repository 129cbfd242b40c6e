"""A span for each attempt as it runs, under a span for its turn.

A turn can outlive any process. So its IDs come from its first event, and its span is sent by whoever commits its end.
"""

import asyncio
from collections.abc import Awaitable, Callable
from hashlib import blake2b

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from perennial.core.events import Event, Intent, TurnEnded
from perennial.core.state import State
from perennial.executor.metrics import word_for
from perennial.executor.steps.work import Result, Work
from perennial.executor.tracing import attributes
from perennial.executor.tracing.exporting import FLUSH_SECONDS, Exporter, with_ids_of
from perennial.executor.tracing.turns import Opening
from perennial.executor.transcript import Transcript

_NS_PER_MS = 1_000_000


class Spans:
    def __init__(self, exporter: Exporter, deployment: str) -> None:
        self._tracer, self._sampler, self._deployment = exporter.tracer, exporter.sampler, deployment
        self._endings: set[asyncio.Task[None]] = set()

    async def around(
        self, perform: Callable[[Intent, Work], Awaitable[Result]], intent: Intent, work: Work
    ) -> Result:
        if not (turn := await _turn_at(work.state, work.transcript)):
            return await perform(intent, work)
        name, kind, said = attributes.of_step(intent, work)
        parent = trace.set_span_in_context(NonRecordingSpan(self._ids_of(turn)), Context())
        # An exception's text may quote a secret.
        with self._tracer.start_as_current_span(
            name, parent, kind, said, record_exception=False, set_status_on_exception=False
        ) as span:
            outcome = "interrupted"
            try:
                result = await perform(intent, work)
                span.set_attributes(attributes.of_result(result))
                outcome = word_for(result[0])
                return result
            finally:
                if outcome != "ok":
                    _fail(span, outcome)

    def committed(self, event: Event, state: State, transcript: Transcript) -> None:
        if type(event.body) is TurnEnded:
            self._endings.add(task := asyncio.create_task(self._end_turn(event.body, state, transcript)))
            task.add_done_callback(self._endings.discard)

    async def close(self) -> None:
        if self._endings:
            await asyncio.wait(self._endings, timeout=FLUSH_SECONDS)
        for task in self._endings:
            task.cancel()

    async def _end_turn(self, ending: TurnEnded, state: State, transcript: Transcript) -> None:
        if not (turn := await _turn_at(state, transcript)):
            return
        name, kind, said = attributes.of_turn(state, turn.id)
        links = [Link(link) for each in turn.links if (link := _span_in(_read(each))).is_valid]
        with with_ids_of(self._ids_of(turn)):
            span = self._tracer.start_span(
                name, _read(turn.parent), kind, said, links, turn.time * _NS_PER_MS
            )
        if ending.status != "answered":
            _fail(span, ending.status)
        span.end((state.time + 1) * _NS_PER_MS)  # An event's time is rounded down.

    def _ids_of(self, turn: Opening) -> SpanContext:
        digest = blake2b(f"{self._deployment} {turn.id}".encode(), digest_size=24).digest()
        producer = _read(turn.parent)
        trace_id = _span_in(producer).trace_id or int.from_bytes(digest[:16])
        sampled = (
            self._sampler.should_sample(producer, trace_id, "invoke_agent").decision
            is Decision.RECORD_AND_SAMPLE
        )
        return SpanContext(trace_id, int.from_bytes(digest[16:]), False, TraceFlags(sampled))


async def _turn_at(state: State, transcript: Transcript) -> Opening | None:
    await transcript.reach(state)
    return transcript.turns.latest if transcript.turns else None


def _read(traceparent: str | None) -> Context:
    return TraceContextTextMapPropagator().extract({"traceparent": traceparent} if traceparent else {})


def _span_in(context: Context) -> SpanContext:
    return trace.get_current_span(context).get_span_context()


def _fail(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)
