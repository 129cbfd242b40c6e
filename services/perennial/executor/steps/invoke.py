"""Running a user's function, and turning whatever it does into a result."""

import asyncio
import inspect
import logging
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from perennial.authoring.tool import CURRENT, Context, Image, Tool
from perennial.core.calls import INTERRUPTED
from perennial.core.errors import explain
from perennial.core.events import ToolStatus
from perennial.core.text import clean
from perennial.tasks import in_thread
from sandboxd import Fenced, RolledBack

log = logging.getLogger(__name__)

MAX_IMAGES = 20


class Returned(NamedTuple):
    status: ToolStatus
    text: str
    images: tuple[Image, ...] = ()


async def invoke(
    tool: Tool[..., Any], arguments: str, context: Context, reconciling: bool, computer: object = None
) -> Returned:
    function = tool.reconcile if reconciling and tool.reconcile else tool.function
    deadline = asyncio.timeout(tool.timeout)
    CURRENT.set(context)
    try:
        try:
            bound = tool.bind(arguments, context, computer)
        except ValidationError as error:
            return Returned("rejected", clean(f"The arguments are wrong, so nothing ran. {explain(error)}"))
        async with deadline:
            is_async = inspect.iscoroutinefunction(function)
            value = function(**bound) if is_async else await in_thread(lambda: function(**bound))
            value = await value if inspect.isawaitable(value) else value
        return Returned("interrupted", INTERRUPTED) if reconciling and value is None else _returned(value)
    except BaseException as error:  # Not even `sys.exit()` in a tool may end the executor.
        # A TaskGroup in the tool can leave `cancelling` set, so that alone does not mean that we were cancelled.
        cancelled = (
            isinstance(error, asyncio.CancelledError)
            and (task := asyncio.current_task())
            and task.cancelling()
        )
        if isinstance(error, GeneratorExit) or (cancelled and not deadline.expired()):
            raise
        if computer and isinstance(error, Fenced | RolledBack):
            raise
        if deadline.expired():
            return timed_out(tool)
        # The message may quote a secret, so the log gets only where it was raised.
        log.warning(
            "The tool %s raised %s in step %s, at %s.",
            tool.name,
            type(error).__name__,
            context.step_id,
            _place(error),
        )
        if reconciling:
            return Returned("interrupted", INTERRUPTED)
        return Returned("error", clean(f"{type(error).__name__}: {error}"))


def timed_out(tool: Tool[..., Any]) -> Returned:
    return Returned(
        "timed_out", f"The call did not end within {tool.timeout:g} seconds. It may have taken effect."
    )


def _returned(value: object) -> Returned:
    parts = value if isinstance(value, list | tuple) else [value]
    if not (images := tuple(part for part in parts if isinstance(part, Image))):
        return Returned("ok", _text(value))
    if len(images) > MAX_IMAGES:
        raise ValueError(f"the tool returned {len(images)} images, and the limit is {MAX_IMAGES}")
    images = tuple(Image(bytes(image.data), clean(image.media_type)[:255]) for image in images)
    return Returned("ok", "\n".join(_text(part) for part in parts if not isinstance(part, Image)), images)


def _text(value: object) -> str:
    if isinstance(value, str | bytes):
        return clean(value)
    try:
        return "" if value is None else to_json(value, fallback=str).decode()
    except ValueError:  # The call has had its effect, so a value that JSON cannot hold is no failure.
        return clean(repr(value))


def _place(error: BaseException) -> str:
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    return f"{frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else "an unknown place"
