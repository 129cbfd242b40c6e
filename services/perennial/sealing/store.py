"""One family's folder of the object store. An object is sealed in pieces, so that a range can be read."""

import asyncio

from perennial.sealing.cipher import OVERHEAD, Cipher
from perennial.store import Store

_PIECE = 16 << 10
_SEALED_PIECE = _PIECE + OVERHEAD
_QUICK = 1 << 20


class SealedStore(Store):
    def __init__(self, plain: Store, folder: str, cipher: Cipher) -> None:
        self._plain, self._folder, self._cipher = plain, folder, cipher

    async def put(self, path: str, data: bytes) -> None:
        def seal() -> bytes:
            pieces = (data[at : at + _PIECE] for at in range(0, len(data), _PIECE))
            return b"".join(self._cipher.seal(piece, f"{path}#{n}") for n, piece in enumerate(pieces))

        sealed = seal() if len(data) < _QUICK else await asyncio.to_thread(seal)
        await self._plain.put(f"{self._folder}/{path}", sealed)

    async def get(self, path: str) -> bytes:
        return await self._open(await self._plain.get(f"{self._folder}/{path}"), path, 0)

    async def get_range(self, path: str, start: int, length: int) -> bytes:
        first, end = start // _PIECE, (start + length - 1) // _PIECE + 1
        span = first * _SEALED_PIECE, (end - first) * _SEALED_PIECE
        data = await self._open(await self._plain.get_range(f"{self._folder}/{path}", *span), path, first)
        return data[start % _PIECE :][:length]

    async def _open(self, sealed: bytes, path: str, first: int) -> bytes:
        def unseal() -> bytes:
            pieces = (sealed[at : at + _SEALED_PIECE] for at in range(0, len(sealed), _SEALED_PIECE))
            return b"".join(self._cipher.open(piece, f"{path}#{n}") for n, piece in enumerate(pieces, first))

        return unseal() if len(sealed) < _QUICK else await asyncio.to_thread(unseal)
