import json

import genai_prices
import pytest

from perennial.authoring.model import Model
from perennial.models.prices import Price
from tests.models.wire import CUT, DONE, STOP, delta, sse
from tests.waiting import until

PRICE = {"input": 2, "cached": 1, "output": 10}
COUNTS = {"prompt_tokens": 100, "completion_tokens": 30}
DETAILS = {
    "prompt_tokens_details": {"cached_tokens": 60},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
REPORTS = {
    "OpenAI": ({"choices": [], "usage": COUNTS | DETAILS}, (100, 60, 30, 20)),
    "DeepSeek": (STOP | {"usage": COUNTS | {"prompt_cache_hit_tokens": 60}}, (100, 60, 30, 0)),
    "Gemini": ({"usage": COUNTS | {"total_tokens": 180}}, (100, 0, 80, 50)),
    "Groq": ({"x_groq": {"usage": COUNTS}}, (100, 0, 30, 0)),
    "Moonshot": ({"choices": [{"finish_reason": "stop", "usage": COUNTS}]}, (100, 0, 30, 0)),
    "vLLM": ({"usage": COUNTS | {"prompt_tokens_details": None}}, (100, 0, 30, 0)),
}


@pytest.mark.parametrize("server", REPORTS)
async def test_reported_usage_is_read_and_priced(call, server):
    event, (prompt, cached, output, reasoning) = REPORTS[server]
    _, usage = await call(sse(delta(content="Hi"), event, DONE), price=PRICE)
    assert usage.model_dump() == {
        "input_tokens": prompt,
        "cached_tokens": cached,
        "output_tokens": output,
        "reasoning_tokens": reasoning,
        "usd": pytest.approx(((prompt - cached) * 2 + cached + output * 10) / 1e6),
        "estimated": False,
    }


@pytest.mark.parametrize(
    "report", [None, {"prompt_tokens": 0}, {"prompt_tokens": -5}, {"prompt_tokens": 1e30}, "n/a"]
)
async def test_missing_or_senseless_usage_is_estimated_and_charged(call, report):
    body = sse(delta(content="x" * 400), STOP, {"usage": report}, DONE)
    _, usage = await call(body, request=b" " * 4000, price=PRICE)
    assert (usage.input_tokens, usage.output_tokens, usage.usd, usage.estimated) == (1000, 100, 0.003, True)


@pytest.mark.parametrize("so_far", [None, {"prompt_tokens": 1000, "completion_tokens": 0}])
async def test_a_cut_stream_is_estimated_and_charged(call, live, so_far):
    body = [*sse(delta(content="x" * 400) | {"usage": so_far}), lambda: until(lambda: live), CUT]
    failed, usage = await call(body, request=b" " * 4000, price=PRICE)
    assert (failed.failure, usage.usd, usage.estimated) == ("transient", 0.003, True)


async def test_an_image_is_not_estimated_by_its_bytes(call):
    request = json.dumps([{"url": "data:image/png;base64," + "A" * 1_000_000}] * 2, separators=(",", ":"))
    _, usage = await call(sse(STOP), request=request.encode())
    assert 3000 <= usage.input_tokens < 3020


async def test_openrouters_own_cost_is_used_unless_a_price_is_given(call):
    body = sse(STOP | {"usage": COUNTS | {"cost": 0.5}})
    assert (await call(body, name="gpt-5"))[1].usd == 0.5
    assert (await call(body, name="gpt-5", price={"input": 0, "output": 0}))[1].usd == 0


async def test_a_listed_model_has_a_price_and_an_unknown_one_has_none(call):
    assert (await call(name="gpt-5"))[1].usd > 0
    assert (await call(name="our-own-model"))[1].usd is None


@pytest.mark.parametrize("prompt", [1000, 300_000])
@pytest.mark.parametrize(
    ("name", "url", "provider"),
    [
        ("gpt-5", "http://gateway.internal/v1", "openai"),
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai", "google"),
        ("openai/gpt-4o", "https://openrouter.ai/api/v1", "openrouter"),
    ],
)
def test_costs_agree_with_the_price_lists_own_sums(name, url, provider, prompt):
    usage = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=600, output_tokens=50)
    expected = genai_prices.calc_price(usage, name, provider_id=provider).total_price
    assert Price.of(Model(name, base_url=url)).usd(prompt, 600, 50) == pytest.approx(float(expected))
