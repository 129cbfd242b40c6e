"""Memory files, and looking into the past."""

import re
from typing import ClassVar

from pydantic import Field

from perennial.core.builtins.builtin import Act, Builtin, Occasion, Run
from perennial.core.builtins.clock import moment
from perennial.core.compaction import window_of
from perennial.core.events import MemoryFile, MemoryWritten
from perennial.core.prompt_size import bytes_of
from perennial.core.text import clean

MAX_FILES, MAX_BYTES = 20, 64 << 10
_DAY_MS = 86_400_000


class EditMemory(Builtin):
    """Edit a Markdown file of your memory, such as state.md. You always see those files, though you forget the rest.

    `text` replaces `old`, or with no `old` the whole file. A file that is left empty is deleted.
    """

    tool: ClassVar = "edit_memory"
    file: str
    text: str
    old: str | None = Field(None, description="A passage that the file has exactly once.")

    def act(self, occasion: Occasion) -> Act:
        state, call, definition, _ = occasion
        files = dict(state.memory)
        # Within a quarter of the context window.
        limit = min(MAX_BYTES, window_of(state, definition, definition.profiles[0]) * 3 // 4)
        before = bytes_of(*files.values())
        if call.done:
            return f"Saved. Your memory has {before:,} of {limit:,} bytes."
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,60}\.md", self.file, re.IGNORECASE | re.ASCII):
            raise ValueError("A file's name is letters, digits and ._- and ends in .md, such as state.md.")
        name = next((each for each in files if each.lower() == self.file.lower()), self.file)
        text = clean(self.text)
        if self.old:
            if (found := files.get(name, "").count(self.old)) != 1:
                raise ValueError(f"{name} has that passage {found} times, and must have it once.")
            text = files[name].replace(self.old, text)
        files[name] = text = text if text.strip() else ""
        if (size := bytes_of(*files.values())) > max(limit, before):
            raise ValueError(
                f"Your memory would have {size:,} bytes, and the limit is {limit:,}. Shorten it."
            )
        if text and len(files) > MAX_FILES:
            raise ValueError(f"You have {MAX_FILES} files, which is the limit.")
        return MemoryWritten(file=MemoryFile(name=name, text=text), call=call.position)


class SearchHistory(Builtin):
    """Search all your messages, words and tool results, also those that you no longer see. Best hits first."""

    tool: ClassVar = "search_history"
    words: str = Field("", max_length=1000)
    since: str | None = Field(None, description="A date, or an RFC 3339 time.")
    until: str | None = Field(None, description="The same, and inclusive.")

    def act(self, occasion: Occasion) -> Act:
        self.span()
        return Run()

    def span(self) -> tuple[int | None, int | None]:
        whole_day = _DAY_MS - 1 if self.until and len(self.until.strip()) <= 10 else 0
        since = moment(self.since) if self.since else None
        return since, moment(self.until) + whole_day if self.until else None
