"""Text from outside, made safe to store, to send to a model and to show."""


def clean(text: str | bytes) -> str:
    """Spell out as escapes what is not text: NUL, bytes that are not UTF-8, and lone surrogates."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    elif not text.isascii():
        try:
            text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")
        except UnicodeEncodeError:
            text = text.encode(errors="backslashreplace").decode()
    return text.replace("\0", "\\x00")


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
