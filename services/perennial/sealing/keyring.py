"""The families' keys. Each is an object in the store, sealed under the deployment's own key.

Destroying one leaves a marker in its place. So a key that is missing is a fault, and is never taken for an erasure.
"""

import asyncio
import os
import time
from collections.abc import Collection
from contextlib import suppress
from hashlib import sha256

from pydantic import SecretStr

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.state import State
from perennial.sealing.cipher import Cipher
from perennial.sealing.key import Key
from perennial.store import Lost, Store
from perennial.tasks import in_batches, together

# A process that has not heard of an erasure holds the key for no longer.
CACHE_SECONDS = 60
_MOST_CACHED = 20_000
_DESTROYED = b"destroyed"
_LEAST_CHARACTERS = 32


class Keyring:
    """`masters` are separated by commas. The first seals new keys, and with none, new agents are not sealed."""

    def __init__(self, plain: Store, namespace: str, masters: SecretStr | None = None) -> None:
        self.plain, self._namespace = plain, namespace
        self._mark = f"keys/{namespace}/check"
        self._has_mark, self._finding_mark = False, asyncio.Lock()
        given = masters.get_secret_value().replace(",", " ").split() if masters else []
        if any(len(each) < _LEAST_CHARACTERS for each in given):
            raise PerennialError(
                f"PERENNIAL_ENCRYPTION_KEY needs {_LEAST_CHARACTERS} characters or more. "
                "`openssl rand -base64 32` makes one."
            )
        self._masters = [Cipher(sha256(each.encode()).digest()) for each in given]
        self._cache: dict[str, Key | None] = {}
        self._cached_since = time.monotonic()

    @property
    def is_on(self) -> bool:
        return bool(self._masters)

    async def check(self) -> bool:
        """Whether the deployment is encrypted. If it is, this raises unless we have its key."""
        try:
            stored = await self.plain.get(self._mark)
        except Lost:
            return False
        if self._unwrap(stored, self._mark) is None:
            raise PerennialError(_wrong_key(self._mark))
        return True

    async def take_up(self) -> None:
        """Once one executor has sealed, none may start without its key, and write in the clear."""
        if self._masters:
            await self.plain.put_for_good(self._mark, self._masters[0].seal(b"", self._mark), replace=False)
        await self.check()

    async def key(self, family: str) -> Key | None:
        """None if it has been destroyed."""
        return cache[family] if family in (cache := self._fresh()) else await self._read(family)

    async def keys(self, families: Collection[str]) -> dict[str, Key | None]:
        cache = self._fresh()
        found = {family: cache[family] for family in families if family in cache}
        missing = [family for family in families if family not in found]
        return found | dict(zip(missing, await together(map(self._read, missing)), strict=True))

    async def for_newborn(self, agent: str, family: str) -> Key | None:
        """A root gets a new key. Any other asks the store, so that none is born into an erased family."""
        if agent == family:
            path, secret = self._path(family), os.urandom(32)
            if await self.plain.put_for_good(path, self._masters[0].seal(secret, path), replace=False):
                return self._cache.setdefault(family, self._made_of(family, secret))
        return await self._read(family)

    async def store_of(self, state: State) -> Store:
        """Where the agent's large bodies are."""
        if not (state.family or state.erased):
            return self.plain
        if state.erased or not (key := await self.key(state.family or "")):
            raise PerennialError(f"{state.agent} has been erased.")
        return key.store

    async def destroy(self, family: str) -> None:
        async with self._finding_mark:
            try:
                if not self._has_mark:
                    await self.plain.get(self._mark)
                    self._has_mark = True
            except Lost as error:  # Or the marker would go to some other store, and the key live on.
                raise PerennialError(f"Nothing was erased. {error}") from None
        await self.plain.put_for_good(self._path(family), _DESTROYED, replace=True)
        self.forget(family)

    def forget(self, family: str) -> None:
        self._cache[family] = None

    async def delete_objects(self, family: str) -> None:
        await in_batches(self.plain.delete, await self.plain.list(self._folder(family)))

    def _fresh(self) -> dict[str, Key | None]:
        if (now := time.monotonic()) > self._cached_since + CACHE_SECONDS or len(self._cache) > _MOST_CACHED:
            self._cache, self._cached_since = {}, now
        return self._cache

    async def _read(self, family: str) -> Key | None:
        try:
            stored = await self.plain.get(path := self._path(family))
        except Lost as error:
            raise Unavailable(
                f"The key of {family} is missing. Restore it, or erase the agent. {error}"
            ) from None
        if stored == _DESTROYED:
            self.forget(family)
            return None
        if not (secret := self._unwrap(stored, path)):
            raise Unavailable(_wrong_key(f"the key of {family}"))
        # An erasure that we heard of meanwhile wins.
        return self._cache.setdefault(family, self._made_of(family, secret))

    def _made_of(self, family: str, secret: bytes) -> Key:
        return Key(family, secret, self.plain, self._folder(family))

    def _unwrap(self, stored: bytes, path: str) -> bytes | None:
        for master in self._masters:
            with suppress(Lost):
                return master.open(stored, path)
        if not self._masters:
            raise PerennialError("This deployment's agents are encrypted. Set PERENNIAL_ENCRYPTION_KEY.")
        return None

    def _path(self, family: str) -> str:
        return f"keys/{self._namespace}/{_hashed(family)}"

    def _folder(self, family: str) -> str:
        return f"sealed/{self._namespace}/{_hashed(family)}"


def _wrong_key(what: str) -> str:
    return f"PERENNIAL_ENCRYPTION_KEY does not open {what}. List every key that has been used, with commas."


def _hashed(family: str) -> str:
    """A disk may ignore case, and the folder of `acme` must not hold that of `acme/ada`."""
    return sha256(family.encode()).hexdigest()[:32]
