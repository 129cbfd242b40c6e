"""Scripted senders: what each vendor would post, and the documents that receive it."""

import hmac
import json
import time
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from uuid import uuid4

import yaml

SECRET = "whsec_" + "abcd" * 8


def document(name, source, *rules, tenant="acme", **spec):
    secrets = {} if source == "kafka" else {"secrets": [{"env": "HOOK_SECRET"}]}
    rules = [{"agent": name, "definition": "a"} | rule for rule in rules or [{}]]
    return {
        "apiVersion": "perennial.dev/v1",
        "kind": "Trigger",
        "metadata": {"name": name} | ({"namespace": tenant} if tenant else {}),
        "spec": {"source": source, **secrets, "rules": rules, **spec},
    }


def declare(file, *documents):
    file.with_suffix(".new").write_text(yaml.safe_dump_all(documents))
    file.with_suffix(".new").replace(file)
    return file


def _body(payload):
    return payload if isinstance(payload, bytes) else json.dumps(payload).encode()


def github(payload, event="issue_comment", id=None, secret=SECRET):
    body = _body(payload)
    signature = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    return {
        "X-Hub-Signature-256": signature,
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": id or str(uuid4()),
    }, body


def slack(payload):
    body, now = _body(payload), str(int(time.time()))
    signature = "v0=" + hmac.digest(SECRET.encode(), f"v0:{now}:".encode() + body, "sha256").hex()
    return {"X-Slack-Signature": signature, "X-Slack-Request-Timestamp": now}, body


def zendesk(payload, id="8350205582"):
    body, now = _body(payload), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return {
        "X-Zendesk-Webhook-Signature": b64encode(
            hmac.digest(SECRET.encode(), now.encode() + body, "sha256")
        ).decode(),
        "X-Zendesk-Webhook-Signature-Timestamp": now,
        "X-Zendesk-Webhook-Invocation-Id": id,
    }, body


def standard(payload, id="msg_1"):
    body, now = _body(payload), str(int(time.time()))
    signed = hmac.digest(b64decode(SECRET[6:]), f"{id}.{now}.".encode() + body, "sha256")
    return {
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{b64encode(signed).decode()}",
    }, body


def comment(text, number=7):
    return {
        "action": "created",
        "repository": {"full_name": "acme/api"},
        "issue": {"number": number},
        "comment": {"body": text},
    }


def said(text="", ts="1700000000.000100", **event):
    return {
        "type": "event_callback",
        "token": "the-verification-token",
        "api_app_id": "A1",
        "event_id": f"Ev{uuid4().hex}",
        "authorizations": [{"user_id": "UBOT", "is_bot": True}],
        "event": {"type": "message", "channel": "C1", "user": "U1", "text": text, "ts": ts} | event,
    }
