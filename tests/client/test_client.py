import pytest

from perennial import Client, NoAnswer, PerennialError


@pytest.mark.parametrize(
    ("agent", "message", "complaint"),
    [
        ("a b", {}, "not a valid agent ID"),
        ("ada", {"mode": "shout"}, "mode: Input should be"),
        ("ada", {"data": {1j}}, "`data` must be JSON"),
        ("ada", {"attachments": ["missing.png"]}, "Cannot attach missing.png"),
        ("ada", {"text": "x" * 9_000_000}, "the limit is 8,388,608"),
    ],
)
async def test_a_message_that_would_be_dead_lettered_is_refused_before_it_is_sent(
    deployment, agent, message, complaint
):
    with pytest.raises(PerennialError, match=complaint):
        await deployment.client.send(agent, **{"text": "hi"} | message)
    assert await deployment.records(deployment.topics.inbox) == []


async def test_sending_needs_no_redis_and_no_executor(deployment):
    async with Client(**deployment.given | {"redis": None}) as client:
        message = await client.send("ada", "hi")
        with pytest.raises(PerennialError, match="set PERENNIAL_REDIS"):
            await client.agents()
    with pytest.raises(NoAnswer, match="Is an executor running"):
        await deployment.client.answer("ada", message, timeout=0.1)


async def test_with_no_stack_the_error_says_how_to_get_one():
    with pytest.raises(PerennialError, match="Start `perennial dev`"):
        async with Client():
            pass
