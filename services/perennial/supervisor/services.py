"""What all of a supervisor's partitions share."""

from dataclasses import dataclass

from perennial.history.reader import History
from perennial.ledger.balances import Balances
from perennial.log.kafka import Kafka
from perennial.settings import Settings
from perennial.store import Store


@dataclass(frozen=True)
class Services:
    settings: Settings
    kafka: Kafka
    store: Store
    history: History
    balances: Balances
