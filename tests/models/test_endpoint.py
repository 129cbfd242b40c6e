import json
import logging
from base64 import b64encode

import pytest

from perennial.authoring.model import Model
from perennial.models.endpoint import Endpoint
from perennial.models.failures import CallFailed
from perennial.models.provider import Providers
from tests.models.wire import INTENT, Wire, sse

KEY = "sk-test/0123456789abcdef"


async def test_the_environment_gives_the_default_endpoint_and_key(call, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{wire.url}/")
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    await call(base_url=None, request=b'{"raw":  1}')
    [request] = wire.requests
    assert (request.target, request.body) == ("/v1/chat/completions", b'{"raw":  1}')
    assert request.headers["content-type"] == "application/json"
    assert (request.headers["authorization"], request.headers["openai-organization"]) == (
        f"Bearer {KEY}",
        "org",
    )


async def test_a_local_server_needs_no_key(call, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", wire.url)
    answer, _ = await call(base_url=None)
    assert answer.text == "Hello" and "authorization" not in wire.requests[0].headers


async def test_a_models_own_endpoint_gets_nothing_from_the_environment(call, wire, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private\nauthorization: Bearer private")
    answer, _ = await call()
    assert answer.text == "Hello"
    assert "private" not in str(wire.requests) and "authorization" not in wire.requests[0].headers


def test_with_nothing_set_the_error_says_what_to_set():
    with pytest.raises(CallFailed, match="Set OPENAI_API_KEY") as denied:
        Endpoint(Model("gpt-5")).authorization()
    assert denied.value.failure == "denied"


def test_a_wrong_default_url_is_named_but_not_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "user:hunter2@localhost")
    with pytest.raises(CallFailed, match="OPENAI_BASE_URL must be") as denied:
        Endpoint(Model("gpt-5"))
    assert "hunter2" not in str(denied.value)


async def test_the_url_may_be_the_whole_address(call, wire):
    await call(base_url=f"{wire.url}/chat/completions?api-version=1")
    assert wire.requests[0].target == "/v1/chat/completions?api-version=1"


async def test_a_key_file_is_reread_and_its_stamp_follows_it(call, wire, providers, tmp_path):
    file, stamps = tmp_path / "key", []
    model = Model("m", base_url=wire.url, key_file=file)
    stamps.append(providers.key_stamp(model))
    for content in (b"\xef\xbb\xbfone\r\n", b"two\n"):
        file.write_bytes(content)
        stamps += providers.key_stamp(model), providers.key_stamp(model)
        await call(key_file=file)
    assert [each.headers["authorization"] for each in wire.requests] == ["Bearer one", "Bearer two"]
    assert stamps[0] != stamps[1] == stamps[2] != stamps[3] == stamps[4]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        (b" \n", "is empty"),
        (b"hunter2\nX-Evil: 1", "one line"),
        (b"\xff\xfeh\0", "UTF-8"),
    ],
)
async def test_a_key_file_with_no_key_is_denied_before_anything_is_sent(
    call, wire, tmp_path, content, reason
):
    if content:
        (tmp_path / "key").write_bytes(content)
    failed, usage = await call(key_file=tmp_path / "key")
    assert (failed.failure, usage, wire.requests) == ("denied", None, [])
    assert reason in failed.error and "hunter2" not in failed.error


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (401, json.dumps({"error": {"message": f"Wrong: {KEY}."}}).encode()),
        (401, b"Wrong: sk-test****************cdef."),
        (401, b'{"Wrong": "sk-test\\/0123456789abcdef"}'),
        (500, b"Wrong: ?key=sk-test%2F0123456789abcdef"),
        (500, b"Wrong" + b"." * 940 + KEY.encode()),
        (200, sse({"error": f"Wrong: {KEY}"})),
        (200, f"Wrong: {KEY}".encode()),
    ],
)
async def test_a_key_that_the_server_echoes_stays_out_of_the_error(call, tmp_path, status, body):
    (tmp_path / "key").write_text(KEY)
    failed, _ = await call(body, status, key_file=tmp_path / "key")
    assert "Wrong" in failed.error and "sk-test" not in failed.error and "cdef" not in failed.error


async def test_secrets_in_a_url_are_sent_but_never_shown(call, wire, caplog):
    caplog.set_level(logging.DEBUG)
    url = wire.url.replace("//", "//someone:hunter%402@") + "?key=in-the-query"
    basic = b64encode(b"someone:hunter@2").decode()
    failed, _ = await call(f"No to {url} hunter@2 {basic}".encode(), 401, base_url=url)
    assert wire.requests[0].headers["authorization"] == f"Basic {basic}"
    assert wire.requests[0].target.endswith("?key=in-the-query")
    shown = failed.error + caplog.text + repr(Model("m", base_url=url))
    assert not [secret for secret in ("someone", "hunter", "in-the-query", basic) if secret in shown]


async def test_a_proxy_in_the_environment_is_used(monkeypatch, wire):
    async with Wire() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        async with Providers() as providers:
            await providers.call(Model("m", base_url=wire.url), b"{}", INTENT, print)
    assert ([each.target for each in proxy.requests], wire.requests) == ([f"{wire.url}/chat/completions"], [])


async def test_a_wrong_proxy_variable_holds_calls_and_says_why(monkeypatch, wire):
    monkeypatch.setenv("http_proxy", "gopher://someone:hunter2@127.0.0.1")
    async with Providers() as providers:
        failed, _ = await providers.call(Model("m", base_url=wire.url), b"{}", INTENT, print)
    assert failed.failure == "denied" and "proxy variables" in failed.error and "hunter2" not in failed.error
