"""The Responses format, with nothing stored at the provider. Each item starts with a comma."""

import json
from typing import Any

from perennial.core.events import Profile, ToolSchema
from perennial.core.prompt.attachments import NOT_SHOWN, UNREADABLE
from perennial.core.prompt.dialects import dialect
from perennial.core.prompt.encoding import encode, members, parse_object
from perennial.core.prompt.entries import Content, Entry, Piece
from perennial.core.prompt.settings import open_request


def head(profile: Profile, instructions: str, tools: tuple[ToolSchema, ...]) -> bytes:
    defaults = {
        "store": False,
        "include": None if dialect(profile.model).never_reasons else ["reasoning.encrypted_content"],
        "instructions": instructions or None,
    }
    return open_request(profile, defaults, [_function(tool) for tool in tools]) + b',"input":['


def pieces(entry: Entry, before: Entry | None, profile: Profile) -> list[Piece]:
    if isinstance(entry, Content):
        return [b',{"type":"message","role":"user","content":', *_content(entry, profile)]
    own = entry.author == (profile.name, profile.model, profile.api)
    echo = (parse_object(entry.echo) or {}) if own else {}
    out: list[Piece] = []
    if isinstance(reasoning := echo.get("items"), list):
        out += (b"," + encode(item) for item in reasoning)
    if entry.text:
        out += b',{"type":"message","role":"assistant","content":"', entry.text
        out.append(b'"%s}' % members({"phase": echo["phase"]}) if "phase" in echo else b'"}')
    for call in entry.calls:
        opening = b',{"type":"function_call","call_id":"%s","name":"%s","arguments":"' % (call.id, call.name)
        out += opening, call.arguments, b'"}'
    for call in entry.calls:
        out.append(b',{"type":"function_call_output","call_id":"%s","output":' % call.id)
        out += _content(call.result, profile)
    return out


def image(url: bytes | None) -> list[bytes]:
    if url is None:
        return [b',{"type":"input_text","text":"', UNREADABLE, b'"}']
    return [b',{"type":"input_image","detail":"auto","image_url":"', url, b'"}']


def _function(tool: ToolSchema) -> dict[str, Any]:
    """Not `strict`, which is this API's default and makes every optional parameter required."""
    described = {"description": tool.description} if tool.description else {}
    parameters = json.loads(tool.parameters)
    return {"type": "function", "name": tool.name, **described, "parameters": parameters, "strict": False}


def _content(content: Content, profile: Profile) -> tuple[Piece, ...]:
    """The item's last value, and its closing brace."""
    if not content.images:
        return b'"', content.text, b'"}'
    if not profile.images:
        return b'"', content.text, NOT_SHOWN, b'"}'
    return b'[{"type":"input_text","text":"', content.text, b'"}', *content.images, b"]}"
