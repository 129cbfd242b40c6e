"""The grammar of agent IDs and event IDs."""

import re

_NAME = r"[A-Za-z0-9][A-Za-z0-9._:+=#-]{0,127}"
_TENANT = r"[a-z0-9][a-z0-9-]{0,62}"
_AGENT = re.compile(rf"(?:{_TENANT}/)?{_NAME}")
_SEQ = re.compile(r"[1-9][0-9]{0,17}")


def check_agent(agent: str, what: str = "agent ID") -> str:
    if not _AGENT.fullmatch(agent):
        raise ValueError(
            f"{agent[:200]!r} is not a valid {what}. Write `name` or `tenant/name`. A name is up to 128 "
            "letters, digits and ._:+=#- and starts with a letter or digit; a tenant is up to 63 "
            "lower-case letters, digits and hyphens."
        )
    return agent


def tenant_of(agent: str) -> str:
    """The tenant, or "" for an agent that has none."""
    return agent.rpartition("/")[0]


def name_of(agent: str) -> str:
    return agent.rpartition("/")[2]


def event_id(agent: str, seq: int) -> str:
    return f"{agent}@{seq}"


def split(reference: str) -> tuple[str, int | None]:
    """Read `agent@seq`, or a bare agent ID, which has no `seq`."""
    agent, at, seq = reference.partition("@")
    if at and not _SEQ.fullmatch(seq):
        raise ValueError(f"{reference[:200]!r} is not a valid event ID. Write `agent@seq`, such as `ada@12`.")
    return check_agent(agent), int(seq) if at else None
