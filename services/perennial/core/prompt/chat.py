"""The Chat Completions format. Each message starts with the comma that parts it from the one before."""

import json
from typing import Any

from perennial.core.events import Profile, ToolSchema
from perennial.core.prompt.attachments import NOT_SHOWN, UNREADABLE
from perennial.core.prompt.dialects import dialect
from perennial.core.prompt.encoding import escape, members, parse_object
from perennial.core.prompt.entries import Answer, Call, Content, Entry, Piece
from perennial.core.prompt.settings import open_request

_ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_UNSIGNED = members({"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}})
_BRIDGE = b',{"role":"assistant","content":"[no answer]"}'


def head(profile: Profile, instructions: str, tools: tuple[ToolSchema, ...]) -> bytes:
    functions = [{"type": "function", "function": _function(tool)} for tool in tools]
    start = open_request(profile, {"stream_options": {"include_usage": True}}, functions) + b',"messages":['
    return start + b'{"role":"system","content":"%s"},' % escape(instructions) if instructions else start


def pieces(entry: Entry, before: Entry | None, profile: Profile) -> list[Piece]:
    if isinstance(entry, Answer):
        return _answer(entry, profile) + _results(entry.calls, profile)
    answered = before is None or (isinstance(before, Answer) and not before.calls)
    return _user(entry, profile, answered)


def image(url: bytes | None) -> list[bytes]:
    if url is None:
        return [b',{"type":"text","text":"', UNREADABLE, b'"}']
    return [b',{"type":"image_url","image_url":{"url":"', url, b'"}}']


def _function(tool: ToolSchema) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.name, **described, "parameters": json.loads(tool.parameters)}


def _user(content: Content, profile: Profile, answered: bool) -> list[Piece]:
    out: list[Piece] = [_BRIDGE] if not answered and dialect(profile.model).alternates else []
    if not content.images:
        out += b',{"role":"user","content":"', content.text, b'"}'
    elif not profile.images:
        out += b',{"role":"user","content":"', content.text, NOT_SHOWN, b'"}'
    else:
        out += b',{"role":"user","content":[{"type":"text","text":"', content.text, b'"}'
        out += *content.images, b"]}"
    return out


def _answer(answer: Answer, profile: Profile) -> list[Piece]:
    quirks = dialect(profile.model)
    own = answer.author == (profile.name, profile.model, profile.api)
    out: list[Piece]
    if answer.text:
        out = [b',{"role":"assistant","content":"', answer.text, b'"']
    else:
        out = [b',{"role":"assistant","content":null']
    echo = _echo(answer) if own and answer.echo else {}
    if quirks.wants_reasoning:
        echo.setdefault("reasoning_content", "")
    if echo:
        out.append(members(echo))
    opening = b',"tool_calls":['
    unsigned = _UNSIGNED if quirks.signs_calls and "reasoning_details" not in echo else b""
    for call in answer.calls:
        extra = (parse_object(call.echo) or {}).get("extra_content") if own else None
        signature = members({"extra_content": extra}) if extra else unsigned
        out += (
            b'%s{"id":"%s","type":"function"%s,"function":{"name":"%s","arguments":"'
            % (opening, call.id, signature, call.name),
            call.arguments,
            b'"}}',
        )
        opening, unsigned = b",", b""  # Gemini signs only the first of parallel calls.
    out.append(b"]}" if answer.calls else b"}")
    return out


def _echo(answer: Answer) -> dict[str, Any]:
    written = parse_object(answer.echo) or {}
    echo = {name: written[name] for name in _ECHOED if written.get(name)}
    # OpenRouter ties a signature to its call by the call's ID, which we have replaced.
    ours = {call.provider_id: call.id.decode() for call in reversed(answer.calls)}
    if isinstance(details := echo.get("reasoning_details"), list):
        for detail in details:
            if isinstance(detail, dict) and isinstance(theirs := detail.get("id"), str):
                detail["id"] = ours.get(theirs, theirs)
    return echo


def _results(calls: tuple[Call, ...], profile: Profile) -> list[Piece]:
    """A tool's message holds only text, so the round's images follow in a user's message."""
    out: list[Piece] = []
    for call in calls:
        out += b',{"role":"tool","tool_call_id":"%s","content":"' % call.id, call.result.text
        out.append(NOT_SHOWN + b'"}' if call.result.images and not profile.images else b'"}')
    if profile.images and (pictured := [call for call in calls if call.result.images]):
        owners = b", ".join(call.id for call in pictured for _ in call.result.images)
        images = tuple(each for call in pictured for each in call.result.images)
        out += _user(Content(b"[images returned by tool calls: %s]" % owners, images), profile, False)
    return out
