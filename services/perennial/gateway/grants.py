"""The tokens in use. A request never waits for the store once its token is known, so a kill works without it."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from perennial.client.errors import RateLimited, Unauthorized
from perennial.client.tokens import Hashed, Token, TokenStore, digest, id_in
from perennial.core.errors import Unavailable
from perennial.gateway.rates import Rates
from perennial.settings import Settings
from perennial.tasks import in_batches

MAX_STREAMS = 5000
_CHECK_SECONDS, _REREAD_SECONDS, _KEPT_SECONDS = 0.5, 60, 3600


class Grant:
    """`ended` is set when its streams must stop."""

    def __init__(self, hashed: Hashed) -> None:
        self.hashed, self.ended = hashed, asyncio.Event()
        self.streams, self.used = 0, time.monotonic()

    @property
    def token(self) -> Token:
        return self.hashed.token

    def check(self) -> None:
        if (status := self.token.status()) != "active":
            self.ended.set()
            raise Unauthorized(f"The token has {'been revoked' if status == 'revoked' else status}.")

    @contextmanager
    def streaming(self) -> Iterator[None]:
        if self.streams >= MAX_STREAMS:
            raise RateLimited(f"This token has {MAX_STREAMS:,} streams open, which is the limit.")
        self.streams += 1
        try:
            yield
        finally:
            self.streams, self.used = self.streams - 1, time.monotonic()


class Grants:
    def __init__(self, settings: Settings, tokens: TokenStore) -> None:
        self._tokens = tokens
        self._known: dict[str, Grant] = {}
        self._requests = Rates(settings.request_rate, "Each token's rate of requests")
        self._look_ups = Rates(settings.request_rate, "Trying unknown tokens")
        secret = settings.admin_token and settings.admin_token.get_secret_value().strip()
        self._admin = Grant(Hashed(Token("admin", "admin", "admin"), digest(secret))) if secret else None
        self._refreshes = 0

    async def admit(self, authorization: str, address: str) -> Grant:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Unauthorized("Send a token, as `Authorization: Bearer TOKEN`.")
        grant = self._admin
        if id := id_in(secret):
            grant = self._known.get(id) or await self._look_up(id, address)
        if not grant or not grant.hashed.matches(secret):
            raise Unauthorized("The token is wrong.")
        grant.check()
        grant.used = time.monotonic()
        self._requests.take(grant.token.id)
        return grant

    def revoked(self, token: Token) -> None:
        if grant := self._known.get(token.id):
            grant.hashed = grant.hashed._replace(token=token)
            grant.ended.set()

    async def watch_expiry(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for id, grant in list(self._known.items()):
                with suppress(Unauthorized):
                    grant.check()
                if not grant.streams and time.monotonic() > grant.used + _KEPT_SECONDS:
                    del self._known[id]

    async def watch_revocations(self) -> None:
        """Now and then it reads all anyway, in case a revocation was cut short before its stamp."""
        seen, read_at = None, 0.0
        while True:
            with suppress(Unavailable):
                stamp = await self._tokens.stamp()
                if stamp != seen or time.monotonic() > read_at + _REREAD_SECONDS:
                    await self._refresh()
                    seen, read_at = stamp, time.monotonic()
            await asyncio.sleep(_CHECK_SECONDS)

    async def _refresh(self) -> None:
        self._refreshes += 1
        tokens = [each.token for each in self._known.values() if not each.ended.is_set()]
        await in_batches(self._reread, tokens)

    async def _reread(self, token: Token) -> None:
        found = await self._tokens.hashed(token.id)
        if not found or found.token.revoked:
            self.revoked(replace(token, revoked=1))

    async def _look_up(self, id: str, address: str) -> Grant | None:
        self._look_ups.take(address)
        while True:  # A refresh that began meanwhile has missed it.
            refreshes = self._refreshes
            try:
                found = await self._tokens.hashed(id)
            except Unavailable:
                raise Unavailable(
                    "The token cannot be checked, since the object store does not answer."
                ) from None
            if refreshes == self._refreshes:
                return self._known.setdefault(id, Grant(found)) if found else None
