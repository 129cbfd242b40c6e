"""An ATIF 1.8 document. Its steps are written as they become final, and then all that sums them up."""

import json
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.metadata import version
from math import fsum

from perennial.client.export.steps import Json, Steps, present
from perennial.core.events import Blob, Event, Usage
from perennial.core.ids import event_id
from perennial.core.state import State

Stored = Callable[[Blob], Awaitable[bytes]]

_NOTES = (
    "The totals count every event of the lineage, so they include failed and interrupted model calls and compactions, "
    "which have no metrics in a step. A long text is its head and tail, as the model saw it."
)


class _Totals:
    def __init__(self) -> None:
        self._input = self._output = self._cached = self._unpriced = self._estimated = 0
        self._costs: list[float] = []

    def add(self, usage: Usage) -> None:
        self._input += usage.input_tokens
        self._output += usage.output_tokens
        self._cached += usage.cached_tokens
        self._estimated += usage.estimated
        if usage.usd is None:
            self._unpriced += 1
        else:
            self._costs.append(usage.usd)

    def metrics(self, **extra: Json | None) -> Json:
        return present(
            total_prompt_tokens=self._input,
            total_completion_tokens=self._output,
            total_cached_tokens=self._cached,
            total_cost_usd=fsum(self._costs) if self._costs else None,
            extra=present(unpriced_calls=self._unpriced, estimated_calls=self._estimated, **extra),
        )


async def document(state: State, events: AsyncIterator[Event], stored: Stored) -> AsyncIterator[str]:
    steps, everything, inherited, written = Steps(state.first_seq), _Totals(), _Totals(), 0

    async def final() -> AsyncIterator[Json]:
        async for event in events:
            if event.usage:
                everything.add(event.usage)
                if event.seq < state.first_seq:
                    inherited.add(event.usage)
            for step in steps.follow(event):
                yield step
        for step in steps.take():
            yield step

    yield '{"schema_version": "ATIF-v1.8", "steps": ['
    async for step in final():
        await _embed_images(step, stored)
        written += 1
        yield ("\n" if written == 1 else ",\n") + json.dumps({"step_id": written} | step)
    metrics = everything.metrics(inherited=inherited.metrics() if state.forked_from else None)
    rest = {
        "session_id": state.agent,
        "trajectory_id": event_id(state.agent, state.seq),
        "agent": present(
            name=state.definition or "unknown",
            version=state.digest or "unknown",
            model_name=steps.model,
            tool_definitions=list(steps.tools.values()),
        ),
        "final_metrics": metrics | {"total_steps": written},
        "notes": _NOTES,
        "extra": present(perennial=version("perennial-agents"), forked_from=state.forked_from),
    }
    yield f"\n], {json.dumps(rest).removeprefix('{')}\n"


async def _embed_images(step: Json, stored: Stored) -> None:
    """As `data:` URLs, so that the document stands alone."""
    results = step.get("observation", {}).get("results", ())
    for content in step["message"], *(result["content"] for result in results):
        for part in () if isinstance(content, str) else content:
            if isinstance(blob := (source := part.get("source", {})).get("path"), Blob):
                source["path"] = (
                    f"data:{source['media_type']};base64,{b64encode(await stored(blob)).decode()}"
                )
