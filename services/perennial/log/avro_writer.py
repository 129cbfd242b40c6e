"""Writing our records as Avro, by a function that is put together once for each schema.

fastavro wants dicts, and tries a union's branches in turn for every value. That was a fifth of an executor's
time. It still does all reading, and the tests hold this writer to it.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Write = Callable[[Any], bytes]


@lru_cache(maxsize=4096)
def _long(number: int) -> bytes:
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    if rest >> 64:
        raise ValueError(f"{number} does not fit an Avro long")
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    out.append(rest)
    return bytes(out)


def _bytes(data: bytes) -> bytes:
    return _long(len(data)) + data


def _string(text: str) -> bytes:
    data = text.encode()
    return _long(len(data)) + data


_PRIMITIVES: dict[str, Write] = {
    "boolean": {False: b"\0", True: b"\1"}.__getitem__,
    "long": _long,
    "double": struct.Struct("<d").pack,
    "bytes": _bytes,
    "string": _string,
}


def writer_for(schema: Any, named: dict[str, Write] | None = None) -> Write:
    """`schema` is in canonical form. A union is null and one other type, or records that have classes' names."""
    named = dict(_PRIMITIVES) if named is None else named
    if isinstance(schema, str):
        return named[schema]
    if isinstance(schema, list):
        return _optional(writer_for(schema[1], named)) if schema[0] == "null" else _union(schema, named)
    if schema["type"] == "array":
        item = writer_for(schema["items"], named)
        return lambda items: b"".join([_long(len(items)), *map(item, items), b"\0"]) if items else b"\0"
    if schema["type"] == "enum":
        named[schema["name"]] = {symbol: _long(at) for at, symbol in enumerate(schema["symbols"])}.__getitem__
    else:
        named[schema["name"]] = _record([(f["name"], writer_for(f["type"], named)) for f in schema["fields"]])
    return named[schema["name"]]


def _record(fields: list[tuple[str, Write]]) -> Write:
    def write(record: object) -> bytes:
        values, out = record.__dict__, b""
        for name, write_field in fields:
            out += b"\0" if (value := values[name]) is None else write_field(value)
        return out

    return write


def _optional(write: Write) -> Write:
    """Only a field can be optional, and its record writes the null."""
    return lambda value: b"\2" + write(value)


def _union(branches: list[Any], named: dict[str, Write]) -> Write:
    by_class = {}
    for at, branch in enumerate(branches):
        name = branch if isinstance(branch, str) else branch["name"]
        by_class[name.rpartition(".")[2]] = _long(at), writer_for(branch, named)

    def write(record: object) -> bytes:
        index, write_branch = by_class[type(record).__name__]
        return index + write_branch(record)

    return write
