import asyncio
import os
import pty

from perennial import Agent, tool
from perennial.cli.chat import Screen
from perennial.core import events as e
from perennial.history.live import Words
from perennial.testing import ScriptedModel, call
from tests.cli.command import started
from tests.waiting import until


async def test_piped_lines_are_each_answered_and_a_failed_turn_exits_1(perennial, shop):
    result = await perennial("chat", "ada", stdin=b"hi\r\n\r\nmy order?\nfail")

    assert result.out.splitlines()[:4] == [
        "re: hi",
        '  → look_up({"order": 7})',
        "  ← ok: order 7 has shipped",
        "order 7 has shipped",
    ]
    assert "The script refuses." in result.out
    assert (result.status, result.err) == (1, "error: 1 turn of ada failed.\n")


async def test_a_piped_line_that_is_discarded_fails_at_once(perennial, deployment, shop):
    await deployment.client.pause("ada")

    async def discard():
        await deployment.wait_for("ada", "message_received")
        await deployment.client.resume("ada", discard=True)

    result, _ = await asyncio.gather(perennial("chat", "ada", "--timeout=20", stdin=b"one\ntwo\n"), discard())

    assert result.err.endswith("error: 1 turn of ada failed.\n")
    discarded, answer = result.out.splitlines()
    assert (result.status, discarded.startswith("  ! Discarded"), answer) == (1, True, "re: two")


async def test_on_a_terminal_a_line_typed_during_a_tool_steers_the_turn(deployment):
    @tool
    async def work() -> str:
        await deployment.wait_for("ada", "message_received", 2)
        return "done"

    model = ScriptedModel(call("work"), "I changed course.")
    await deployment.executor(Agent("a", model="m", tools=[work]), model=model)
    keyboard, terminal = pty.openpty()
    screen = bytearray()
    asyncio.get_running_loop().add_reader(keyboard, lambda: screen.extend(os.read(keyboard, 4096)))
    async with started(
        "chat", "ada", env=deployment.env, stdin=terminal, stdout=terminal, stderr=terminal
    ) as chat:
        for shown, typed in ("is new", "start\n"), ("→ work", "turn left\n"), ("I changed course.", "\x04"):
            await until(lambda shown=shown: shown.encode() in screen)
            os.write(keyboard, typed.encode())
        assert await chat.wait() == 0
    asyncio.get_running_loop().remove_reader(keyboard)
    os.close(keyboard)
    os.close(terminal)

    assert model.prompts[-1].text == "turn left"


def test_an_answer_is_shown_once_and_whole_when_live_words_are_missed(capsys):
    screen = Screen()
    for offset, text in (0, "One "), (8, "three"):
        screen.words(Words(step="ada@1", attempt=1, offset=offset, text=text))
    assert capsys.readouterr().out == "One "

    body = e.ModelAnswered(step="ada@1", attempt=1, text="One two three", calls=(), finish="stop")
    screen.event(e.Event(agent="ada", seq=2, parent="ada@1", type=body.type, time=0, body=body))
    assert capsys.readouterr().out == "two three\n"
