"""A webhook: a line with its vendor, lines of headers, a blank line, and the body.

In the headers, SIGNATURE and NOW stand for the right ones. Without that signature it gets 401, and so it does with
another body, another secret or an old time. Rightly signed, any body gets 200 or 422. A message goes only to an
agent of the trigger's tenant, and the inbox accepts it.
"""

import hmac
import json
import time
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import quote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bench.fuzz.harness import Target
from bench.fuzz.stand_ins import finish
from perennial.core.ids import check_agent, tenant_of
from perennial.core.messages import InboxMessage
from perennial.documents.trigger import Trigger
from perennial.log.inbox import check_message
from perennial.log.schemas import versions
from perennial.triggers.triggers import Triggers, _Hook
from perennial.triggers.vendors import VENDORS

KEY, OTHER_KEY = b"k" * 32, b"o" * 32
HEADERS = {
    "github": "X-Hub-Signature-256: sha256=SIGNATURE\nX-GitHub-Event: issue_comment\nX-GitHub-Delivery: d1",
    "slack": "X-Slack-Signature: v0=SIGNATURE\nX-Slack-Request-Timestamp: NOW",
    "stripe": "Stripe-Signature: t=NOW,v1=00,v1=SIGNATURE",
    "zendesk": "X-Zendesk-Webhook-Signature: SIGNATURE\nX-Zendesk-Webhook-Signature-Timestamp: NOW",
    "standard": "Webhook-Id: m1\nWebhook-Timestamp: NOW\nWebhook-Signature: v1,AA== v1,SIGNATURE",
    "standard v1a": "Svix-Id: m1\nSvix-Timestamp: NOW\nSvix-Signature: v1a,SIGNATURE",
}


def _hook(scheme: str) -> _Hook:
    source = scheme.split()[0]
    signal = {"name": "paid", "value": "data.amount", "scale": 0.01, "draft": "data.draft"}
    per = {"per": ["data.customer"]} if source in ("stripe", "standard") else {}
    rules = [
        {"when": {"data.paid": "true"}, "agent": "a", "per": [], "id": "data.items.0", "signal": signal},
        {"events": "*created", "agent": "b", "definition": "d", "text": "{{ $type }} {{ comment.body }}"}
        | per,
        {"unless": {"sender.type": "Bot"}, "agent": "c", "definition": "d"} | per,
    ]
    spec: dict[str, object] = {"source": source, "secrets": [{"env": "UNUSED"}], "rules": rules}
    spec |= {"reply": {"token": {"env": "UNUSED"}}} if source in ("github", "slack") else {}
    metadata = {"name": "h" * 63, "namespace": "acme"}
    trigger = Trigger(apiVersion="perennial.dev/v1", kind="Trigger", metadata=metadata, spec=spec)
    public = Ed25519PrivateKey.from_private_bytes(KEY).public_key().public_bytes_raw()
    secrets = {"standard": b"whsec_" + b64encode(KEY), "standard v1a": b"whpk_" + b64encode(public)}
    return _Hook(trigger, [VENDORS[source].key(secrets.get(scheme, KEY).decode())])


class _Triggers(Triggers):
    """The gateway's own, up to where it would produce to Kafka."""

    def __init__(self) -> None:
        self._hooks, self._rules = {scheme: _hook(scheme) for scheme in HEADERS}, None

    async def _send(self, agent: str, message: InboxMessage) -> None:
        assert tenant_of(check_agent(agent)) == "acme"
        assert check_message(message.model_dump(), from_json=False) == message
        versions(InboxMessage)[-1].write(message)


TRIGGERS = _Triggers()


def _sign(scheme: str, body: bytes, key: bytes = KEY, age: int = 0) -> tuple[str, str]:
    """The signature and the time, as each vendor's manual has them."""
    seconds = int(time.time()) - age
    now = datetime.fromtimestamp(seconds, UTC).isoformat() if scheme == "zendesk" else str(seconds)
    prefixes = {"github": "", "slack": f"v0:{now}:", "stripe": f"{now}.", "zendesk": now}
    signed = prefixes.get(scheme, f"m1.{now}.").encode() + body
    if scheme == "standard v1a":
        return b64encode(Ed25519PrivateKey.from_private_bytes(key).sign(signed)).decode(), now
    mac = hmac.digest(key, signed, "sha256")
    return b64encode(mac).decode() if scheme in ("zendesk", "standard") else mac.hex(), now


async def _post(scheme: str, lines: str, signed: tuple[str, str], body: bytes) -> int:
    lines = lines.replace("NOW", signed[1]).replace("SIGNATURE", signed[0])
    headers = {name: value for name, _, value in (line.partition(":") for line in lines.split("\n"))}
    answer = await TRIGGERS.receive(scheme, headers, body)
    assert isinstance(json.loads(answer.body), dict)
    return answer.status


async def _receive(data: bytes) -> bool:
    head, _, body = data.partition(b"\n\n")
    scheme, _, lines = head.decode("latin-1").partition("\n")
    scheme = scheme if scheme in HEADERS else "github"
    right = _sign(scheme, body)
    status = await _post(scheme, HEADERS[scheme], right, body)
    assert status in (200, 422)
    assert await _post(scheme, lines, right, body) in ((200, 401, 422) if "SIGNATURE" in lines else (401,))
    assert await _post(scheme, lines, right, body + b" ") == 401
    assert await _post(scheme, lines, _sign(scheme, body, OTHER_KEY), body) == 401
    if scheme != "github":  # Which signs no time.
        assert await _post(scheme, lines, _sign(scheme, body, age=4000), body) == 401
    return status == 200


def _request(scheme: str, payload: object) -> bytes:
    body = payload if isinstance(payload, str) else json.dumps(payload)
    return f"{scheme}\n{HEADERS[scheme]}\n\n{body}".encode()


_COMMENT = {"action": "created", "repository": {"full_name": "a/b"}, "issue": {"number": 7}}
_BOT = {"user_id": "B", "is_bot": True}
_SLACK = {"type": "event_callback", "event_id": "E", "api_app_id": "A", "authorizations": [_BOT]}
_SAID = {"type": "message", "channel": "C1", "user": "U", "text": "hi", "ts": "1.2", "thread_ts": "1.1"}
_EDIT = {"subtype": "message_changed", "channel": "C1", "message": _SAID, "previous_message": {"text": "h"}}
_PAID = {"paid": True, "amount": "1250", "draft": "d1", "items": ["i1"]}

TARGET = Target(
    lambda data: finish(_receive(data)),
    seeds=[
        _request("github", _COMMENT | {"comment": {"body": "hi"}, "sender": {"type": "User"}}),
        _request("github", f"payload={quote(json.dumps(_COMMENT))}"),
        _request("slack", _SLACK | {"event": _SAID}),
        _request("slack", _SLACK | {"event": _EDIT}),
        _request("slack", {"type": "url_verification", "challenge": "c"}),
        _request("stripe", {"id": "e1", "type": "paid", "data": _PAID}),
        _request(
            "zendesk", {"zendesk_event_version": "1", "id": "e1", "subject": "zen:ticket:7", "type": "t"}
        ),
        _request("zendesk", {"ticket": {"id": 7}}),
        _request("standard", {"type": "invoice.created", "data": {"customer": "ç 1"}}),
        _request("standard v1a", {"type": "paid", "data": _PAID | {"amount": 12.5}}),
    ],
)
