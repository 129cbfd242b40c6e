"""An event as the gateway sends it."""

from typing import Any, get_args

from pydantic import ValidationError

from perennial.client.export import json_form
from perennial.core.events import Body, Event, Unreadable

_BODIES: dict[str, type[Body]] = {body.type: body for body in get_args(Body)}


def to_json(event: Event) -> dict[str, Any]:
    return json_form(event) | {"family": event.family, "outline": event.sealed is not None}


def from_json(form: dict[str, Any]) -> Event:
    body: Body
    try:
        body = _BODIES[form["type"]].model_validate(form["body"])
    except (KeyError, ValidationError):
        body = Unreadable(reason=f"A newer release wrote {form['id']}. Upgrade to read it.")
    return Event.model_validate(
        form | {"type": body.type, "body": body, "sealed": b"" if form["outline"] else None}
    )
