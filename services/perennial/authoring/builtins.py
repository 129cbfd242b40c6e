"""The built-in tools that each part of a definition brings."""

from collections.abc import Iterator
from dataclasses import replace

from perennial.core.builtins import clock, memory, person, script, team
from perennial.core.builtins.builtin import Builtin
from perennial.core.definition import TeamPolicy, ToolPolicy
from perennial.core.events import ToolSchema
from perennial.core.prompt.long_bodies import READ_EVENT_SCHEMA

Offer = tuple[ToolSchema, ToolPolicy]


def offers(
    timers: bool, remembers: bool, members: TeamPolicy, channel: ToolPolicy | None, code_mode: bool
) -> Iterator[Offer]:
    if timers:
        yield from (_offer(clock.Sleep), _offer(clock.Remind), _offer(clock.CancelReminder))
    if remembers:
        yield from (_offer(memory.EditMemory), _offer(memory.SearchHistory))
        yield READ_EVENT_SCHEMA, ToolPolicy("retry")
    if members.spawn:
        yield _offer(team.SpawnChild, f"The definitions: {', '.join(members.spawn)}.")
    if members.forks:
        yield _offer(team.ForkSelf, f"Up to {members.forks} tasks.")
    if members.depth:
        yield _offer(
            team.SendMessage, f"You may reach: {', '.join(members.message)}." * bool(members.message)
        )
        yield _offer(team.WaitForAnswers)
    if channel:  # It has its own recovery and approval.
        for each in person.Notify, person.AskPerson:
            yield each.described(), replace(channel, builtin=each, misfit=each.misfit)
    if code_mode:
        from perennial.interpreter import GUIDE

        schema, policy = _offer(script.RunScript)
        yield schema.model_copy(update={"description": GUIDE}), policy


def _offer(builtin: type[Builtin], more: str = "") -> Offer:
    """Whatever step one needs is safe to repeat."""
    return builtin.described(more), ToolPolicy("retry", builtin=builtin)
