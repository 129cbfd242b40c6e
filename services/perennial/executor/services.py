"""What all of an executor's partitions share."""

from dataclasses import dataclass, field

from perennial.executor.attempts import Attempts
from perennial.executor.definitions import Definitions
from perennial.executor.drainer import Drainer
from perennial.executor.holds import Holds
from perennial.executor.indexing import Indexing
from perennial.executor.reservations import Reservations
from perennial.executor.steps.reply import Replies
from perennial.executor.throttle import Throttle
from perennial.history.reader import History
from perennial.log.codec import Encoder
from perennial.log.control import Controls
from perennial.log.kafka import Kafka
from perennial.log.writer import Journal
from perennial.settings import Settings
from perennial.store import Store
from perennial.tasks import Turnstile


@dataclass(frozen=True)
class Services:
    settings: Settings
    kafka: Kafka
    journal: Journal
    encode: Encoder
    store: Store
    history: History
    definitions: Definitions
    attempts: Attempts
    holds: Holds
    replies: Replies
    drainer: Drainer
    controls: Controls
    reservations: Reservations
    throttle: Throttle
    indexing: Indexing
    turnstile: Turnstile = field(default_factory=Turnstile)
