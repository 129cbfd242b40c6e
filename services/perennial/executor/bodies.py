"""Large bodies go to the object store before their event is written, and the event keeps their two ends."""

from perennial.core.events import Attachment, Blob
from perennial.store import Store
from perennial.tasks import patiently

INLINE_RESULT_BYTES = 64 << 10
INLINE_MESSAGE_BYTES = 256 << 10
_HEAD, _TAIL = 12_000, 4_000


def fits(text: str, limit: int) -> bool:
    return len(text) <= limit // 4 or (len(text) <= limit and len(text.encode()) <= limit)


async def store_text(store: Store, tenant: str, text: str) -> tuple[str, Blob]:
    data = text.encode()
    blob = await patiently(lambda: store.put_body(tenant, data))
    head, tail = data[:_HEAD].decode(errors="ignore"), data[-_TAIL:].decode(errors="ignore")
    return f"{head}\n[… {len(data) - _HEAD - _TAIL:,} bytes left out, from offset {_HEAD} …]\n{tail}", blob


async def store_attachment(
    store: Store, tenant: str, data: bytes, media_type: str, name: str | None = None
) -> Attachment:
    blob = await patiently(lambda: store.put_body(tenant, data))
    return Attachment(media_type=media_type, name=name, blob=blob)
