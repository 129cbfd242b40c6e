"""Zendesk's webhooks: those that subscribe to its events, and those whose body an admin has written."""

import hmac
import re
from base64 import b64encode
from datetime import datetime

from perennial.triggers.occurrence import Occurrence, as_text, first, is_key
from perennial.triggers.vendors.vendor import Request, Vendor, json_object, mac

# Zendesk states no tolerance, nor that a retry is signed anew.
_TOLERANCE_SECONDS = 3600


class Zendesk(Vendor):
    try_again = 409  # It retries a 503 only if that has a Retry-After.

    def is_signed(self, request: Request, key: bytes) -> bool:
        timestamp = request.header("x-zendesk-webhook-signature-timestamp")
        try:
            age = request.now - datetime.fromisoformat(timestamp).timestamp()
        except (ValueError, OverflowError):
            return False
        expected = b64encode(mac(key, timestamp, request.body)).decode()
        given = request.header("x-zendesk-webhook-signature")
        return hmac.compare_digest(expected, given) and abs(age) <= _TOLERANCE_SECONDS

    def read(self, request: Request) -> Occurrence:
        payload = json_object(request.body)
        id = request.header("x-zendesk-webhook-invocation-id") or request.header(
            "x-zendesk-webhook-signature"
        )
        if "zendesk_event_version" in payload:
            subject = re.fullmatch(r"zen:ticket:(\d+)", as_text(payload.get("subject")))
            id, ticket = as_text(payload.get("id") or id), subject and subject[1]
        else:
            ticket = first(payload, "ticket.id", "ticket_id")
        type = as_text(payload.get("type", "")).removeprefix("zen:event-type:")
        return Occurrence(id, type, payload, (ticket,) if is_key(ticket) else None)
