"""Each attachment gets a line of text. An image that providers can read is shown too."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping

from perennial.core.errors import PerennialError
from perennial.core.events import Attachment
from perennial.core.prompt.encoding import escape, quote
from perennial.core.prompt.entries import Content
from perennial.core.text import shorten

MAX_IMAGE_BYTES = 20_000_000

NOT_SHOWN = escape("\n[images are not shown: this model cannot see them]")
UNREADABLE = b"[an image is not shown: it is not a PNG, JPEG, GIF or WebP file]"

_IMAGE_TYPE = re.compile(r"image/(png|jpe?g|gif|webp)\s*(;|$)", re.IGNORECASE)
_FETCHABLE = re.compile(r"https?://[^\s/]|data:image/", re.IGNORECASE)
_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


def attach(text: str, attachments: tuple[Attachment, ...], seq: int) -> Content:
    if not attachments:
        return Content(escape(text), (), seq)
    lines = [text] if text else []
    lines += map(_describe, attachments)
    return Content(escape("\n".join(lines)), tuple(filter(_is_image, attachments)), seq)


def image_url(image: Attachment, stored: Mapping[str, bytes]) -> bytes | None:
    """The type comes from the bytes: one mislabelled file would get every later request refused."""
    url = image.url or ""
    if image.blob:
        if (data := stored.get(image.blob.sha256)) is None:
            raise PerennialError(f"The prompt needs the image {image.blob.sha256}, whose bytes are missing.")
    elif _is_inline(url):
        try:
            data = b64decode(url.partition(",")[2], validate=True)
        except ValueError:
            return None
    else:
        return escape(url)
    if signature := _SIGNATURE.match(data):
        return f"data:image/{signature.lastgroup};base64,".encode() + b64encode(data)
    return None


def _is_image(attachment: Attachment) -> bool:
    if not _IMAGE_TYPE.match(attachment.media_type):
        return False
    if attachment.blob:
        return attachment.blob.size <= MAX_IMAGE_BYTES
    return bool(_FETCHABLE.match(attachment.url or ""))


def _is_inline(url: str) -> bool:
    return url[:5].lower() == "data:"


def _describe(attachment: Attachment) -> str:
    facts = ["image" if _is_image(attachment) else "attachment, not shown"]
    if attachment.name:
        facts.append(f"named {quote(shorten(attachment.name, 200))}")
    facts.append(f"type {quote(shorten(attachment.media_type, 100))}")
    if attachment.blob:
        facts.append(f"{attachment.blob.size} bytes")
    elif attachment.url and not _is_inline(attachment.url):
        facts.append(f"at {quote(shorten(attachment.url, 2000))}")
    return f"[{', '.join(facts)}]"
