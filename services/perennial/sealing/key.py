"""One family's key, and what it seals."""

import hmac
from hashlib import blake2b

from perennial.core.erasure import outline
from perennial.core.events import Event
from perennial.log.codec import Encoder
from perennial.sealing.cipher import Cipher
from perennial.sealing.store import SealedStore
from perennial.store import Store


class Key:
    """`store` is where the family's large bodies and search index go."""

    def __init__(self, family: str, secret: bytes, plain: Store, folder: str) -> None:
        self.family = family
        self.cipher = Cipher(hmac.digest(secret, b"seal", "sha256"))
        self.store = SealedStore(plain, folder, self.cipher)
        self._masking = hmac.digest(secret, b"mask", "sha256")

    def seal(self, event: Event, encode: Encoder) -> bytes:
        """The record for the log."""
        sealed = self.cipher.seal(encode(event), event.id)
        return encode(event.model_copy(update={"body": outline(event.body, self._mask), "sealed": sealed}))

    def _mask(self, text: str) -> str:
        return f"sealed:{blake2b(text.encode(), key=self._masking, digest_size=6).hexdigest()}"
