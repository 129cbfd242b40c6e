import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perennial.core import events as e
from perennial.core.errors import PerennialError
from perennial.core.prompt import Conversation, render
from perennial.testing.prompt import Prompt
from perennial.testing.validity import validate
from tests.core.prompt.story import CHAT, PNG, RESPONSES, Story, stored

IMAGES = {stored().blob.sha256: PNG}
FULL = e.Blob(sha256="0" * 64, size=50_000_000)
SENT = "sent 2023-11-14T22:13:20Z"


@pytest.fixture(params=[CHAT, RESPONSES], ids=["chat", "responses"])
def see(request):
    def see(story, stored=IMAGES, **changes):
        profile = request.param.model_copy(update=changes)
        body = render(story.events, profile, stored)
        validate(body, profile.api)
        return Prompt(body)

    return see


def texts(prompt):
    return [message.text for message in prompt.messages]


def test_the_latest_definition_gives_instructions_and_tools(see):
    prompt = see(Story().define("Old.", "a").say("Hi").define("New.", "b", "c"))
    assert (prompt.messages[0].text, prompt.tools) == ("New.", ["b", "c"])


def test_a_message_enters_when_admitted_with_its_source_time_and_data(see):
    story = Story().receive("Later", mode="follow_up").receive("FYI", mode="note")
    story.receive("Now", source="billing", data='{"id":7}').add(e.MessagesAdmitted(steer=1, note=1))
    assert texts(see(story)) == [
        f"[note {SENT}]\nFYI",
        f'[message from "billing" {SENT}]\nNow\n[data] {{"id":7}}',
    ]


@given(st.text(st.sampled_from('"\\[]\n\r\x85\u2028\u202e😀é x'), min_size=1))
def test_a_source_cannot_forge_a_header(source):
    [message] = Prompt(render(Story().say("Hi", source=source).events, CHAT, {})).messages
    header, text = message.text.splitlines()
    assert header.isprintable() and header.count("[") == header.count("]") == 1 and text == "Hi"
    assert json.loads(header.removeprefix("[message from ").removesuffix(f" {SENT}]")) == source


def test_a_time_beyond_the_calendar_still_renders(see):
    assert "unknown time" in see(Story().say("Hi", sent_at=2**63 - 1)).messages[0].text


def test_results_are_in_call_order_and_a_message_does_not_part_them(see):
    story = Story().say("Go").answer("", "a", "b").result(1, "second").receive("Wait").result(0, "first")
    assert texts(see(story.add(e.MessagesAdmitted(steer=1))))[2:] == [
        "first",
        "second",
        f"[message {SENT}]\nWait",
    ]


@pytest.mark.parametrize("end", [None, e.Forked(request="r"), e.TurnEnded(status="failed", text="Parked")])
def test_a_call_with_no_result_says_whether_it_started(see, end):
    story = Story().say("Go").answer("", "a", "b", "c").start(0).start(1).result(0, "done")
    done, started, waiting = see(story.add(end) if end else story).results
    assert done == "done" and "may have happened" in started and "never started" in waiting


def test_a_fork_leaves_waiting_messages_with_its_parent(see):
    story = Story().receive("Parent's").add(e.Forked(request="r")).say("Fork's")
    assert texts(see(story)) == [f"[message {SENT}]\nFork's"]


def test_there_is_always_something_to_answer(see):
    assert see(Story()).text == see(Story().say("Hi").answer("Bye")).text == "[no new message: carry on]"


@pytest.mark.parametrize("status", ["error", "timed_out", "rejected", "interrupted", "skipped"])
def test_a_status_other_than_ok_is_evident(see, status):
    [result] = see(Story().say("Go").answer("", "a").result(0, "Why", status)).results
    assert result.startswith(f"[{status.replace('_', ' ')}") and result.endswith("]\nWhy")


def test_broken_calls_are_shown_as_valid_ones(see):
    written = [
        ("look", '{"q": "cu'),
        ("no such tool!", "[1]"),
        ("", ""),
        ("x" * 99, '{"q": NaN}'),
        ("ok", '{"q":  1}'),
    ]
    calls = [e.ToolCall(name=name, arguments=arguments, provider_id="same") for name, arguments in written]
    shown = see(Story().say("Go").answer("", *calls)).messages[1].calls
    assert [call.name for call in shown] == ["look", "no_such_tool_", "unnamed", "x" * 64, "ok"]
    assert [call.arguments for call in shown] == ["{}"] * 4 + ['{"q":  1}']


