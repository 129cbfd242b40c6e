"""Tools as a script's functions: their names, their definitions, and the checks on a call."""

import ast
import json
import keyword
from collections.abc import Sequence
from typing import Any

from perennial.core.events import ToolSchema
from perennial.core.text import clean
from perennial.interpreter.limits import (
    MAX_NESTING,
    MAX_REQUEST_BYTES,
)

# JSON is written and parsed in the worker, where the limits apply. The defaults keep
# the names that this needs, whatever the script or a tool rebinds.
_PRELUDE = """\
import asyncio, json
__unawaited = {}
def __tool(name, dumps=json.dumps, loads=json.loads):
    async def run(request):
        __unawaited[name] -= 1
        text, is_json = await __request(name, request)
        if is_json or text.lstrip()[:1] in ("{", "["):
            try:
                return loads(text)
            except (ValueError, RecursionError):
                pass
        return text
    def call(*args, **kwargs):
        request = dumps([args, kwargs], ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        __unawaited[name] = __unawaited.get(name, 0) + 1
        return run(request)
    return call
"""


def prelude(functions: dict[str, str]) -> str:
    return _PRELUDE + "".join(f"{name} = __tool({tool!r})\n" for name, tool in functions.items())


def function_names(tools: Sequence[ToolSchema]) -> dict[str, str]:
    """The tools' names by what a script calls them. A keyword, or a name that is taken, gains a `_`."""
    functions: dict[str, str] = {}
    for tool in sorted(tools, key=lambda tool: ("-" in tool.name, tool.name)):
        name = tool.name.replace("-", "_")
        while name in functions or keyword.iskeyword(name):
            name += "_"
        functions[name] = tool.name
    return functions


def forgotten_await(code: str, tools: set[str]) -> str | None:
    """A call that is thrown away is caught before anything runs, since later calls may count on its effect."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, RecursionError, MemoryError):  # Monty's Python may be newer than ours.
        return None
    names = tools | {node.name for node in nodes if isinstance(node, ast.AsyncFunctionDef)}
    names -= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        match node:
            case ast.Expr(ast.Call(ast.Name(name))) if name in names:
                return f"Line {node.lineno} calls {name} without `await`, so nothing ran."
    return None


def checked_arguments(tool: ToolSchema, request: str) -> str:
    too_large = ValueError(f"the arguments of {tool.name} are over the limit of {MAX_REQUEST_BYTES:,} bytes")
    too_deep = ValueError(f"the arguments of {tool.name} are nested more than {MAX_NESTING} deep")
    if len(request) > MAX_REQUEST_BYTES:
        raise too_large
    try:
        positional, named = json.loads(request)
    except RecursionError:
        raise too_deep from None
    order = list(json.loads(tool.parameters).get("properties", ()))
    if len(positional) > len(order):
        raise TypeError(f"{tool.name}() takes {len(order)} positional arguments, and got {len(positional)}")
    if twice := [name for name in order[: len(positional)] if name in named]:
        raise TypeError(f"{tool.name}() got multiple values for argument {twice[0]!r}")
    arguments = dict(zip(order, positional, strict=False)) | named
    level: list[Any] = [arguments]
    for _ in range(MAX_NESTING):
        children = (child for each in level for child in (each.values() if isinstance(each, dict) else each))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep
    text = clean(json.dumps(arguments, ensure_ascii=False, allow_nan=False, separators=(",", ":")))
    if len(text.encode()) > MAX_REQUEST_BYTES:
        raise too_large
    return text


def failure(tool: str, text: str) -> RuntimeError:
    return RuntimeError(f"{tool} failed: {text}")
