import asyncio
import base64
import json
from typing import ClassVar

import pytest
from atif import Trajectory

from perennial import Agent, PerennialError, tool
from perennial.client.export.atif import document
from perennial.core import events as e
from perennial.core.state import State
from perennial.testing import ScriptedModel, call
from tests.core.prompt.story import PNG, STEP, Story, stored

LONG = "é\n" * 50_000


@tool
async def dump() -> str:
    return LONG


@pytest.fixture
async def ada(deployment):
    """An agent with a long result. Gives the file that stores it."""
    model = ScriptedModel(lambda prompt: "Done." if prompt.results else call("dump"))
    await deployment.executor(Agent("ops", model="m", instructions="Be brief.", tools=[dump]), model=model)
    await deployment.client.ask("acme/ada", "Dump it.\x1b[2J")
    (body,) = deployment.folder.glob("**/bodies/acme/*")
    return body


async def test_json_lines_are_the_log_with_long_bodies_in_full(perennial, ada, tmp_path):
    log, whole, part = await asyncio.gather(
        perennial("log", "acme/ada", "--json"),
        perennial("export", "acme/ada", "--output", str(tmp_path / "ada.jsonl")),
        perennial("export", "acme/ada@3"),
    )

    expected = [json.loads(line) for line in log.out.splitlines()]
    (result,) = [line["body"] for line in expected if line["type"] == "tool_finished"]
    assert len(result["text"]) < len(LONG)
    result["text"] = LONG
    assert whole == (0, "", "")
    assert [json.loads(line) for line in (tmp_path / "ada.jsonl").read_text().splitlines()] == expected
    assert part.out.splitlines() == log.out.splitlines()[:3]


async def test_a_fork_is_valid_atif_whose_totals_are_those_of_its_events(
    perennial, deployment, ada, tmp_path
):
    (tmp_path / "cat.png").write_bytes(PNG)
    await deployment.client.fork("acme/ada", "acme/bob")
    await deployment.client.ask("acme/bob", "And this?", attachments=[tmp_path / "cat.png"])

    atif = Trajectory.model_validate_json((await perennial("export", "acme/bob", "--format", "atif")).out)

    assert [step.source for step in atif.steps[:5]] == ["system", "user", "agent", "agent", "user"]
    assert [step.is_copied_context for step in atif.steps[:5]] == [True] * 4 + [None]
    assert (
        base64.b64decode(atif.steps[4].message[1].source.path.removeprefix("data:image/png;base64,")) == PNG
    )
    assert (atif.agent.name, atif.agent.model_name, atif.extra["forked_from"]) == ("ops", "m", "acme/ada@10")
    assert {"dump", "read_event"} <= {each["function"]["name"] for each in atif.agent.tool_definitions}
    used = [event for event in await deployment.events("acme/bob") if event.usage]
    totals = atif.final_metrics
    assert totals.total_prompt_tokens == sum(event.usage.input_tokens for event in used)
    assert totals.total_prompt_tokens == sum(
        step.metrics.prompt_tokens for step in atif.steps if step.metrics
    )
    assert totals.extra["inherited"]["total_prompt_tokens"] == sum(x.usage.input_tokens for x in used[:2])


async def test_a_client_refuses_a_format_that_there_is_not(deployment, ada):
    with pytest.raises(PerennialError, match=r"There is no format 'csv'\. Choose jsonl or atif"):
        await anext(deployment.client.export("acme/ada", "csv"))


async def test_a_failed_export_says_why_and_leaves_files_as_they_were(perennial, ada, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (old := folder / "old").write_text("kept")
    ada.write_bytes(b"rot")

    damaged, nobody, nowhere = await asyncio.gather(
        perennial("export", "acme/ada", "-o", str(old)),
        perennial("export", "nobody", "--format", "atif", "-o", str(folder / "new")),
        perennial("export", "acme/ada", "-o", str(folder / "missing" / "new")),
    )

    assert "is damaged" in damaged.error
    assert "There is no agent nobody" in nobody.error
    assert "Cannot write" in nowhere.error
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("old", "kept")]


async def atif_of(story):
    async def events():
        for event in story.events:
            yield event

    async def read(blob):
        return PNG

    pieces = document(State("ada", seq=len(story.events)), events(), read)
    return Trajectory.model_validate_json("".join([piece async for piece in pieces]))


def charge(story, **usage):
    story.events[-1] = story.events[-1].model_copy(update={"usage": e.Usage(**usage)})
    return story


