"""The record of throwaway forks of computers, in the object store, so that it outlives the gateway that made one.

Each is two empty objects, written before the fork is made. A lease goes when the fork does. The other, under its
family, stays for an erasure, which must name forks that are already deleted too.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from perennial.store import Store


class Lease(NamedTuple):
    expires: int
    tenant: str
    sandbox: str


class Throwaways:
    def __init__(self, store: Store, namespace: str) -> None:
        self._store, self._folder = store, f"previews/v1/{namespace}"

    async def add(self, lease: Lease, family: str) -> None:
        await self._store.put_for_good(f"{self._family(family)}/{lease.sandbox}", b"", replace=True)
        await self._store.put_for_good(self._path(lease), b"", replace=True)

    async def leases(self) -> list[Lease]:
        """The first to expire comes first."""
        names = (name.split("_") for name in await self._names(f"{self._folder}/leases"))
        return sorted(Lease(int(expires), tenant, sandbox) for expires, tenant, sandbox in names)

    async def release(self, lease: Lease) -> None:
        await self._store.delete(self._path(lease))

    async def of(self, families: Iterable[str]) -> list[str]:
        """Every sandbox that was ever made for them."""
        return [name for family in families for name in await self._names(self._family(family))]

    async def _names(self, folder: str) -> list[str]:
        return [path.rpartition("/")[2] for path in await self._store.list(folder)]

    def _path(self, lease: Lease) -> str:
        return f"{self._folder}/leases/{lease.expires}_{lease.tenant}_{lease.sandbox}"

    def _family(self, family: str) -> str:
        return f"{self._folder}/families/{sha256(family.encode()).hexdigest()[:32]}"
