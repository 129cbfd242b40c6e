"""The console's files, from memory, under the policy that keeps what it shows from running."""

import mimetypes
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

_FOLDER = Path(__file__).with_name("console")
# Whatever this machine's own table says.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".css": "text/css", ".woff2": "font/woff2"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; frame-src {frames}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class ConsoleFiles:
    def __init__(self, preview_origins: Sequence[str]) -> None:
        self._headers = {
            "content-security-policy": _POLICY.format(frames=" ".join(preview_origins) or "'none'"),
            "cross-origin-opener-policy": "same-origin",
            "cache-control": "no-cache",
        }
        files = (file for file in _FOLDER.rglob("*") if file.is_file())
        self._files = {f"/{file.relative_to(_FOLDER).as_posix()}": _read(file) for file in files}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        found = self._files.get("/index.html" if scope["path"] == "/" else scope["path"])
        if not found or scope["method"] not in ("GET", "HEAD"):
            return await PlainTextResponse("Not found. The API is under /v1/.\n", 404)(scope, receive, send)
        content, tag, kind = found
        headers = self._headers | {"etag": tag}
        is_known = tag in Headers(scope=scope).get("if-none-match", "")
        response = Response(None, 304, headers) if is_known else Response(content, 200, headers, kind)
        return await response(scope, receive, send)


def _read(file: Path) -> tuple[bytes, str, str]:
    content, kind = file.read_bytes(), _TYPES.get(file.suffix) or mimetypes.guess_type(file.name)[0]
    return content, f'"{sha256(content).hexdigest()[:20]}"', kind or "text/plain"
