"""A notice as a webhook's body."""

from datetime import UTC, datetime
from html import escape
from typing import Any

from perennial.core.messages import Notice
from perennial.telemetry.escapes import safe

_SLACK_SECTION = 3000


def as_json(notice: Notice) -> dict[str, Any]:
    """In the shape that Standard Webhooks advises."""
    timestamp = datetime.fromtimestamp(notice.time / 1000, UTC).isoformat(timespec="milliseconds")
    return {"type": f"notice.{notice.kind}", "timestamp": timestamp, "data": notice.model_dump()}


def as_slack(notice: Notice) -> dict[str, Any]:
    """Slack finds links and mentions in the top `text`, so that has only our own words. In `plain_text` it does not."""
    sections = [""]
    for piece in (escape(character, quote=False) for character in safe(notice.text)):
        if len(sections[-1]) + len(piece) > _SLACK_SECTION:
            sections.append("")
        sections[-1] += piece
    return {
        "text": f"Perennial: {escape(notice.kind.replace('_', ' '))}",
        "blocks": [
            {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
            for text in sections
        ],
        "unfurl_links": False,
        "unfurl_media": False,
    }