async def test_steps_are_in_the_order_that_the_model_saw():
    story = Story().say("first").define("Old.").define("Be brief.").answer("", "a", "b")
    story.receive("later", mode="follow_up").receive("now", source="pager", data="[1]")
    story.add(e.ComputerRolledBack(**STEP, incarnation=2, checkpoint="c", reason="Its host died."))
    story.result(1, "B").result(0, "A").add(e.MessagesAdmitted(steer=1)).answer("ok").define("Be kind.")
    story.receive("dropped").add(e.MessagesDiscarded(steer=1, reason="r")).add(
        e.MessagesAdmitted(follow_up=1)
    )
    story.add(e.TurnEnded(status="cancelled", text="Stop.")).receive("still waiting")

    steps = (await atif_of(story)).steps

    assert [(step.source, step.message[:12]) for step in steps] == [
        ("system", "Be brief."),
        ("user", "first"),
        ("agent", ""),
        ("system", "[note about "),
        ("user", "now\n[data] ["),
        ("agent", "ok"),
        ("system", "Be kind."),
        ("user", "later"),
        ("system", "[that turn w"),
    ]
    assert [result.content for result in steps[2].observation.results] == ["A", "B"]
    assert steps[4].extra["source"] == "pager"


async def test_every_call_has_a_result_whatever_the_model_wrote_and_wherever_the_story_ends():
    written = ['{"q": 1}', "", '{"q": ', "[1]", '{"q":' * 500 + "1" + "}" * 500]
    calls = [e.ToolCall(name="look", arguments=each, provider_id="same") for each in written]
    story = Story().say("go").answer("", *calls).start(0).start(1).result(2, "Bad JSON.", "rejected")
    story.result(1, "Lost.", "interrupted", attachments=(stored(), stored(b"%PDF", "application/pdf")))

    for cut in range(len(story.events)):
        (shorter := Story()).events = story.events[:cut]
        await atif_of(shorter)
    step = (await atif_of(story)).steps[-1]

    assert [each.arguments for each in step.tool_calls] == [{"q": 1}, {}, {}, {}, {}]
    assert [each.extra.get("broken_arguments") for each in step.tool_calls] == [None, None, *written[2:]]
    results = step.observation.results
    assert len({result.source_call_id for result in results}) == 5
    assert [x.extra["status"] for x in results] == [
        "no_result",
        "interrupted",
        "rejected",
        "not_run",
        "not_run",
    ]
    assert [part.type for part in results[1].content] == ["text", "image"]
    assert len(results[1].extra["attachments"]) == 2


class Compacted(e.Record):
    type: ClassVar = "compacted"
    summary: str


class ScriptSuspended(e.Record):
    type: ClassVar = "script_suspended"
    calls: tuple[e.ToolCall, ...]


class Invented(e.Record):
    type: ClassVar = "invented"


async def test_totals_count_failures_compactions_and_unknown_events():
    story = charge(
        Story().say("go").called().add(e.StepInterrupted(**STEP, reason="r")), input_tokens=1, usd=0.1
    )
    charge(story.answer("hi"), input_tokens=10, cached_tokens=4, output_tokens=3, usd=0.2)
    charge(story.add(Compacted(summary="They met.")), input_tokens=100, output_tokens=20, usd=0.3)
    charge(story.add(Invented()), input_tokens=1000)

    atif = await atif_of(story)

    totals, (_, answer, compaction) = atif.final_metrics, atif.steps
    assert (totals.total_prompt_tokens, totals.total_completion_tokens, totals.total_cached_tokens) == (
        1111,
        23,
        4,
    )
    assert (totals.total_cost_usd, totals.extra["unpriced_calls"], totals.total_steps) == (0.6, 1, 3)
    assert (answer.metrics.prompt_tokens, answer.metrics.cost_usd, answer.model_name) == (10, 0.2, "gpt-5")
    assert compaction.extra["context_management"] == {"type": "compaction", "boundary": "replace"}
    assert compaction.observation.results[0].content == "They met."


async def test_a_scripts_calls_are_kept_apart_from_the_models():
    story = Story().say("go").answer("", "run_script").start(0)
    story.add(ScriptSuspended(calls=(e.ToolCall(name="look", arguments="{}"),) * 2))
    story.start(6000).result(6000, "inner").result(0, "outer")

    step = (await atif_of(story)).steps[-1]

    assert [result.content for result in step.observation.results] == ["outer"]
    ran, left = step.extra["script_calls"].values()
    assert (ran["name"], ran["arguments"], ran["content"]) == ("look", "{}", "inner")
    assert left["extra"]["status"] == "not_run"
