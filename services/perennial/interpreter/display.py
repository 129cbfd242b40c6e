"""A script's last value, or its error, as text of a bounded size."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING, Any

from perennial.core.text import shorten
from perennial.interpreter.limits import MAX_OUTPUT_BYTES

if TYPE_CHECKING:
    import pydantic_monty as monty

_SCRIPT = "<python-input-1>"  # Monty names each feed by its number, and the prelude is the first.


def show(value: object) -> str:
    """Piece by piece, since a small value that holds one list many times can have an endless `repr`."""
    if value is None:
        return ""
    shown, room = bytearray(), MAX_OUTPUT_BYTES
    with suppress(RecursionError):
        for piece in [value] if isinstance(value, str) else _pieces(value):
            shown += piece[: room + 1].encode(errors="backslashreplace")
            if len(shown) > room:
                break
        else:
            return shown.decode()
    return f"{shown[:room].decode(errors='ignore')}\n[The rest of the value is too long or too deep to show.]"


def _pieces(value: Any) -> Iterator[str]:
    import pydantic_monty as monty

    if isinstance(value, monty.MontyClassProxy):
        yield value.name
        value = value.attributes
    if not isinstance(value, dict | list | tuple | set | frozenset) or not value:
        try:
            yield repr(value)
        except ValueError:
            yield "<a number too long to show>"
        return
    ends = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
    for index, item in enumerate(value):
        yield ", " if index else ends[0]
        yield from _pieces(item)
        if isinstance(value, dict):
            yield ": "
            yield from _pieces(value[item])
    yield ",)" if ends == "()" and len(value) == 1 else ends[1]


def traceback(error: "monty.MontyRuntimeError | monty.MontySyntaxError") -> str:
    """Only the script's own frames, without the prelude's, and each run of a recursion once."""
    frames = [
        f"  Line {frame.line}, in {frame.function_name or '<module>'}: {(frame.source_line or '').strip()}"
        for frame in error.traceback()
        if frame.filename == _SCRIPT
    ]
    lines = [shorten(line, 200) for line, _ in groupby(frames)][-20:]
    heading = ["Traceback (most recent call last):"] if lines else []
    return "\n".join([*heading, *lines, shorten(error.display("type-msg"), 20_000)])
