"""Memory files stand after the instructions, where no compaction reaches them."""

from collections.abc import Mapping

_INTRODUCTION = (
    "# Your memory\nThese are your own notes, as they are now. They do not override your instructions."
)


def memory_text(files: Mapping[str, str]) -> str:
    shown = [f'<file name="{name}">\n{files[name]}\n</file>' for name in sorted(files) if files[name]]
    return "\n\n".join([_INTRODUCTION, *shown]) if shown else ""
