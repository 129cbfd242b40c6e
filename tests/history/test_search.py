import asyncio
import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perennial import Agent
from perennial.core import events as e
from perennial.core.state import State
from perennial.history.search import Search, folder_of, index
from perennial.sealing import Keyring
from perennial.store import Store
from perennial.testing import ScriptedModel


def message(text, **fields):
    return e.MessageReceived(id="m", text=text, sent_at=0, **fields)


class Life:
    """An agent's lineage. Event `seq` happens at `seq` seconds, and `read` counts the events that are read."""

    def __init__(self, store=None, agent="ada", inherited=()):
        self.store, self.agent, self.events = store or Store.in_memory(), agent, list(inherited)
        self.forked_from = inherited[-1].id if inherited else None
        self.read = 0

    def add(self, *bodies, time=None):
        for body in bodies:
            body, seq = message(body) if isinstance(body, str) else body, len(self.events) + 1
            self.events.append(
                e.Event(agent=self.agent, seq=seq, type=body.type, time=time or seq * 1000, body=body)
            )
        return self

    def until(self, seq):
        return self.add(*(f"routine check {n}" for n in range(len(self.events) + 1, seq + 1)))

    def tool(self, name, result, between=0):
        step = {"step": f"{self.agent}@{len(self.events) + 1}", "attempt": 1, "call": 0}
        self.add(e.ToolStarted(**step, name=name, recovery="retry")).until(len(self.events) + between)
        return self.add(e.ToolFinished(**step, status="ok", text=result))

    def fork(self, agent, seq):
        return Life(self.store, agent, self.events[:seq]).add(e.Forked(request="r"))

    @property
    def state(self):
        return State(self.agent, seq=len(self.events), forked_from=self.forked_from)

    def search(self):
        async def read(agent, first, last):
            assert agent == self.agent and 1 <= first <= last <= len(self.events)
            for event in self.events[first - 1 : last]:
                self.read += 1
                yield event

        return Search(Keyring(self.store, "topic"), "perennial:v1:topic", read)

    async def find(self, words, **options):
        """As a process that has only just got the agent."""
        self.read = 0
        return [hit.seq for hit in await self.search().find(self.state, words, **options)]

    async def files(self):
        return await self.store.list(folder_of("perennial:v1:topic", self.agent))


async def test_rare_words_count_most_then_repeats_then_brevity_then_recency():
    life = (
        Life().add("routine zebra", "zebra zebra", "zebra " + "and so on " * 50, "zebra routine").until(300)
    )
    assert await life.find("zebra") == [2, 4, 1, 3]
    assert await life.find("routine zebra", limit=6) == [2, 4, 1, 3, 300, 299]
    assert await life.find("giraffe") == []


@pytest.mark.parametrize(
    ("words", "text", "near_miss"),
    [
        ("pay_7", "refunded id=PAY_7.", "pay 7 pay_70"),
        ("ERR-4012", "see logs/err-4012.txt", "err 4012"),
        ("4012", "ERR-4012", "40120"),
        ("10.0.3.7", "from 10.0.3.7:443", "10.0.7.3"),
        ("strasse cafe", "Die STRAßE zum Café", "street"),
        ("ПЛАТЁЖ", "платёж отклонён", "отклонён"),
        ("退款", "客户要求退款了", "退出付款"),
        ("猫", "我的猫很好", "狗"),
        ("サーバー", "新しいｻｰﾊﾞｰです", "バス"),
        ("환불", "환불을 요청했습니다", "요청"),
        ("भुगतान", "भुगतान विफल", "भाग तन"),
        ("charging policies", "the policy was charged", "police"),
        ("zürich", json.dumps({"city": "to\nZürich"}), "rich"),
    ],
)
async def test_words_are_found_as_people_write_them(words, text, near_miss):
    life = Life().add(text, near_miss)
    assert (await life.find(words))[0] == 1
    assert (await life.until(200).find(words))[0] == 1


@settings(max_examples=60)
@given(st.text(st.characters(), max_size=200))
async def test_any_text_can_be_indexed_and_asked_for(text):
    life = Life().add(e.MessageReceived.model_construct(text=f"{text} zebra"))
    assert await life.find(f"zebra {text}") == [1]


