"""The metrics and their endpoint, in this process."""

import asyncio
import re
from importlib import import_module
from types import SimpleNamespace

import pytest

from perennial import PerennialError
from perennial.core import events as e
from perennial.core import feedback as f
from perennial.core.messages import Declared
from perennial.core.owners import Owner
from perennial.core.rules import Rules
from perennial.log.control import key_of
from perennial.settings import Settings
from perennial.tasks import first_of
from perennial.telemetry import budgets, census, endpoint, ledger, metrics
from tests.telemetry.scraping import free_address, scrape, status
from tests.telemetry.shipped import ROOT
from tests.waiting import until

AS_PROMETHEUS = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


@pytest.fixture
async def served(fresh_metrics):
    address = free_address()
    task = asyncio.create_task(endpoint.serve(Settings(metrics=address), lambda: True))
    await until(lambda: status(address, "/healthz"))
    yield address
    task.cancel()
    await asyncio.wait([task])


async def test_a_histogram_counts_a_value_in_its_own_bucket_and_all_above(served):
    histogram = metrics.Histogram("test_seconds", "", bounds=(0.5, 2)).of()
    for value in 0.1, 0.5, 1, 900:
        histogram.observe(value)
    assert await scrape(served, "test_seconds_bucket") == {("0.5",): 2, ("2",): 3, ("+Inf",): 4}
    assert await scrape(served, "test_seconds_sum") == {(): 901.6}


async def test_a_label_takes_only_so_many_values_and_the_total_stays_right(served):
    counter = metrics.Counter("test_things", "", "tenant", "status")
    for number in [*range(1000), 0]:
        counter.of(f"t{number}", "fine").add()
    found = await scrape(served, "test_things_total")
    assert (len(found), found["fine", "t0"], found["fine", "other"]) == (201, 2, 800)


async def test_labels_that_multiply_stop_at_the_limit_on_series(served):
    counter = metrics.Counter("test_things", "", "definition", "tenant")
    for number in range(10_000):
        counter.of(f"d{number % 100}", f"t{number // 100}").add()
    found = await scrape(served, "test_things_total")
    assert (len(found), found["other", "other"]) == (2001, 8000)


async def test_a_name_stays_text_in_a_label(served):
    metrics.Counter("test_things", "", "model").of(name := 'a"} 7\nup{b="\\é').add()
    assert await scrape(served, "test_things_total") == {(name,): 1}


async def test_prometheus_sees_a_new_counter_rise_from_zero_and_others_see_its_value(served):
    metrics.Counter("test_things", "").of().add(3)
    seen = [await scrape(served, "test_things_total", who) for who in (None, AS_PROMETHEUS, AS_PROMETHEUS)]
    assert [each[()] for each in seen] == [3, 0, 3]


async def test_each_token_is_counted_under_one_kind(served):
    usage = e.Usage(input_tokens=100, cached_tokens=60, output_tokens=30, reasoning_tokens=25, usd=0.5)
    body = e.ModelAnswered(step="acme/ada@3", attempt=1)
    ledger.count_event(
        e.Event(agent="acme/ada", seq=4, type=body.type, time=0, usage=usage, body=body), "d", "m"
    )
    tokens = {kind: value for (_, kind, _, _), value in (await scrape(served, "tokens_total")).items()}
    assert tokens == {"input": 40, "cached": 60, "output": 5, "reasoning": 25}
    assert await scrape(served, "spend_usd_total") == {("d", "m", "acme"): 0.5}


async def test_checks_verdicts_and_signals_are_counted(served):
    for body in (
        f.Checked(name="types", when="end", status="failed"),
        f.Judged(request="ada@3", verifier="ada+3", decision="changes", reason="No."),
        f.SignalReceived(id="s", name="paid", value=9, sent_at=0),
    ):
        ledger.count_event(e.Event(agent="acme/ada", seq=4, type=body.type, time=0, body=body), "d", None)
    assert await scrape(served, "checks_total") == {("d", "failed", "acme"): 1}
    assert await scrape(served, "verdicts_total") == {("changes", "d", "acme"): 1}
    assert await scrape(served, "signals_total") == {("d", "acme"): 1}


async def test_one_slow_count_of_agents_does_not_put_off_the_next(fresh_metrics, monkeypatch):
    async def summaries(partition):
        counts.append(partition)
        await asyncio.sleep(0.5 if len(counts) == 1 else 0)
        return []

    counts = []
    monkeypatch.setattr(census, "PAUSE_SECONDS", 0.01)
    for gauge in census.AGENTS, census.WAITING:
        monkeypatch.setattr(gauge, "source", None)
    await first_of(
        census.watch(SimpleNamespace(summaries=summaries), lambda: [0]), until(lambda: counts[1:], 20)
    )


async def test_an_address_that_cannot_be_served_is_a_clear_error(served):
    for address, reason in (served, "already in use"), ("127.0.0.1:99999", "at most 65535"):
        with pytest.raises(PerennialError, match=f"{address}: .*{reason}.*PERENNIAL_METRICS"):
            await endpoint.serve(Settings(metrics=address), lambda: True)


@pytest.mark.parametrize(("whose", "shown"), [("acme/more", 10), ("more", 99)])
def test_only_the_platforms_budget_raises_the_limit_that_is_shown_for_a_definition(whose, shown):
    own = e.Limit(scope="definition", meter="usd", per="day", amount=10)
    declared, rules = Declared(definition="acme/shop", limits=[own]), Rules()
    higher = e.Limit(scope="definition:acme/shop", meter="usd", per="day", amount=99)
    rules.apply(0, key_of(declared), declared)
    rules.apply(1, key_of(higher, Owner("kubernetes", "Budget", whose).issuer), higher)
    assert [each.amount for each in budgets._shared_limits(rules).values()] == [shown]


def test_the_manual_lists_every_metric_with_its_labels():
    import_module("perennial.executor.gauges")
    import_module("perennial.gateway.metrics")
    import_module("perennial.operator.metrics")
    import_module("perennial.telemetry.gauges")
    listed = re.findall(r"^\| `(\w+(?:\{.*?\})?)` \| (counter|gauge|histogram) \|", _manual(), re.MULTILINE)
    assert sorted(listed) == sorted((_signature(family), family.kind) for family in metrics.FAMILIES)


def _manual():
    return (ROOT / "docs/monitoring.md").read_text()


def _signature(family):
    name = family.name.removeprefix("perennial_") + ("_total" if family.kind == "counter" else "")
    return f"{name}{{{','.join(family.labels)}}}" if family.labels else name
