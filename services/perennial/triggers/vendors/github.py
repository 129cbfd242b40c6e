"""GitHub's webhooks, and comments on its pull requests and issues."""

import hmac
import re
import time
from itertools import count
from typing import Any
from urllib.parse import parse_qs

from perennial.core.text import instant, safe, shorten
from perennial.triggers.occurrence import Occurrence, Unusable, as_text, find, first
from perennial.triggers.vendors.api import BREAK, Api, Doubtful, Forum, Response, cut
from perennial.triggers.vendors.vendor import Request, json_object, mac
from perennial.webhooks import Undelivered

# First in the comment: no open code block can hide it, and bots that read a comment's start find no command there.
_MARKER = "<!-- perennial:"
_LONGEST = 65_000
_PAGE = 100
_ACTIVE = re.compile(
    r"""
    @ | &\#0*64(?!\d);? | &\#x0*40(?![0-9a-f]);? | &commat;  # A mention, also as an entity.
    | (?<!\S)/(?=[a-z][\w-]*(?!\S))                          # A command such as /lgtm, but no path.
    | !(?=\[) | <(?=img|image)                               # An image, whose URL GitHub would fetch.
    """,
    re.VERBOSE | re.IGNORECASE,
)


class GitHub(Forum):
    api_url = "https://api.github.com"
    address = re.compile(r"([\w-]{1,39})/((?!\.\.?#)[\w.-]{1,100})#([0-9]{1,12})", re.ASCII)

    def is_signed(self, request: Request, key: bytes) -> bool:
        expected = f"sha256={mac(key, '', request.body).hex()}"
        return hmac.compare_digest(expected, request.header("x-hub-signature-256"))

    def read(self, request: Request) -> Occurrence | None:
        body: bytes | str = request.body
        if request.body.startswith(b"payload="):  # The content type that GitHub offers first.
            body = parse_qs(request.body.decode(errors="replace")).get("payload", [""])[0]
        payload, event = json_object(body), request.header("x-github-event")
        if not (event and (id := request.header("x-github-delivery"))):
            raise Unusable("It lacks the header X-GitHub-Event or X-GitHub-Delivery.")
        if event == "ping" or as_text(first(payload, "comment.body")).startswith(_MARKER):
            return None
        type = f"{event}.{as_text(payload['action'])}" if "action" in payload else event
        number = first(payload, "pull_request.number", "issue.number")
        found = self.address.fullmatch(f"{as_text(first(payload, 'repository.full_name'))}#{as_text(number)}")
        return (
            Occurrence(id, type, payload, found.groups(), found[0])
            if found
            else Occurrence(id, type, payload)
        )

    async def post(self, api: Api, address: re.Match[str], text: str, marker: str) -> None:
        inert = _ACTIVE.sub(lambda found: found[0] + BREAK, safe(text))
        comment = {"body": f"{_MARKER}{marker} -->\n\n{cut(inert, _LONGEST)}"}
        _checked(await api.call("POST", _comments(address), body=comment))

    async def has(self, api: Api, address: re.Match[str], marker: str, since: int) -> bool:
        for page in count(1):
            query = {"since": instant(since * 1000), "per_page": str(_PAGE), "page": str(page)}
            if not isinstance(comments := _checked(await api.call("GET", _comments(address), query)), list):
                raise Doubtful("Its answer was not a list of comments.")
            if any(as_text(body).startswith(f"{_MARKER}{marker} ") for body in find(comments, "body")):
                return True
            if len(comments) < _PAGE:
                break
        return False


def _comments(address: re.Match[str]) -> str:
    return "repos/{}/{}/issues/{}/comments".format(*address.groups())


def _checked(response: Response) -> Any:
    if 200 <= response.status < 300:
        return response.body
    said = shorten(safe(as_text(first(response.body, "message") or "")), 200)
    wait: float = response.seconds("retry-after")
    if not wait and response.headers.get("x-ratelimit-remaining") == "0":
        wait = max(response.seconds("x-ratelimit-reset") - time.time(), 1)
    limited = response.status == 429 or (
        response.status == 403 and bool(wait or "rate limit" in said.lower())
    )
    # With no header, GitHub asks for a minute.
    raise Undelivered(f"It answered {response.status} {said}".rstrip(". ") + ".", not limited, wait or 60)
