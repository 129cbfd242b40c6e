"""What a server's refusal means. Servers agree on little, so the words count as well as the status."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import orjson

from perennial.core.events import Failure, ModelCalled, ModelFailed
from perennial.core.text import clean, shorten

_MAX_WAIT_MS = 86_400_000

_SPENT = re.compile(
    r"insufficient[_ ](quota|balance|credits?|funds)|exceeded your current quota"
    r"|credit balance is too low|out of credits|budget[_ ](has been[_ ])?exceeded|spend(ing)?[_ ]limit"
    r"|reached your specified .{0,20}usage limits|exceeded_current_quota|billing[_ ](hard|not[_ ]active)",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(
    r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ]api[_ ]key|pass a valid api key",
    re.IGNORECASE,
)
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size)|maximum (model|prompt) length|(prompt|input) (is )?too long"
    r"|exceeds the maximum number of tokens|reduce the length of the messages|exceeded model token limit",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:maximum (?:context|model|prompt) length (?:is|of)|context (?:size|window|length) (?:\(|of|is)|n_ctx\W+"
    r"|tokens allowed \(|token limit:|configured limit of) ?(\d[\d,]{3,11})|(\d[\d,]{3,11}) maximum",
    re.IGNORECASE,
)
_WAIT_IN_BODY = re.compile(
    r'"retryDelay":\s*"([\d.]+)(s)"|(?:try again|retry) in ([\d.]+) ?(ms|s)', re.IGNORECASE
)
_STATUS_OF_CODE = {
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "too_many_requests": 429,
    "authentication_error": 401,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "invalid_image": 400,
    "content_filter": 400,
}


class CallFailed(Exception):
    """The attempt is over. The message may still hold secrets."""

    def __init__(self, failure: Failure, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(message)
        self.failure = failure
        self.retry_after_ms = retry_after_ms

    def event(self, intent: ModelCalled, message: str | None = None) -> ModelFailed:
        return ModelFailed(
            step=intent.step,
            attempt=intent.attempt,
            failure=self.failure,
            error=shorten(clean(" ".join((message or str(self)).split())), 1000),
            retry_after_ms=self.retry_after_ms,
            window=_window_in(str(self)) if self.failure == "overflow" else None,
        )


def refusal(status: int, headers: Mapping[str, str], body: bytes) -> CallFailed:
    """An HTTP error. The names of `headers` are in lower case."""
    text = body.decode(errors="replace")
    try:
        message = _message(orjson.loads(text)) or text
    except (orjson.JSONDecodeError, RecursionError):
        message = text
    if 300 <= status < 400:
        message = "a redirect, which is not followed. Set the base URL to the final address."
    wait = _wait_in_headers(headers)
    wait = _wait_in_body(text) if wait is None else wait
    return CallFailed(_classify(status, text), f"HTTP {status}: {message or 'no reason given'}", wait)


def error_in_stream(error: object) -> CallFailed:
    """An error that came after a 200. Its own code says what the status would have been."""
    text = repr(error)[:65_536].replace("'", '"')
    status = 500
    if isinstance(error, dict):
        code = error.get("code") or error.get("status")
        if str(code).isdecimal() and len(str(code)) == 3:
            status = int(str(code))
        else:
            status = _STATUS_OF_CODE.get(str(code)) or _STATUS_OF_CODE.get(str(error.get("type")), 500)
    message = f"an error in the stream: {_message(error) or text}"
    return CallFailed(_classify(status, text), message, _wait_in_body(text))


def _classify(status: int, body: str) -> Failure:
    if status == 403 and "flagged" in body:  # OpenRouter's moderation, which no new key would mend.
        return "rejected"
    if status in (401, 402, 403, 407):
        return "denied"
    # Gemini words its limits a minute like a spent quota, and only names the quota differently.
    if status == 429 and "PerDay" not in body and ("PerMinute" in body or "retryDelay" in body):
        return "rate_limited"
    if _SPENT.search(body) or (status == 400 and _BAD_KEY.search(body)):
        return "denied"
    if status == 429:
        return "rate_limited"
    if status == 413 or _OVERFLOW.search(body):
        return "overflow"
    return "transient" if status >= 500 or status in (408, 409, 425, 498, 499) else "rejected"


def _window_in(message: str) -> int | None:
    found = _WINDOW.search(message[:65_536])
    return tokens if found and (tokens := int((found[1] or found[2]).replace(",", ""))) >= 1000 else None


def _message(error: Any) -> str:
    """The words in any of the usual envelopes."""
    if isinstance(error, list) and error:
        return _message(error[0])
    if not isinstance(error, dict):
        return error if isinstance(error, str) else ""
    words = next(filter(None, (_message(error.get(name)) for name in ("error", "message", "detail"))), "")
    # OpenRouter says only "Provider returned error", and keeps the reason here.
    metadata = error.get("metadata")
    return f"{words}: {metadata['raw']}" if isinstance(metadata, dict) and metadata.get("raw") else words


def _wait_in_headers(headers: Mapping[str, str]) -> int | None:
    if (wait := _milliseconds(headers.get("retry-after-ms", ""), 1)) is not None:
        return wait
    after = headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(after):
            return _milliseconds(max(0, mktime_tz(date) - time.time()), 1000)
    return _milliseconds(after, 1000)


def _wait_in_body(body: str) -> int | None:
    if not (found := _WAIT_IN_BODY.search(body)):
        return None
    return _milliseconds(found[1] or found[3], 1 if found[4] == "ms" else 1000)


def _milliseconds(amount: str | float, unit: int) -> int | None:
    try:
        wait = float(amount) * unit
    except ValueError:
        return None
    return round(min(wait, _MAX_WAIT_MS)) if wait >= 0 else None
