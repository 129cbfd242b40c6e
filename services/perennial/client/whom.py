"""Naming a scope, and the person who acts on it."""

import getpass
from typing import TypedDict

from perennial.core.errors import PerennialError
from perennial.core.scopes import FLEET, check_scope


class Whom(TypedDict, total=False):
    """In place of one agent: an agent with its descendants, or all of a definition, a tenant or the fleet."""

    tree: str | None
    definition: str | None
    tenant: str | None
    fleet: bool


def scope_if_any(agent: str | None, whom: Whom) -> str | None:
    if unknown := whom.keys() - Whom.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    named = {"agent": agent, **whom}
    scopes = [
        FLEET if kind == FLEET else f"{kind}:{name}" for kind, name in named.items() if name or name == ""
    ]
    if len(scopes) > 1:
        raise PerennialError(f"Name one scope, not {' and '.join(scopes)}.")
    try:
        return check_scope(scopes[0]) if scopes else None
    except ValueError as error:
        raise PerennialError(str(error)) from None


def scope_of(agent: str | None, whom: Whom) -> str:
    if scope := scope_if_any(agent, whom):
        return scope
    raise PerennialError("Name an agent, a tree, a definition, a tenant or the fleet.")


def user() -> str:
    """As this machine knows them. Nothing checks it."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
