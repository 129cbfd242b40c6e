"""The families' keys. Each is an object in the store, sealed under the deployment's own key.

Destroying one leaves a marker in its place. So a key that is missing is a fault, and is never taken for an erasure.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256

from pydantic import SecretStr

from perennial.core.errors import PerennialError, Unavailable
from perennial.core.state import State
from perennial.sealing.cipher import Cipher
from perennial.sealing.key import Key
from perennial.store import Lost, Store
from perennial.tasks import together

# A process that has not heard of an erasure holds the key for no longer.
CACHE_SECONDS = 60
_DESTROYED = b"destroyed"
_LEAST_CHARACTERS = 32


class Destroyed(PerennialError):
    pass


class Keyring:
    """`masters` are separated by commas. The first seals new keys, and with none, new agents are not sealed."""

    def __init__(self, plain: Store, namespace: str, masters: SecretStr | None = None) -> None:
        self.plain, self._namespace = plain, namespace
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

    async def check(self) -> None:
        """Once one executor has sealed, none may start without its key, and write in the clear."""
        path = f"keys/{self._namespace}/check"
        if self._masters:
            await self.plain.put_for_good(path, self._masters[0].seal(b"", path), replace=False)
            self._unwrap(await self.plain.get(path), path)
        else:
            with suppress(Lost, Unavailable):
                self._unwrap(await self.plain.get(path), path)

    async def key(self, family: str) -> Key | None:
        """None if it has been destroyed."""
        if (now := time.monotonic()) > self._cached_since + CACHE_SECONDS:
            self._cache, self._cached_since = {}, now
        if family in self._cache:
            return self._cache[family]
        try:
            key = self._cache[family] = await self._read(family)
        except Lost as error:
            raise Unavailable(
                f"The key of {family} is missing. Restore it, or erase the agent. {error}"
            ) from None
        return key

    async def for_newborn(self, agent: str, family: str) -> Key | None:
        """A new key for a root, and for any other its family's, if that is sealed. Raises Destroyed."""
        path = self._path(family)
        if agent == family:
            secret = os.urandom(32)
            if await self.plain.put_for_good(path, self._masters[0].seal(secret, path), replace=False):
                return self._cache.setdefault(family, self._made_of(family, secret))
        try:
            key = self._cache[family] = await self._read(family)
        except Lost:
            return None
        if not key:
            raise Destroyed(f"{family} has been erased.")
        return key

    async def store_of(self, state: State) -> Store:
        """Where the agent's large bodies are."""
        if not (state.family or state.erased):
            return self.plain
        if state.erased or not (key := await self.key(state.family or "")):
            raise Destroyed(f"{state.agent} has been erased.")
        return key.store

    async def destroy(self, family: str) -> None:
        await self.plain.put_for_good(self._path(family), _DESTROYED, replace=True)
        self.forget(family)

    def forget(self, family: str) -> None:
        self._cache[family] = None

    async def delete_objects(self, family: str) -> None:
        paths = await self.plain.list(self._folder(family))
        for start in range(0, len(paths), 100):
            await together(self.plain.delete(path) for path in paths[start : start + 100])

    async def _read(self, family: str) -> Key | None:
        stored = await self.plain.get(path := self._path(family))
        return None if stored == _DESTROYED else self._made_of(family, self._unwrap(stored, path))

    def _made_of(self, family: str, secret: bytes) -> Key:
        return Key(family, secret, self.plain, self._folder(family))

    def _unwrap(self, stored: bytes, path: str) -> bytes:
        for master in self._masters:
            with suppress(Lost):
                return master.open(stored, path)
        if not self._masters:
            raise PerennialError("This deployment's agents are encrypted. Set PERENNIAL_ENCRYPTION_KEY.")
        raise PerennialError(
            f"PERENNIAL_ENCRYPTION_KEY does not open {path}. List the earlier key after the new one, with a comma."
        )

    def _path(self, family: str) -> str:
        return f"keys/{self._namespace}/{_hashed(family)}"

    def _folder(self, family: str) -> str:
        return f"sealed/{self._namespace}/{_hashed(family)}"


def _hashed(family: str) -> str:
    """A disk may ignore case, and the folder of `acme` must not hold that of `acme/ada`."""
    return sha256(family.encode()).hexdigest()[:32]
