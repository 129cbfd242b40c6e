"""Who may use a private tunnel. A token is its expiry, signed with the tunnel's secret."""

import hmac
import re
import time

import h11

from sandboxd.errors import Forbidden, Unauthorized
from sandboxd.network.relay import header

NAME, HEADER = "sandboxd_token", b"sandboxd-token"


def issue(secret: str, expires: int) -> str:
    return f"{expires}.{hmac.new(secret.encode(), b'%d' % expires, 'sha256').hexdigest()[:32]}"


def seconds_left(secret: str, token: str) -> float:
    found = re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]{32}", token)
    return (
        int(found[1]) - time.time()
        if found and hmac.compare_digest(token, issue(secret, int(found[1])))
        else 0
    )


class Presented:
    """A request's tokens, and its target and cookies without them. The app in the sandbox never sees one."""

    def __init__(self, request: h11.Request) -> None:
        path, _, query = request.target.decode().partition("?")
        self.in_url, parameters = _take(query.split("&"))
        self.target = f"{path}?{'&'.join(parameters)}" if parameters else path
        cookies = b";".join(value for name, value in request.headers if name == b"cookie").decode("latin-1")
        self._in_cookie, others = _take([each.strip() for each in cookies.split(";")])
        self.cookies = "; ".join(others)
        self._in_header, self._origin = header(request.headers, HEADER), header(request.headers, b"origin")

    def check(self, secret: str, origin: str) -> None:
        if seconds_left(secret, self.in_url) > 0 or seconds_left(secret, self._in_header) > 0:
            return
        if seconds_left(secret, self._in_cookie) <= 0:
            raise Unauthorized("This preview is private, and the link is missing its token or has expired.")
        # Tunnels under one domain count as one site, so a browser would let one's page use another's cookie.
        if self._origin not in ("", origin):
            raise Forbidden("A page from another origin cannot use this preview.")


def _take(pairs: list[str]) -> tuple[str, list[str]]:
    ours = [each for each in pairs if each.startswith(f"{NAME}=")]
    return ours[-1].partition("=")[2] if ours else "", [each for each in pairs if each and each not in ours]
