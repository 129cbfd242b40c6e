"""The Avro schema that a pydantic record implies. Run it to print one as the start of a new version."""

import json
import sys
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from perennial.core import events
from perennial.log.schemas import FOLDERS, NAMESPACE

PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes", NoneType: "null"}
TIMES = {"time", "sent_at", "deliver_at", "deadline"}
ENUMS = {
    getattr(events, name): name for name in ("Mode", "Recovery", "Api", "Failure", "ToolStatus", "TurnStatus")
}


def implied(kind):
    schema = _type(kind, "", set())
    return {"type": "record", "name": schema["name"], "namespace": NAMESPACE} | schema


def _type(annotation, field, named):
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is int and field in TIMES:
        return {"type": "long", "logicalType": "timestamp-millis"}
    if annotation in PRIMITIVES:
        return PRIMITIVES[annotation]
    if origin in (Union, UnionType):
        branches = sorted(
            (arg for arg in args if arg is not events.Unreadable), key=lambda arg: arg is not NoneType
        )
        return [_type(branch, field, named) for branch in branches]
    if origin is tuple:
        return {"type": "array", "items": _type(args[0], field, named)}
    name = ENUMS[annotation] if origin is Literal else annotation.__name__
    if name in named:
        return name
    named.add(name)
    if origin is Literal:
        return {"type": "enum", "name": name, "symbols": list(args)}
    doc = {"doc": " ".join(annotation.__doc__.split())} if annotation.__doc__ else {}
    fields = [
        {"name": name, "type": _type(field.annotation, name, named)}
        | (
            {}
            if field.is_required()
            else {"default": list(field.default) if field.default == () else field.default}
        )
        for name, field in annotation.model_fields.items()
    ]
    return {"type": "record", "name": name} | doc | {"fields": fields}


def dumps(value, indent=""):
    """JSON with one field to a line."""
    flat, inner = json.dumps(value), indent + "  "
    if len(flat) + len(indent) <= 130 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + dumps(item, inner) for item in value) + f"\n{indent}]"
    return "{\n" + ",\n".join(f'{inner}"{k}": {dumps(v, inner)}' for k, v in value.items()) + f"\n{indent}}}"


if __name__ == "__main__":
    print(dumps(implied({folder: kind for kind, folder in FOLDERS.items()}[sys.argv[1]])))
