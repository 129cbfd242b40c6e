import pytest

from perennial.core.errors import Unavailable
from perennial.ledger.book import Account
from perennial.ledger.spenders import Board
from perennial.supervisor.paces import MINUTE_MS, Paces
from tests.supervisor.story import answered, received


def paces_of(events, definition="shop"):
    paces = Paces()
    for each in events:
        paces.see(each, Account(definition=definition))
    return paces


def test_a_pace_is_of_the_last_five_minutes_or_since_the_agent_began():
    now = 10 * MINUTE_MS
    steady = [answered(100, time=minute * MINUTE_MS) for minute in range(10)]
    paces = paces_of(
        [answered(10**6, agent="over", time=0), *steady, answered(300, agent="new", time=now - 1)]
    )
    assert [(each.agent, each.tokens) for each in paces.leaders("fleet", now)] == [("new", 300), ("ada", 100)]


def test_an_agent_with_no_price_is_ranked_by_what_its_tokens_would_cost():
    spent = {"cheap": (1000, 0.001), "dear": (1000, 1), "unpriced": (1500, None)}
    paces = paces_of(answered(*each, agent=agent, time=0) for agent, each in spent.items())
    assert [each.agent for each in paces.leaders("fleet", 0)] == ["dear", "unpriced", "cheap"]


def test_the_busiest_sources_are_named_however_many_there_are():
    messages = [received("cron", time=0)] * 5 + [received(f"user{n}", time=0) for n in range(100)]
    [pace] = paces_of([*messages, answered(1, time=0)]).leaders("agent:ada", 0)
    assert pace.sources[:2] == [("others", 91), ("cron", 5)]


def test_a_small_tenants_leaders_are_posted_beside_the_fleets():
    events = [answered(1000 + n, agent=f"big/a{n}", time=0) for n in range(100)]
    events += [answered(n, agent=f"small/a{n}", time=0) for n in range(10)]
    leaders = [each.agent for each in paces_of(events).leaders_of_all_scopes(0)]
    assert leaders == [f"big/a{n}" for n in range(99, 79, -1)] + ["small/a9", "small/a8", "small/a7"]


async def test_top_says_when_partitions_have_no_supervisor(deployment, caplog):
    client = deployment.client
    with pytest.raises(Unavailable, match="perennial supervisor"):
        await client.top()

    board = Board(client._redis, client._history.namespace, 2)
    await board.post(0, paces_of([answered(5, time=0)]).leaders("fleet", 0))

    assert [(each.agent, each.tokens) for each in await client.top()] == [("ada", 5)]
    assert "1 of 2 partitions have no supervisor" in caplog.text
