"""A server's result, as the text and images that a tool returns."""

import json
from base64 import b64decode

import mcp_types as types

from perennial.authoring.tool import Image
from perennial.mcp.errors import ToolError
from perennial.mcp.redaction import Secrets

MAX_CHARACTERS = 4_000_000
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 5_000_000

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def convert(result: types.CallToolResult, secrets: Secrets) -> str | list[str | Image]:
    parts = [_part(block) for block in result.content]
    texts = _with_structure([part for part in parts if isinstance(part, str)], result.structured_content)
    images = [part for part in parts if isinstance(part, Image)]
    if len(images) > MAX_IMAGES:
        texts.append(f"[Only the first {MAX_IMAGES} of {len(images)} images are shown.]")
    text = secrets.redact("\n".join(texts))
    if len(text) > MAX_CHARACTERS:
        text = f"{text[:MAX_CHARACTERS]}\n[Cut at {MAX_CHARACTERS:,} of {len(text):,} characters.]"
    if result.is_error:
        raise ToolError(text or "The server gave no reason.")
    return [text, *images[:MAX_IMAGES]] if images else text


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, block.type)
        case types.ResourceLink():
            return f"[A link to {block.uri}: {block.description or block.name}]"
    resource = block.resource
    if isinstance(resource, types.TextResourceContents):
        return f"[{resource.uri}]\n{resource.text}"
    return _binary(resource.blob, resource.mime_type or "unknown type", str(resource.uri))


def _binary(encoded: str, media_type: str, label: str) -> str | Image:
    try:
        data = b64decode(encoded)
    except ValueError:
        return f"[{label}: not valid base64]"
    kind = media_type.partition(";")[0].strip().lower()
    if kind in _IMAGE_TYPES and 0 < len(data) <= MAX_IMAGE_BYTES:
        return Image(data, kind)
    if kind.startswith("text/") or kind == "application/json":
        return f"[{label}]\n{data.decode(errors='backslashreplace')}"
    return f"[{label}: {len(data):,} bytes of {media_type}, which cannot be shown]"


def _with_structure(texts: list[str], structure: object) -> list[str]:
    """Most servers repeat the structure as text. Given once, it costs half, and a script can parse it."""
    if structure is None:
        return texts
    # A result that is not an object is commonly wrapped in one, and a list is then repeated item by item.
    inner = (
        structure["result"] if isinstance(structure, dict) and list(structure) == ["result"] else structure
    )
    readings = texts, [_parsed(text) for text in texts]
    if [structure] in readings or [inner] in readings:
        return texts
    if inner in readings:
        texts, structure = [], inner
    return [*texts, json.dumps(structure, ensure_ascii=False, separators=(",", ":"))]


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
