"""The part of a request that is not the conversation."""

import json
from typing import Any

from perennial.core.events import Profile
from perennial.core.prompt.encoding import encode

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def open_request(profile: Profile, defaults: dict[str, Any], tools: list[dict[str, Any]]) -> bytes:
    """A JSON object that is left open. The profile's `params` replace defaults, and a null removes one."""
    fields = {"model": profile.model, "stream": True} | defaults | json.loads(profile.params)
    if tools:
        fields["tools"] = tools
    else:
        fields |= dict.fromkeys(_ONLY_WITH_TOOLS)
    return encode({name: value for name, value in fields.items() if value is not None})[:-1]
