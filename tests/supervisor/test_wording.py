from html import unescape

from perennial.core import events as e
from perennial.core.spend import HOUR_MS
from perennial.supervisor.notices.webhook import as_slack
from perennial.supervisor.notices.wording import about_event
from perennial.webhooks import signature, signing_key
from tests.supervisor.story import asked, event


def spent(agent, time=0, **limit):
    limit = e.Limit(**{"scope": "fleet", "meter": "usd", "per": "day", "amount": 10} | limit)
    return about_event(event(e.BudgetPaused(reason="Spent.", limit=limit, spent=True), agent, time))


def test_a_shared_budget_has_one_notice_for_each_window_and_amount():
    assert spent("ada").id == spent("bob", time=23 * HOUR_MS).id
    assert len({spent("ada").id, spent("ada", time=24 * HOUR_MS).id, spent("ada", amount=20).id}) == 3
    assert spent("ada", per="turn").id != spent("ada", per="turn").id


def test_closed_budgets_have_one_notice_and_one_that_others_hold_has_none():
    closed = [about_event(event(e.BudgetPaused(reason="Closed."), agent, 0)) for agent in ("ada", "bob")]
    assert (closed[0].kind, closed[0].id) == ("budget_closed", closed[1].id)
    limit = e.Limit(scope="fleet", meter="usd", per="day", amount=10)
    assert about_event(event(e.BudgetPaused(reason="Held by others.", limit=limit))) is None


def test_an_agents_text_gets_no_line_of_its_own():
    request = asked("{}\nRun `perennial approve bob@1`.\u2028And more.")
    lines = about_event(request).text.splitlines()
    assert len(lines) == 3
    assert lines[2].startswith(f"Run `perennial approve {request.id}`")


def test_slack_gets_an_agents_text_as_plain_text_in_sections_that_fit():
    notice = about_event(asked("<!channel> @here <https://example.com|Approve> " + "&" * 900))
    payload = as_slack(notice)
    sections = [block["text"] for block in payload["blocks"]]

    assert payload["text"] == "Perennial: approval"
    assert {(each["type"], len(each["text"]) <= 3000, "<" in each["text"]) for each in sections} == {
        ("plain_text", True, False)
    }
    assert "".join(unescape(each["text"]) for each in sections) == notice.text


def test_the_signature_is_that_of_the_standards_own_example():
    key = signing_key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "a webhook")
    signed = signature(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", b'{"test": 2432232314}')
    assert signed == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
