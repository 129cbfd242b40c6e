import re
from pathlib import Path

import pytest

from perennial.core.errors import PerennialError
from perennial.settings import Settings
from perennial.supervisor.policy import load_policy

SECRET = "hunter2"


@pytest.fixture
def load(tmp_path):
    def load(content, **settings):
        (file := tmp_path / "supervision.toml").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return load_policy(Settings(supervision=file, **settings))

    return load


def actions(policy):
    return {each.name: each.action for each in policy.watchdogs}


def kinds(policy):
    return {name: each.kind for name, each in policy.channels.items()}


def test_by_default_only_a_loop_is_stopped_and_notices_are_logged():
    policy = load_policy(Settings())
    assert actions(policy) == dict.fromkeys(["repeats", "stuck", "errors", "burst"], "notify") | {
        "loop": "pause"
    }
    assert kinds(policy) == {"log": "log"}


def test_one_variable_is_enough_and_slack_is_known_by_its_host():
    assert kinds(load_policy(Settings(webhook="https://hooks.slack.com/services/x\n"))) == {
        "webhook": "slack"
    }
    assert kinds(load_policy(Settings(webhook="https://example.com/hook"))) == {"webhook": "json"}


def test_the_manuals_example_loads(load, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/supervisor.md").read_text()
    monkeypatch.setenv("SLACK_WEBHOOK", "https://hooks.slack.com/services/x")
    (tmp_path / "desk.secret").write_bytes(b"\xef\xbb\xbfwhsec_" + b"A" * 32 + b"\r\n")

    policy = load(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])

    assert kinds(policy) == {"ops": "slack", "desk": "json", "triage": "inbox"}
    assert [
        name for each in policy.watchdogs for name in type(each).model_fields if f"`{name}`" not in manual
    ] == []


def test_a_file_as_people_save_it_works(load):
    policy = load(
        '\ufeff[Watchdogs.LOOP]\r\nAction = "Kill"\r\nGrace-Seconds = 5\r\nspare = "fleet"\r\n'
        '[watchdogs.burst]\r\naction="OFF"'
    )
    loop = policy.watchdogs[-1]
    assert (loop.name, loop.action, loop.grace_seconds, loop.spare) == ("loop", "kill", 5, ["fleet"])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[watchdog.loop]", "has no 'watchdog'. It takes version, watchdogs, channels"),
        ("version = 2", "only `version = 1`"),
        ("[watchdogs]\nloop = false", r"\[watchdogs.loop\] must be a table"),
        ("[watchdogs.loop]\nround = 3", "has no 'round'. It takes .*rounds"),
        ("[watchdogs.loop]\nrounds = 3\nROUNDS = 4", "`rounds` twice"),
        ("[watchdogs.loop]\nseconds = true", "seconds: Input should be a valid number"),
        ("[watchdogs.burst]\nusd = nan", "usd: Input should be a finite number"),
        ('[watchdogs.loop]\nspare = ["poller"]', "'poller' is not a scope"),
        (f'[channels]\nurl = "https://example.com/{SECRET}"', r"as in \[channels.ops\]"),
        ("[channels.ops]", "needs just one of url, url_file, url_variable and agent"),
        (f'[channels.ops]\nurl = "example.com/{SECRET}"', "starts with https://"),
        (f'[channels.ops]\nurl_variable = "https://example.com/{SECRET}"', "is not set"),
        (f'[channels.ops]\nurl_file = "https://example.com/{SECRET}"', "No such file"),
        (f'[channels.ops]\nurl = "https://example.com"\nsecret = "{SECRET}"', "has no 'secret'.*secret_file"),
        ('[channels.ops]\nurl = "https://example.com"\nsecret_file = "supervision.toml"', "must be whsec_"),
        pytest.param(
            '[channels.ops]\nurl_file = "supervision.toml"\n' + "#" * 9000, "8,192 bytes", id="long"
        ),
        ('[channels.ops]\nagent = "not an id"', "not a valid agent ID"),
        ('[channels.ops]\nagent = "ada"\nkinds = ["approvals"]', "should be 'approval'"),
        ("version = 1".encode("utf-16"), "not UTF-8"),
        pytest.param("#" * 2_000_000, "over the limit", id="huge"),
    ],
)
def test_a_mistake_is_named_and_a_secret_is_not(load, content, complaint):
    with pytest.raises(PerennialError, match=f"PERENNIAL_SUPERVISION.*{complaint}") as raised:
        load(content)
    assert SECRET not in str(raised.value)