@pytest.mark.parametrize(
    ("author", "echo"), [(CHAT, '{"reasoning_content":"hmm"}'), (RESPONSES, '{"items":[{"summary":"hmm"}]}')]
)
def test_an_echo_goes_only_to_the_model_that_wrote_it(author, echo):
    call = e.ToolCall(name="a", arguments="{}", echo='{"extra_content":"hmm"}')
    events = Story().say("Go").answer("", call, by=author, echo=echo).events
    assert b"hmm" in render(events, author.model_copy(update={"params": '{"seed":1}'}), {})
    for change in ({"model": "other"}, {"name": "other"}, {"api": "responses" if author is CHAT else "chat"}):
        assert b"hmm" not in render(events, author.model_copy(update=change), {})


def pictures():
    linked = e.Attachment(media_type="IMAGE/JPEG", url="https://example.com/a.jpg")
    return (
        Story().say("See", attachments=(linked,)).answer("", "a", "b").result(0, "", attachments=(stored(),))
    )


def test_images_reach_the_model_from_messages_and_results(see):
    images = [message.images for message in see(pictures()).messages]
    assert images == [
        ["https://example.com/a.jpg"],
        [],
        ["data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="],
        [],
    ]


def test_a_model_without_sight_is_told_of_images_and_needs_no_bytes(see):
    prompt = see(pictures(), {}, images=False)
    assert not any(message.images for message in prompt.messages)
    assert (
        "cat.png" in prompt.results[0] and "cannot see" in prompt.results[0] and "cannot see" in prompt.text
    )


def test_missing_image_bytes_are_an_error_that_leaves_the_conversation_whole():
    conversation, story = Conversation(), pictures()
    for event in story.events:
        conversation.add(event)
    with pytest.raises(PerennialError, match=stored().blob.sha256):
        conversation.request(CHAT, {})
    assert list(conversation.images()) == [stored().blob]
    assert conversation.request(CHAT, IMAGES) == render(story.events, CHAT, IMAGES)


def test_an_images_type_is_what_its_bytes_say(see):
    files = {stored(data).blob.sha256: data for data in (b"\xff\xd8\xff\xe0", b"<html>")}
    [message] = see(Story().say("See", attachments=tuple(map(stored, files.values()))), files).messages
    assert message.images == ["data:image/jpeg;base64,/9j/4A=="] and "not a PNG" in message.text


@pytest.mark.parametrize(
    "attachment",
    [
        stored(media_type="application/pdf"),
        stored(media_type="image/svg+xml"),
        e.Attachment(media_type="image/png", url="s3://bucket/a.png"),
        e.Attachment(media_type="image/png", blob=FULL),
        e.Attachment(media_type="image/png"),
    ],
)
def test_other_attachments_get_a_line(see, attachment):
    [message] = see(Story().say("See", attachments=(attachment,)), {}).messages
    assert (
        not message.images
        and "[attachment, not shown" in message.text
        and attachment.media_type in message.text
    )


def test_read_event_is_offered_once_there_is_more_to_read(see):
    story = Story().define("", "a").say("Go").answer("", "a").receive("head … tail", full=FULL)
    assert see(story).tools == ["a"]
    prompt = see(story.result(0, "head … tail", full=FULL))
    assert (
        prompt.tools == ["a", "read_event"]
        and "50000000 bytes: call read_event with seq=7" in prompt.results[0]
    )
    assert "read_event with seq=6" in see(story.add(e.MessagesAdmitted(steer=1))).text


def test_params_join_the_body_and_a_null_removes_a_default(see):
    params = '{"seed":7,"stream_options":null,"include":null,"store":null,"tool_choice":"auto"}'
    body = see(Story().say("Hi"), params=params).body
    assert set(body) - {"messages", "input"} == {"model", "stream", "seed"}
    assert see(Story().define("", "a").say("Hi"), params=params).body["tool_choice"] == "auto"


def test_a_text_is_held_once_however_many_profiles_use_it_and_size_says_how_much():
    story = Story().say("Go")
    for _ in range(100):
        story.answer("", "a").result(0, "x" * 2000)
    tracemalloc.start()
    try:
        conversation = Conversation()
        for event in story.events:
            conversation.add(event)
        for profile in (CHAT, RESPONSES):
            conversation.request(profile, {})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 350_000 and 0.7 * held < conversation.size < 1.3 * held


def test_an_image_in_a_data_url_is_checked_as_a_stored_one_is(see):
    urls = ["DATA:image/png;base64,/9j/4A==", "data:image/png;base64,é!", "data:image/svg+xml,<svg/>"]
    attachments = tuple(e.Attachment(media_type="image/png", url=url) for url in urls)
    [message] = see(Story().say("See", attachments=attachments)).messages
    assert message.images == ["data:image/jpeg;base64,/9j/4A=="] and message.text.count("not a PNG") == 2
