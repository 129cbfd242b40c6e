"""What a check has to say."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """`advice` says what to do, where `text` does not."""

    status: Literal["ok", "warning", "failed", "skipped"]
    text: str
    advice: str = ""
