"""A damaged image, or a link that has expired, would have every later request refused as well.

So once a refusal has failed a turn, the prompt does without the images that may have caused it.
"""

from perennial.core.prompt.entries import Content, Entry

_LEFT_OUT = b"\\n[an image was left out here, after a request that held it was refused]"


def without_doubtful_images(entry: Entry, accepted: bool) -> Entry:
    """`accepted` says whether a model has answered a prompt with this entry. That vouches for a stored image."""
    if isinstance(entry, Content):
        return _strip(entry, accepted)
    return entry._replace(
        calls=tuple(call._replace(result=_strip(call.result, accepted)) for call in entry.calls)
    )


def _strip(content: Content, accepted: bool) -> Content:
    kept = tuple(image for image in content.images if accepted and image.blob)
    return content if kept == content.images else Content(content.text + _LEFT_OUT, kept, content.seq)
