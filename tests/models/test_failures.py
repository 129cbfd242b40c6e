import json
import time
from email.utils import formatdate

import pytest

from tests.models.wire import CUT, HANG


def error(message, **fields):
    return json.dumps({"error": {"message": message, **fields}}).encode()


def gemini(quota):
    details = [
        {"violations": [{"quotaId": f"GenerateRequests{quota}PerProjectPerModel"}]},
        {"retryDelay": "38s"},
    ]
    return b"[%s]" % error("You exceeded your current quota", code=429, details=details)


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (500, error("Oops"), "transient"),
        (502, b"<html>Bad gateway</html>", "transient"),
        (503, error("Loading model"), "transient"),
        (529, b"", "transient"),
        (408, b"", "transient"),
        (429, error("Rate limit reached", code="rate_limit_exceeded"), "rate_limited"),
        (429, gemini("PerMinute"), "rate_limited"),
        (429, gemini("PerDay"), "denied"),
        (429, error("Check your plan", code="insufficient_quota"), "denied"),
        (400, error("Your credit balance is too low to access the API"), "denied"),
        (400, error("Budget has been exceeded!", type="budget_exceeded"), "denied"),
        (400, b"[%s]" % error("API key not valid. Please pass a valid API key."), "denied"),
        (401, error("No"), "denied"),
        (402, error("Insufficient Balance"), "denied"),
        (403, b"Forbidden", "denied"),
        (403, error("Your input was flagged for violence"), "rejected"),
        (400, error("Too much", code="context_length_exceeded"), "overflow"),
        (
            400,
            b'{"object":"error","message":"This model\'s maximum context length is 4096 tokens."}',
            "overflow",
        ),
        (400, error("request (7000 tokens) exceeds the available context size (4096 tokens)"), "overflow"),
        (
            400,
            error("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            "overflow",
        ),
        (400, error("prompt is too long: 200001 tokens > 200000 maximum"), "overflow"),
        (413, b"", "overflow"),
        (400, error("Unknown parameter"), "rejected"),
        (404, b'{"error": "model not found"}', "rejected"),
        (422, b'{"detail": [{"msg": "Extra inputs"}]}', "rejected"),
    ],
)
async def test_a_refusal_is_classified_and_not_retried(call, wire, status, body, failure):
    failed, usage = await call(body, status)
    assert (failed.failure, usage, len(wire.requests)) == (failure, None, 1)
    assert f"{wire.url}: HTTP {status}: " in failed.error


async def test_the_reason_is_taken_out_of_its_envelope(call):
    failed, _ = await call(error("Provider returned error", metadata={"raw": "Bad\nschema\0"}), 400)
    assert failed.error.endswith("HTTP 400: Provider returned error: Bad schema\\x00")


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"Retry-After": "7"}, b"", 7000),
        ({"Retry-After": "0"}, gemini("PerMinute"), 0),
        ({"Retry-After": "1", "retry-after-ms": "250.4"}, b"", 250),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, b"", 0),
        ({"Retry-After": "1e99"}, b"", 86_400_000),
        ({"Retry-After": "nan"}, b"", None),
        ({"Retry-After": "-1"}, b"", None),
        ({"Retry-After": "soon"}, b"", None),
        ({}, gemini("PerMinute"), 38_000),
        ({}, error("Please try again in 120ms."), 120),
        ({}, error("Please retry in 11.6659s."), 11_666),
    ],
)
async def test_the_wait_that_the_server_asks_for_is_read(call, headers, body, wait):
    failed, _ = await call(body, 429, headers)
    assert failed.retry_after_ms == wait


async def test_retry_after_may_be_a_date(call):
    failed, _ = await call(b"", 503, {"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
    assert 3_400_000 < failed.retry_after_ms <= 3_600_000


@pytest.mark.parametrize("body", [[b"x" * 100_000, HANG], [b'{"err', CUT]], ids=["endless", "cut"])
async def test_the_status_counts_though_the_body_never_ends(call, body):
    failed, _ = await call(body, 401)
    assert failed.failure == "denied" and len(failed.error) <= 1000


async def test_a_cookie_is_not_sent_back(call, wire):
    by_name = wire.url.replace("127.0.0.1", "localhost")  # An address gets no cookies in any case.
    for _ in range(2):
        await call(b"", 500, {"Set-Cookie": "session=of-one-tenant"}, base_url=by_name)
    assert [request.headers.get("cookie") for request in wire.requests] == [None, None]


async def test_a_redirect_is_not_followed(call, wire):
    failed, _ = await call(b"", 307, {"Location": f"{wire.url}/elsewhere"})
    assert failed.failure == "rejected" and "redirect" in failed.error and len(wire.requests) == 1
