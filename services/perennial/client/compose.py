"""Making an inbox message from Python values, and refusing here what the executor would dead-letter."""

import json
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from perennial.authoring.tool import CURRENT, Image
from perennial.core.errors import PerennialError
from perennial.core.messages import InboxMessage
from perennial.log.config import MAX_MESSAGE_BYTES
from perennial.log.inbox import check_message
from perennial.tasks import now_ms

Attachments = Sequence[Path | Image]


def compose(text: str, id: str | None, data: Any, attachments: Attachments, **fields: object) -> InboxMessage:
    if id == "":  # Probably an unset variable. A random ID in its place would let repeats through.
        raise PerennialError("The message's ID is empty. Give one, or leave it out.")
    try:
        encoded = None if data is None else json.dumps(data, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise PerennialError(f"`data` must be JSON: {error}.") from None
    given = {"text": text, "id": id or uuid4().hex, "sent_at": now_ms(), "data": encoded, **fields}
    if call := CURRENT.get():
        given |= {"hops": call.hops + 1, "source": fields.get("source") or f"agent:{call.agent_id}"}
    return check_message(
        given | {"attachments": [_attachment(each) for each in attachments]}, from_json=False
    )


def _attachment(source: Path | Image) -> dict[str, Any]:
    if isinstance(source, Image):
        return {"media_type": source.media_type, "data": source.data}
    path = Path(source)
    try:
        if path.stat().st_size > MAX_MESSAGE_BYTES:
            raise PerennialError(
                f"{path} is larger than a message can be, which is {MAX_MESSAGE_BYTES:,} bytes."
            )
        data = path.read_bytes()
    except OSError as error:
        raise PerennialError(f"Cannot attach {path}: {error.strerror}.") from None
    media_type = mimetypes.guess_type(path.name.lower())[0] or "application/octet-stream"
    return {"media_type": media_type, "name": path.name, "data": data}
