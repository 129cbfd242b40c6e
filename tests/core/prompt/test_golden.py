"""Logs hold `RENDER_VERSION` in place of their prompts. Never edit a file in golden/: add a version."""

from pathlib import Path

import pytest

from perennial.core import events as e
from perennial.core.prompt import RENDER_VERSION, render
from perennial.testing.validity import validate
from tests.core.prompt.story import CHAT, PNG, RESPONSES, Story, stored

PROFILES = {
    "chat": CHAT.model_copy(update={"params": '{"temperature":0.25,"user":"é"}'}),
    "responses": RESPONSES,
    "gemini": e.Profile(name="g", model="gemini-3-pro", images=False),
    "mistral": e.Profile(name="m", model="mistral-large", params='{"stream_options":null}'),
    "deepseek": e.Profile(name="d", model="deepseek-reasoner", images=False),
    "gpt-4": e.Profile(name="o", model="gpt-4.1", api="responses", images=False),
}
IMAGES = {stored(data).blob.sha256: data for data in (PNG, b"broken")}


def everything():
    full = e.Blob(sha256="0" * 64, size=123_456)
    files = stored(), stored(b"broken"), e.Attachment(media_type="text/csv", url="https://example.com/a.csv")
    signed = e.ToolCall(name="look", arguments='{"q": 1}', provider_id="p", echo='{"extra_content":{"s":1}}')
    story = Story().define('Be "brief".\n', "look").say("FYI", mode="note")
    story.say("é😀\t\x1f\x7f\u2028\\/", source="a]\nb", data='{"k":1}', attachments=files)
    echo = '{"reasoning_details":[{"id":"p"}],"reasoning_content":"é"}'
    story.answer("Looking.", signed, e.ToolCall(name="x y", arguments="{"), echo=echo)
    story.result(1, "Unknown", "rejected").result(0, "head … tail", attachments=(stored(),), full=full)
    echo = '{"items":[{"type":"reasoning","summary":[],"encrypted_content":"x"}],"phase":"commentary"}'
    story.answer("More.", *["look"] * 7, by=RESPONSES, echo=echo)
    for call, status in enumerate(["ok", "error", "timed_out", "interrupted", "skipped"]):
        story.result(call, "", status)
    return story.start(5).add(e.Forked(request="r")).say("Again", full=full, sent_at=2**62).answer("")


@pytest.mark.parametrize("name", PROFILES)
def test_a_request_is_the_same_bytes_for_ever(name):
    request = render(everything().events, PROFILES[name], IMAGES)
    validate(request, PROFILES[name].api)
    assert request == (Path(__file__).parent / f"golden/{RENDER_VERSION}/{name}.json").read_bytes()
