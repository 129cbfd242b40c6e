"""Where the prompt has only the head and tail of a body, the model is told how to read the rest."""

import json

from perennial.core.definition import READ_EVENT
from perennial.core.events import Blob, ToolSchema

READ_EVENT_SCHEMA = ToolSchema(
    name=READ_EVENT,
    description="Read in full an event of your history, such as a result that was shortened or cleared.",
    parameters=json.dumps(
        {
            "type": "object",
            "properties": {
                "seq": {"type": "integer", "description": "The event's number."},
                "offset": {"type": "integer", "description": "The byte to start at. The default is 0."},
            },
            "required": ["seq"],
        }
    ),
)


def read_on(seq: int, full: Blob) -> str:
    return (
        f"[head and tail of {full.size} bytes: call {READ_EVENT} with seq={seq} and an offset for the rest]"
    )
