import asyncio
import os
import signal

import pytest

from sandboxd import Conflict, NotFound, SandboxError
from tests.waiting import until


async def running(box, name):
    return name in (await box.run(["ps", "-A", "-o", "args"])).text


async def test_a_command_has_two_streams_a_status_and_the_templates_environment(box):
    result = await box.run(
        'echo "$FROM_THE_IMAGE $MINE $PWD"; echo oops >/dev/stderr; exit 3', env={"MINE": "a b"}
    )
    assert (result.exit_code, result.stdout, result.stderr) == (3, b"yes a b /workspace\n", b"oops\n")
    assert (await box.run(["printf", "%s|", "", "$HOME", "a b"])).text == "|$HOME|a b|"
    assert (await box.run("id -u; pwd", user="nobody", cwd="/tmp")).text == "65534\n/tmp\n"


async def test_megabytes_of_any_bytes_pass_through_stdin_and_stdout(box):
    data = os.urandom(5_000_000)
    assert (await box.run("cat", input=data)).stdout == data


async def test_input_that_cannot_be_sent_leaves_no_reader_behind(box):
    command, before = await box.start("cat", stdin=True), asyncio.all_tasks()
    with pytest.raises(TypeError):
        await command.result(5)
    await until(lambda: asyncio.all_tasks() <= before, timeout=5)


async def test_a_command_that_was_given_no_stdin_sees_its_end(box):
    assert (await box.run("cat; echo done", timeout=20)).text == "done\n"


async def test_what_cannot_start_says_why(box):
    missing = await box.run(["no-such-program"])
    assert (missing.exit_code, missing.stderr) == (
        127,
        b"Cannot run no-such-program: No such file or directory\n",
    )
    assert b"Cannot enter /nowhere" in (await box.run("true", cwd="/nowhere")).stderr
    for wrong, words in (
        ({"user": "ada"}, "no user 'ada'"),
        ({"env": {"A": "\0"}}, "NUL"),
        ({"env": {"A": "x" * 200_000}}, "131,072"),
    ):
        with pytest.raises(SandboxError, match=words):
            await box.run("true", **wrong)
    with pytest.raises(NotFound):
        await box.command("never").read()


async def test_a_time_out_ends_every_descendant_and_frees_the_port(box):
    result = await box.run(
        "(env -i setsid nc -l -p 8000 &); httpd -p 8001; trap '' TERM; sleep 600", timeout=1
    )
    assert result.timed_out
    assert not any([await running(box, name) for name in ("nc -l", "httpd", "sleep 600")])
    assert (await box.run("httpd -p 8000 && httpd -p 8001")).exit_code == 0


async def test_a_server_that_is_left_in_the_background_lives_on_and_can_keep_writing(box):
    result = await box.run("sh -c 'while :; do seq 20000; date >> ticks; done' & echo started", timeout=20)
    assert (result.exit_code, result.timed_out) == (0, False)

    async def has_written_megabytes():
        return int((await box.run("wc -l < ticks || echo 0")).text) > 30

    await until(has_written_megabytes)


async def test_an_id_is_started_once_also_after_a_suspend(box):
    starts = [box.run("echo once >> log; echo hello", id="step@1") for _ in range(5)]
    assert {result.text for result in await asyncio.gather(*starts)} == {"hello\n"}
    await box.suspend()
    assert (await box.run("echo twice >> log", id="step@1")).text == "hello\n"
    assert await box.read("log") == b"once\n"


async def test_readers_go_on_from_their_offsets_across_a_checkpoint_and_a_suspend_after_one_has_gone(box):
    command = await box.start("cat", stdin=True)
    stays, leaves = asyncio.create_task(command.result()), asyncio.create_task(command.result())
    await command.write(b"one ")
    assert (await box.checkpoint()).disk_only is None
    await command.write(b"two ")
    leaves.cancel()
    await box.suspend()
    await command.write(b"three", close=True)
    assert (await stays).stdout == b"one two three"
    assert (await command.read(stdout=4)).stdout == b"two three"
    assert (await box.describe()).incarnation == 1


async def test_a_background_command_never_waits_for_a_reader_and_says_what_it_dropped(box):
    command = await box.start("head -c 3000000 /dev/zero; echo end", background=True)

    async def ended():
        return [each.exit_code for each in await box.commands()] == [0]

    await until(ended)
    assert (await command.read()).stdout_offset == 3_000_004 - (1 << 20)
    assert (await command.result()).stdout.endswith(b"\0end\n")


async def test_a_terminal_has_a_size_takes_ctrl_c_and_survives_a_fork(sandboxes):
    box = await sandboxes.create("base")
    shell = await box.start(["bash"], terminal=(30, 100))
    await shell.write(b"word=kept; stty size; sleep 600\n")
    await until(lambda: running(box, "sleep 600"))
    [fork] = await box.fork()
    shell = fork.command(shell.id)
    await shell.resize(10, 40)
    await shell.write(b"\x03")

    async def interrupted():
        return not await running(fork, "sleep 600")

    await until(interrupted)
    await shell.write(b'stty size; echo "was $word"; exit 7\n')
    result = await shell.result()
    assert result.exit_code == 7
    assert all(each in result.text for each in ("30 100\r\n", "10 40\r\n", "was kept\r\n"))


async def test_signals_reach_the_command(box):
    polite = await box.start("trap 'echo bye; exit 5' TERM; echo up; while :; do sleep 1; done")
    await polite.read(wait=20)
    await polite.kill(signal.SIGTERM)
    assert ((result := await polite.result()).exit_code, result.text) == (5, "up\nbye\n")
    with pytest.raises(Conflict, match="not reading"):
        await polite.write(b"late")
