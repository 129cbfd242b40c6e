"""Starting a conversation with a person, through the definition's channel."""

from typing import ClassVar

from pydantic import Field

from perennial.core.builtins.builtin import Act, Builtin, Occasion, Run
from perennial.core.builtins.clock import when

MAX_TEXT = 20_000


class Notify(Builtin):
    """Tell the people that you work for something that they should know now. They do not see your other words."""

    tool: ClassVar = "notify"
    text: str = Field(min_length=1, max_length=MAX_TEXT)


class AskPerson(Builtin):
    """Ask the people that you work for a question, and pause until one of them writes."""

    tool: ClassVar = "ask_person"
    text: str = Field(min_length=1, max_length=MAX_TEXT)
    until: str | float = Field(
        "1d", description="When to give up: a duration such as 4h, or an RFC 3339 time."
    )

    def act(self, occasion: Occasion) -> Act:
        when(self.until, occasion.now)
        return Run()
