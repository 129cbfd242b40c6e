"""Errors that are meant for a person to read."""

from pydantic import ValidationError

from perennial.core.text import shorten


class PerennialError(Exception):
    """Says what happened, to what, and what to do next. The CLI prints it with no traceback."""


class Unavailable(PerennialError):
    """A server that we depend on cannot answer just now. Services wait and try again."""


class NotFound(PerennialError):
    """There is no such agent, event or other thing."""


class NoAnswer(PerennialError):
    """The turn failed, or did not end in time."""


def explain(error: ValidationError) -> str:
    """Name each wrong field and why, but not its value, which may be huge or secret."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:10]:
        field = shorten(".".join(map(str, problem["loc"])), 100)
        reason = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {reason}" if field else reason)
    return "; ".join(problems)
