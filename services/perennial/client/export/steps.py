"""From events to ATIF's steps, in the order in which the model saw them. An event with no rule adds none."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import orjson

from perennial.core import events as e
from perennial.core.events import Event
from perennial.core.mailbox import Mailbox
from perennial.core.prompt.computer import computer_note
from perennial.core.prompt.encoding import parse_object
from perennial.core.prompt.entries import Content
from perennial.core.prompt.long_bodies import READ_EVENT_SCHEMA
from perennial.core.prompt.messages import cancellation

Json = dict[str, Any]

_IMAGE_TYPES = {f"image/{name}": f"image/{name}" for name in ("png", "jpeg", "gif", "webp")}
_IMAGE_TYPES["image/jpg"] = "image/jpeg"


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class Steps:
    """Give it each event of a lineage. Steps of events before `first_seq` are marked as copied."""

    def __init__(self, first_seq: int) -> None:
        self.model: str | None = None
        self.tools: dict[str, Json] = {}
        self._first_seq, self._mailbox = first_seq, Mailbox()
        self._instructions, self._answered_before = "", False
        self._leg = -1  # The position of a harness's latest leg.
        self._held: list[Json] = []
        self._round: Json | None = None  # The step whose calls are getting their results.

    def follow(self, event: Event) -> list[Json]:
        """Returns the steps that no later event can change."""
        final = self.take() if event.type == "model_answered" else []
        messages = self._mailbox.follow(event)
        for seq, message in messages if event.type == "messages_admitted" else ():
            self._admitted(event, seq, message)
        if rule := _RULES.get(event.type):
            rule(self, event, event.body)
        if event.type in ("messages_admitted", "turn_ended", "forked"):
            self._round = None
        self._note(event, computer_note(event.body))
        return final

    def take(self) -> list[Json]:
        taken, self._held = self._held, []
        return taken

    def _defined(self, event: Event, definition: e.DefinitionChanged) -> None:
        self.tools |= {tool.name: _tool(tool) for tool in definition.tools}
        if definition.digest and definition.instructions != self._instructions:
            self._instructions = definition.instructions
            self._add(event, "system", definition.instructions, {"definition": definition.name})
            if not self._answered_before:  # The first answer saw only these instructions, before all else.
                self._held = [self._held[-1], *(s for s in self._held if "definition" not in s["extra"])]

    def _admitted(self, event: Event, seq: int, message: e.MessageReceived) -> None:
        text = "\n".join(filter(None, [message.text, message.data and f"[data] {message.data}"]))
        extra = present(message_id=message.id, seq=seq, mode=message.mode, source=message.source)
        extra |= {"sent_at": message.sent_at} | self._stored(message)
        self._add(event, "user", _content(text, message.attachments), extra)

    def _called(self, event: Event, intent: e.ModelCalled) -> None:
        if not intent.summarises:
            self.model = intent.profile.model

    def _answered(self, event: Event, answer: e.ModelAnswered) -> None:
        step = self._add(event, "agent", answer.text, {"finish": answer.finish})
        step |= present(
            model_name=self.model, metrics=event.usage and _metrics(event.usage), llm_call_count=1
        )
        self._answered_before, self._round = True, step if answer.calls else None
        if answer.calls:
            ids = [f"{event.id}/{at}" for at in range(len(answer.calls))]
            never = {"content": "[not run: this call never started]", "extra": {"status": "not_run"}}
            step["tool_calls"] = list(map(_call, ids, answer.calls))
            if answer.response:
                never = {
                    "content": "[the harness told no model of a result]",
                    "extra": {"status": "no_result"},
                }
            step["observation"] = {"results": [{"source_call_id": id} | never for id in ids]}

    def _harness_ready(self, event: Event, ready: e.HarnessReady) -> None:
        extra = present(harness=ready.upload, version=ready.version, task=ready.text)
        self._round, self._leg = None, event.seq * e.INNER_CALLS
        self._add(event, "system", "The harness was given its task.", extra)

    def _harness_asked(self, event: Event, asked: e.HarnessAsked) -> None:
        """A harness makes the calls itself, so their results are known only from its next request."""
        self._leg = event.seq * e.INNER_CALLS
        told = {each.provider_id: each.text for each in asked.observations}
        for at, call in enumerate(self._round["tool_calls"] if self._round else ()):
            if (id := call.get("extra", {}).get("provider_id")) in told and (result := self._result(at)):
                result |= {"content": told[id], "extra": {"status": "ok", "event": event.id}}

    def _started(self, event: Event, start: e.ToolStarted) -> None:
        if (result := self._result(start.call)) is None:
            return
        result["content"] = "[interrupted: this call started and has no result, so it may have happened]"
        result["extra"] = present(status="no_result", attempts=start.attempt, edited_arguments=start.edited)
        if start.call >= e.INNER_CALLS:
            result["name"] = start.name

    def _suspended(self, event: Event, script: e.ScriptSuspended) -> None:
        for number, call in enumerate(script.calls, event.seq * e.INNER_CALLS):
            if (result := self._result(number)) is not None:
                result |= {"name": call.name, "arguments": call.arguments, "extra": {"status": "not_run"}}

    def _waiting(self, event: Event, wait: e.CallWaiting) -> None:
        if (result := self._result(wait.call)) is not None:
            result["content"] = "[this call was still waiting for its result]"
            result["extra"] = result.get("extra", {}) | {"status": "no_result"}

    def _forked(self, event: Event, fork: e.Forked) -> None:
        if fork.call is not None and (result := self._result(fork.call)) is not None:
            result |= {"content": "[this call made the fork]", "extra": {"status": "ok", "event": event.id}}

    def _finished(self, event: Event, end: e.ToolFinished) -> None:
        if end.call == self._leg and end.status == "ok":
            self._round, self._answered_before = None, True
            self._add(event, "agent", end.text, {"harness_answer": True})["llm_call_count"] = 0
        elif (result := self._result(end.call)) is not None:
            result["content"] = _content(end.text, end.attachments if end.call < e.INNER_CALLS else ())
            result["extra"] = (
                result.get("extra", {}) | {"status": end.status, "event": event.id} | self._stored(end)
            )

    def _result(self, call: int) -> Json | None:
        """The model never saw the calls that its scripts made, so those are kept beside the observation."""
        if not self._round or call == self._leg:
            return None
        results: list[Json] = self._round["observation"]["results"]
        if call < e.INNER_CALLS:
            return results[call] if call < len(results) else None
        by_number: dict[str, Json] = self._round["extra"].setdefault("script_calls", {})
        return by_number.setdefault(str(call), {})

    def _ended(self, event: Event, ending: e.TurnEnded) -> None:
        if ending.status == "cancelled":
            self._note(event, cancellation(ending.text))
        elif ending.status == "failed" and self._held:
            self._held[-1]["extra"]["turn_failed"] = ending.text

    def _compacted(self, event: Event, body: e.Compacted) -> None:
        details = body.model_dump(mode="json")
        summary = details.pop("summary", None)
        management = {"type": "compaction", "boundary": "replace"}
        if not summary:
            management = {"type": "pruning", "boundary": "truncate"}
        usage = event.usage and _metrics(event.usage)
        extra = present(context_management=management, compacted=details, metrics=usage)
        step = self._add(event, "system", "The context was compacted.", extra)
        if summary:
            step["observation"] = {"results": [{"content": summary}]}

    def _note(self, event: Event, note: Content | None) -> None:
        if note:
            self._add(event, "system", json.loads(b'"%s"' % note.text), {})

    def _add(self, event: Event, source: str, message: str | list[Json], extra: Json) -> Json:
        time = datetime.fromtimestamp(event.time / 1000, UTC).isoformat(timespec="milliseconds")
        copied = event.seq < self._first_seq or None
        step = present(timestamp=time, source=source, message=message, is_copied_context=copied)
        self._held.append(step | {"extra": {"event": event.id} | extra})
        return self._held[-1]

    def _stored(self, body: e.MessageReceived | e.ToolFinished) -> Json:
        if body.full:
            self.tools.setdefault(READ_EVENT_SCHEMA.name, _tool(READ_EVENT_SCHEMA))
        attachments = [each.model_dump(mode="json", exclude_none=True) for each in body.attachments]
        return present(full=body.full and body.full.model_dump(mode="json"), attachments=attachments or None)


_RULES: dict[str, Callable[[Steps, Event, Any], None]] = {
    "definition_changed": Steps._defined,
    "model_called": Steps._called,
    "model_answered": Steps._answered,
    "tool_started": Steps._started,
    "tool_finished": Steps._finished,
    "script_suspended": Steps._suspended,
    "harness_ready": Steps._harness_ready,
    "harness_asked": Steps._harness_asked,
    "call_waiting": Steps._waiting,
    "forked": Steps._forked,
    "turn_ended": Steps._ended,
    "compacted": Steps._compacted,
}


def _content(text: str, attachments: Sequence[e.Attachment]) -> str | list[Json]:
    """A stored image's `path` is its `Blob`, until the step is written."""
    images = [
        {"type": "image", "source": {"media_type": media_type, "path": each.blob or each.url}}
        for each in attachments
        if (media_type := _IMAGE_TYPES.get(each.media_type.partition(";")[0].strip().lower()))
        and (each.blob or each.url)
    ]
    return [{"type": "text", "text": text}, *images] if images else text


def _call(id: str, call: e.ToolCall) -> Json:
    arguments = parse_object(call.arguments.strip() or "{}")
    try:
        orjson.dumps(arguments)
    except orjson.JSONEncodeError:  # Nested too deeply to be written.
        arguments = None
    extra = present(
        provider_id=call.provider_id, broken_arguments=call.arguments if arguments is None else None
    )
    return present(tool_call_id=id, function_name=call.name, arguments=arguments or {}, extra=extra or None)


def _tool(tool: e.ToolSchema) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": parse_object(tool.parameters),
    }
    return {"type": "function", "function": function}


def _metrics(usage: e.Usage) -> Json:
    return present(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        cost_usd=usage.usd,
        extra={"reasoning_tokens": usage.reasoning_tokens, "estimated": usage.estimated},
    )