async def test_a_query_has_no_operators_and_only_its_start_counts():
    life = Life().add("zebra", "not near")
    assert sorted(await life.find('"zebra* NOT (near:')) == [1, 2]
    assert await life.find("?!") == await life.find("zebra", limit=0) == []
    assert await life.find("zebra " + "x " * 1_000_000 + "near") == [1]
    assert len(await life.until(300).find("routine", limit=10**9)) == 100


async def test_sources_data_calls_and_results_are_searched_but_not_the_answers_copy():
    call = e.ToolCall(name="look_up", arguments='{"city": "oslo"}')
    life = Life().add(
        message("", source="pagerduty", data='{"host": "db9"}'),
        e.ModelAnswered(step="s", attempt=1, text="thinking", calls=(call,)),
        e.TurnEnded(status="answered", text="thinking"),
    )
    life.tool("look_up", "sleet")
    found = [await life.find(word) for word in ("pagerduty", "db9", "thinking", "look_up", "oslo", "sleet")]
    assert found == [[1], [1], [2], [2], [2], [5]]


async def test_earlier_searches_do_not_crowd_out_what_they_found():
    call = e.ToolCall(name="search_history", arguments='{"words": "zebra"}')
    life = Life().add("zebra", e.ModelAnswered(step="s", attempt=1, calls=(call,)))
    life.tool("search_history", "zebra").tool("read_event", "zebra", between=200)
    life.tool("look_up", "zebra", between=200)
    assert await life.find("zebra") == [len(life.events), 1]


async def test_a_snippet_is_one_short_line_around_the_match():
    life = Life().add("start " * 5000 + "the art\nof ERR-4012 " + "after " * 5000).until(130)
    (hit,) = await life.search().find(life.state, "art err-4012")
    assert hit[:3] == (1, 1000, "message_received")
    assert "the art of ERR-4012" in hit.snippet
    assert hit.snippet[0] == hit.snippet[-1] == "…" and len(hit.snippet) < 370


async def test_dates_narrow_a_search_even_if_a_clock_went_back():
    life = Life().until(1200).add("routine" + ", from a slow clock" * 9, time=500_500).add(e.Resumed())
    assert await life.find("routine", since=499_000, until=501_000) == [501, 500, 499, 1201]
    assert await life.find("", until=1_025_000, limit=4) == [1201, 1025, 1024, 1023]
    assert await life.find(" ", limit=2) == [1201, 1200]
    assert await life.find("", since=2_000_000) == []


async def test_once_prepared_a_search_reads_only_a_short_tail_and_writes_nothing():
    life = Life().until(9).add("the vault code is 8841").until(2500)
    await (search := life.search()).prepare(life.state)
    files, life.read = await life.files(), 0
    await search.prepare(life.state)
    assert life.read == 0

    assert await life.find("vault code") == [10]
    assert life.read == 2500 % 128
    assert await life.files() == files


async def test_every_width_of_segment_finds_what_a_scan_does():
    dice, life = random.Random(1), Life()
    quiet = e.Event(agent="ada", seq=1, type="resumed", time=1, body=e.Resumed())
    texts = {}
    for seq in range(1, 65536 + 8192 + 1024 + 128 + 9):
        if dice.random() < 0.06:
            texts[seq] = f"common w{dice.randrange(200)}"
            life.add(texts[seq])
        else:
            life.events.append(quiet)

    having = [seq for seq in reversed(texts) if texts[seq] == "common w7"]
    assert await life.find("w7", limit=100) == having
    assert (await life.find("common w7", limit=100))[: len(having)] == having
    early = [seq for seq in reversed(texts) if 5000 <= seq <= 5500]
    assert await life.find("common", since=5_000_000, until=5_500_000, limit=100) == early


async def test_a_text_of_very_many_words_is_found_by_any():
    life = Life().add("w9000", " ".join(f"w{n}" for n in range(20_000)), "w9000").until(1024)
    assert [await life.find(word) for word in ("w0", "w9000", "w19999")] == [[2], [3, 1, 2], [2]]


