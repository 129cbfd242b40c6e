"""The validator is the oracle for promise 6, so each of its rules must be able to fail."""

import json

import pytest

from perennial.testing.validity import InvalidRequest, validate

ID = "abcdefghi"
USER = {"role": "user", "content": "Hi"}
SAID = {"role": "assistant", "content": "Hello"}
RESULT = {"role": "tool", "tool_call_id": ID, "content": "ok"}
TOOL = {"type": "function", "function": {"name": "a", "parameters": {}}}
ITEM = {"type": "message", **USER}
CALL = {"type": "function_call", "call_id": ID, "name": "a", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": ID, "output": "ok"}
THOUGHT = {"type": "reasoning", "summary": [], "encrypted_content": "x"}


def calls(call_id=ID, name="a", arguments="{}"):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def chat(*messages, **fields):
    return json.dumps({"model": "m", "stream": True, "messages": messages} | fields).encode(), "chat"


def responses(*items):
    return json.dumps({"model": "m", "stream": True, "input": items}).encode(), "responses"


def test_a_sound_request_passes_and_one_for_the_other_api_does_not():
    for request, api in (chat(USER, calls(), RESULT, tools=[TOOL]), responses(ITEM, THOUGHT, CALL, OUTPUT)):
        validate(request, api)
        with pytest.raises(InvalidRequest):
            validate(request, "chat" if api == "responses" else "responses")


BROKEN = {
    "no user's message": chat(),
    "last message": chat(USER, SAID),
    "answers nothing": chat(SAID, USER),
    "not the first": chat(USER, {"role": "system", "content": "x"}),
    "has no text": chat(USER | {"content": " "}),
    "unknown field": chat(USER | {"reasoning": "x"}),
    "have no result": chat(USER, calls(), USER, RESULT),
    "does not follow": chat(USER, RESULT),
    "used twice": chat(USER, calls(), RESULT, calls(), RESULT),
    "nine letters": chat(USER, calls("call_1")),
    "invalid name": chat(USER, calls(name="a b"), RESULT),
    "not an object": chat(USER, calls(arguments="[]"), RESULT),
    "JSONDecodeError": chat(USER, calls(arguments='{"a'), RESULT),
    "tool message has no text": chat(USER, calls(), RESULT | {"content": [{"type": "image_url"}]}),
    "no type that models read": chat(
        USER | {"content": [{"type": "image_url", "image_url": {"url": "s3://a"}}]}
    ),
    "`tools` is empty": chat(USER, tools=[]),
    "share a name": chat(USER, tools=[TOOL, TOOL]),
    "without tools": chat(USER, tool_choice="auto"),
    "is null": chat(USER, stream_options=None),
    "surrogates": chat(USER | {"content": "\ud800"}),
    "NaN": chat(USER, temperature=float("nan")),
    "alternate": chat(USER, calls(), RESULT, USER, model="mistral-large"),
    "thought signature": chat(USER, calls(), RESULT, model="gemini-3-pro"),
    "not passed back": chat(USER, calls(), RESULT, model="deepseek-reasoner"),
    "no result": responses(ITEM, CALL),
    "not follow": responses(ITEM, OUTPUT),
    "content has no text": responses(ITEM, CALL, OUTPUT | {"output": ""}),
    "lacks the item": responses(ITEM, THOUGHT, ITEM),
    "not stored": responses(ITEM, THOUGHT | {"encrypted_content": None}, CALL, OUTPUT),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_request_is_refused(reason):
    with pytest.raises(InvalidRequest, match=reason):
        validate(*BROKEN[reason])
