"""The gateway's tokens. The object store keeps their hashes, so they outlast Redis."""

import hmac
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Literal, NamedTuple, get_args

import orjson

from perennial.core.errors import NotFound, PerennialError
from perennial.core.recurrence import MAX_SECONDS
from perennial.core.text import clean
from perennial.store import Lost, Store
from perennial.tasks import in_batches, now_ms

Role = Literal["viewer", "sender", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)  # Each may do all that those before it may.

_VERSION = 1
_ID = re.compile(r"[0-9a-f]{16}")
_SECRET = re.compile(rf"prn_({_ID.pattern})_[0-9a-f]{{64}}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ._@+:-]{0,99}")


@dataclass(frozen=True, slots=True)
class Token:
    """With no `tenant` it is for all agents. Its `name` is the `by` of all that it does."""

    id: str
    name: str
    role: Role
    tenant: str | None = None
    created: int = 0
    by: str = ""
    expires: int | None = None
    revoked: int | None = None

    def status(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked:
            return "revoked"
        return "expired" if self.expires and self.expires <= now_ms() else "active"


@dataclass(frozen=True, slots=True)
class Issued:
    """`secret` is what its holder sends. It is kept nowhere."""

    token: Token
    secret: str


class Hashed(NamedTuple):
    token: Token
    sha256: str

    def matches(self, secret: str) -> bool:
        return hmac.compare_digest(self.sha256, digest(secret))


def digest(secret: str) -> str:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return sha256(secret.encode()).hexdigest()


def id_in(secret: str) -> str | None:
    return found[1] if (found := _SECRET.fullmatch(secret)) else None


def check_id(id: str) -> str:
    """The error does not repeat it, since it may be a secret given by mistake."""
    if not _ID.fullmatch(id):
        raise NotFound("A token's ID is 16 hex digits. `perennial token ls` shows them.")
    return id


def _understood(stored: bytes) -> Hashed | None:
    """A later version, field or role may be a restriction that we would miss."""
    found = orjson.loads(stored)
    if found["version"] != _VERSION or not found["token"].keys() <= set(Token.__slots__):
        return None
    return Hashed(token, found["sha256"]) if (token := Token(**found["token"])).role in ROLES else None


class TokenStore:
    """`identity` keeps apart the deployments that share a store."""

    def __init__(self, store: Store, identity: str) -> None:
        self._store, self._folder = store, f"tokens/{identity}"
        self._stamp = f"{self._folder}/stamp"

    async def issue(
        self,
        name: str,
        role: Role,
        tenant: str | None,
        expires_in: float | None,
        by: str,
        latest: int | None = None,
    ) -> Issued:
        """It expires at `latest`, if not before."""
        if not _NAME.fullmatch(name):
            raise PerennialError("A token's name is up to 100 letters, digits, spaces and ._@+:-")
        if role not in ROLES:
            raise PerennialError(f"A token's role is one of {', '.join(ROLES)}.")
        if expires_in is not None and not 0 < expires_in <= MAX_SECONDS:
            raise PerennialError("A token expires in more than no time and within ten years, or never.")
        id, now = secrets.token_hex(8), now_ms()
        ends = None if expires_in is None else now + round(expires_in * 1000), latest
        token = Token(id, name, role, tenant, now, clean(by), min(filter(None, ends), default=None))
        secret = f"prn_{id}_{secrets.token_hex(32)}"
        await self._keep(Hashed(token, digest(secret)))
        return Issued(token, secret)

    async def all(self) -> list[Token]:
        ids = [path.rpartition("/")[2] for path in await self._store.list(self._folder)]
        found = await in_batches(self.hashed, ids)
        return sorted((each.token for each in found if each), key=lambda token: token.created)

    async def hashed(self, id: str) -> Hashed | None:
        return _understood(stored) if (stored := await self._read(id)) else None

    async def revoke(self, id: str, tenant: str | None = None) -> Token:
        """With a `tenant`, another's token is as if it did not exist."""
        stored = await self._read(check_id(id))
        found = _understood(stored) if stored else None
        if stored and not found and not tenant:
            raise PerennialError(
                f"A newer release issued the token {id}. This one refuses it, but cannot revoke it."
            )
        if not found or tenant not in (None, found.token.tenant):
            raise NotFound(f"There is no token {id}. See `perennial token ls`.")
        token = replace(found.token, revoked=found.token.revoked or now_ms())
        await self._keep(Hashed(token, found.sha256))
        await self._store.put(self._stamp, secrets.token_bytes(16))
        return token

    async def stamp(self) -> bytes:
        """It changes with each revocation, so gateways poll one object and not every token in use."""
        with suppress(Lost):
            return await self._store.get(self._stamp)
        return b""

    async def _read(self, id: str) -> bytes | None:
        if _ID.fullmatch(id):
            with suppress(Lost):
                return await self._store.get(f"{self._folder}/{id}")
        return None

    async def _keep(self, hashed: Hashed) -> None:
        stored = orjson.dumps({"version": _VERSION, "token": asdict(hashed.token), "sha256": hashed.sha256})
        await self._store.put_for_good(f"{self._folder}/{hashed.token.id}", stored, replace=True)