async def test_segments_too_large_to_merge_are_searched_apart(monkeypatch):
    monkeypatch.setattr(index, "MAX_MERGED_BYTES", 100)
    life = Life().add("zebra").until(1000).add("zebra").until(1100)
    assert await life.find("zebra") == await life.find("zebra") == [1001, 1]
    assert life.read == 1100 % 128


async def test_a_fork_shares_its_ancestors_segments_and_nothing_after_its_cut():
    ada = Life().add("zebra").until(1299).add("zebra", "zebra secret").until(2100)
    await ada.search().prepare(ada.state)
    adas = await ada.files()
    bob = ada.fork("bob", 1300).add("zebra").until(1500).add("zebra secret").until(1700)
    cy = bob.fork("cy", 1500).add("zebra").until(2050)

    assert await cy.find("zebra secret") == [1502, 1302, 1300, 1]
    assert cy.read < 2050 - 1280 + 20
    assert await bob.find("secret") == [1501]
    assert await ada.find("secret") == [1301]
    assert await ada.files() == adas
    assert [path.rpartition("/")[2] for path in await bob.files()] == ["1281-1408", "1409-1536", "1537-1664"]


async def test_the_folders_of_a_family_hold_all_of_its_index_and_nobody_elses(tmp_path):
    store = Store.open(str(tmp_path / "store"))
    parent, other = Life(store, "acme").until(300), Life(store, "acme/a:b#1").until(300)
    fork = parent.fork("Acme", 200).until(400)
    for life in fork, other:
        await life.search().prepare(life.state)

    for agent in "acme", "Acme":
        shutil.rmtree(tmp_path / "store" / folder_of("perennial:v1:topic", agent))
    assert await store.list("search") == await other.files() != []


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: b"",
        lambda data: data[:30],
        lambda data: data[: len(data) // 2],
        lambda data: data[:19] + b"\xff" * 4 + data[23:],
        lambda data: data[:200] + bytes(len(data) - 200),
    ],
)
async def test_missing_and_damaged_segments_are_made_again(tmp_path, damage):
    life = Life(Store.open(str(tmp_path))).add("zebra").until(1100)
    await life.find("zebra")
    for path in await life.files():
        damaged = damage(await life.store.get(path))
        await (life.store.delete(path) if damaged is None else life.store.put(path, damaged))

    assert await life.find("zebra") == [1]
    assert await life.find("zebra") == [1]
    assert life.read == 1100 % 128


async def test_two_processes_can_index_at_once_and_one_does_not_do_it_twice():
    life = Life().add("zebra").until(2048)
    assert await asyncio.gather(life.find("zebra"), life.find("zebra")) == [[1], [1]]

    life = Life().until(2048)
    search = life.search()
    await asyncio.gather(search.prepare(life.state), search.find(life.state, "routine"))
    assert life.read == 2048


async def test_segments_on_s3_are_read_by_range_and_mended(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    life = Life(Store.open(f"{s3.url}/search-test")).add("zebra").until(1100)
    assert await life.find("zebra") == await life.find("zebra") == [1]
    assert life.read == 1100 % 128
    for path in await life.files():
        await life.store.put(path, b"")
    assert await life.find("zebra") == [1]


async def test_a_real_fork_finds_what_it_inherited_through_packs(deployment):
    client = deployment.client
    await deployment.executor(Agent("a", model="m"), model=ScriptedModel(lambda _: "Noted."), pack_bytes=5000)
    await client.ask("ada", "The vault code is 8841.")
    for _ in range(150):
        await client.send("ada", "routine", mode="note")
    await client.ask("ada", "Well?")
    cut = await client.agent("ada")
    await client.ask("ada", "The vault code is now 9999.")
    await client.fork(f"ada@{cut.seq}", "bob")

    search = Search(client._keyring, client._history.namespace, client._history.events)
    hits = await search.find(await client._state("bob"), "vault")
    assert [(hit.seq, hit.snippet) for hit in hits] == [(1, "The vault code is 8841.")]
