"""The world outside Perennial: a bank that pays every refund that it is asked for, even the same one twice."""

import json
import os
from pathlib import Path
from typing import NamedTuple


class Refund(NamedTuple):
    reference: str
    payment_id: str
    asked_by: int


class Bank:
    """Its books are a file in `folder`, so they outlive any process."""

    def __init__(self, folder: Path) -> None:
        self._books = folder / "refunds.jsonl"
        self._confirming = folder / "confirming"

    def pay(self, reference: str, payment_id: str) -> None:
        with self._books.open("a") as books:
            books.write(json.dumps(Refund(reference, payment_id, os.getpid())) + "\n")

    def refunds(self) -> list[Refund]:
        lines = self._books.read_text().split("\n")[:-1] if self._books.exists() else []
        return [Refund(*json.loads(line)) for line in lines]

    @property
    def confirms(self) -> bool:
        """Until it does, its caller waits. That gives the demo a sure moment to strike."""
        return self._confirming.exists()

    def start_confirming(self) -> None:
        self._confirming.touch()
