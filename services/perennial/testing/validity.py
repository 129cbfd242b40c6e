"""The rules by which providers refuse a request, each as the strictest of them has it.

This shares no code with the renderer, which it checks.
"""

import base64
import json
import re
from typing import Any

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
_DATA_URL = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,(.+)")
_CHAT_FIELDS = {
    "system": {"content"},
    "user": {"content"},
    "assistant": {
        "content",
        "tool_calls",
        "reasoning",
        "reasoning_content",
        "reasoning_details",
        "extra_content",
    },
    "tool": {"content", "tool_call_id"},
}


class InvalidRequest(ValueError):
    """A provider would answer 400."""


def validate(request: bytes, api: str) -> None:
    """Raise `InvalidRequest`, naming the first rule that the body of a streamed request breaks."""
    try:
        body = _parse(request.decode())
        _need(_has_text(body["model"]), "`model` is empty")
        _need(body["stream"] is True, "`stream` is not true")
        _need(None not in body.values(), "a field is null")
        _tools(body, api)
        (_chat if api == "chat" else _responses)(body)
    except InvalidRequest:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidRequest(f"the request is malformed: {error!r}") from None


class _Order:
    """Each call is answered once, in order, before anything else is said."""

    def __init__(self) -> None:
        self.roles: list[str] = []
        self._unanswered: list[str] = []
        self._ids: set[str] = set()

    def speak(self, role: str) -> None:
        _need(not self._unanswered, f"the calls {self._unanswered} have no result")
        _need(role != "system" or not self.roles, "a system message is not the first")
        if role == "assistant":
            _need(self.roles[-1:] in (["user"], ["tool"]), "an assistant's message answers nothing")
        self.roles.append(role)

    def call(self, call_id: str, function: dict[str, Any]) -> None:
        _need(_CALL_ID.fullmatch(call_id), f"the call ID {call_id!r} is not nine letters and digits")
        _need(call_id not in self._ids, f"the call ID {call_id!r} is used twice")
        _need(_NAME.fullmatch(function["name"]), f"a call has the invalid name {function['name']!r}")
        _need(isinstance(json.loads(function["arguments"]), dict), "a call's arguments are not an object")
        self._ids.add(call_id)
        self._unanswered.append(call_id)

    def result(self, call_id: str) -> None:
        _need(self._unanswered[:1] == [call_id], f"the result for {call_id!r} does not follow its call")
        del self._unanswered[0]
        self.roles.append("tool")

    def end(self) -> None:
        _need(not self._unanswered, f"the calls {self._unanswered} have no result")
        _need("user" in self.roles, "there is no user's message")
        _need(self.roles[-1] != "assistant", "the last message is the assistant's")


def _tools(body: dict[str, Any], api: str) -> None:
    if "tools" not in body:
        _need(
            not {"tool_choice", "parallel_tool_calls"} & set(body), "a setting for tools comes without tools"
        )
        return
    _need(body["tools"], "`tools` is empty")
    functions = [tool["function"] if api == "chat" else tool for tool in body["tools"]]
    _need(all(tool["type"] == "function" for tool in body["tools"]), "a tool is not a function")
    _need(len({function["name"] for function in functions}) == len(functions), "two tools share a name")
    for function in functions:
        _need(_NAME.fullmatch(function["name"]), f"a tool has the invalid name {function['name']!r}")
        _need(isinstance(function["parameters"], dict), "a tool's parameters are not a schema")


def _chat(body: dict[str, Any]) -> None:
    order, model = _Order(), body["model"].lower()
    for message in body["messages"]:
        role = message["role"]
        _need(set(message) - {"role"} <= _CHAT_FIELDS[role], f"a {role} message has an unknown field")
        if role == "user" and ("mistral" in model or "gemma" in model):
            _need(order.roles[-1:] not in (["tool"], ["user"]), "roles do not alternate")
        if role == "tool":
            order.result(message["tool_call_id"])
        else:
            order.speak(role)
        calls = message.get("tool_calls")
        _need(calls != [], "`tool_calls` is empty")
        for call in calls or ():
            _need(call["type"] == "function", "a call is not to a function")
            order.call(call["id"], call["function"])
        if calls and "gemini" in model:
            _need(
                "extra_content" in calls[0] or "reasoning_details" in message,
                "a call has no thought signature",
            )
        if calls and model.startswith("deepseek-"):
            _need("reasoning_content" in message, "`reasoning_content` was not passed back")
        if role == "user" and isinstance(message["content"], list):
            _parts(message["content"], "text", "image_url")
        elif not calls or message["content"] is not None:
            _need(_has_text(message["content"]), f"a {role} message has no text")
    order.end()


def _responses(body: dict[str, Any]) -> None:
    _need(
        "stream_options" not in body or "include_usage" not in body["stream_options"],
        "unknown `include_usage`",
    )
    order, reasoning = _Order(), False
    for item in body["input"]:
        kind, role = item["type"], item.get("role")
        own = kind in ("reasoning", "function_call") or role == "assistant"
        _need(own or not reasoning, "a reasoning item lacks the item that followed it")
        if own and order.roles[-1:] != ["assistant"]:
            order.speak("assistant")
        reasoning = kind == "reasoning"
        if kind == "reasoning":
            _need(isinstance(item["summary"], list), "a reasoning item has no summary")
            _need(item.get("encrypted_content") or item.get("content"), "a reasoning item was not stored")
        elif kind == "function_call":
            order.call(item["call_id"], item)
        elif role == "assistant":
            _need(_has_text(item["content"]), "an assistant message has no text")
        else:
            if kind == "function_call_output":
                order.result(item["call_id"])
            else:
                _need(
                    kind == "message" and role in ("user", "system"), f"an item of the unknown type {kind!r}"
                )
                order.speak(role)
            content = item["content" if role else "output"]
            parts = content if isinstance(content, list) else [{"type": "input_text", "text": content}]
            _parts(parts, "input_text", "input_image")
    order.end()


def _parts(parts: list[dict[str, Any]], text: str, image: str) -> None:
    _need(parts, "a content has no parts")
    for part in parts:
        if part["type"] == text:
            _need(_has_text(part["text"]), "a content has no text")
            continue
        _need(part["type"] == image, f"a part of the unknown type {part['type']!r}")
        url = part["image_url"]["url"] if image == "image_url" else part["image_url"]
        if data := _DATA_URL.fullmatch(url):
            base64.b64decode(data[1], validate=True)
        else:
            _need(url.lower().startswith(("http://", "https://")), "an image is of no type that models read")


def _parse(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        _need(len(dict(pairs)) == len(pairs), "a field is given twice")
        for _, value in pairs:
            if isinstance(value, str):
                value.encode()  # Refuses a lone surrogate.
        return dict(pairs)

    return json.loads(
        text, object_pairs_hook=unique, parse_constant=lambda name: _need(False, f"{name} is not JSON")
    )


def _has_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _need(holds: object, otherwise: str) -> None:
    if not holds:
        raise InvalidRequest(otherwise)
