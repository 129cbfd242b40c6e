"""Consumer groups, as seen from outside. These are blocking calls. Run them on a thread.

librdkafka aborts the process if an admin request to a group's coordinator times out, and the coordinator then turns
up (its issue 4605). So the offsets that services keep go through a consumer, and no other request is let time out.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from perennial.core.errors import Unavailable
from perennial.log.acls import Acl, explain
from perennial.log.config import kafka_config
from perennial.settings import Settings

TIMEOUT = 10
_LONGEST_REQUEST = 3600
_MOST_UNANSWERED = 8

# A client is kept for as long as it waits for a coordinator, which is after its caller has given up.
_unanswered: dict[Future[Any], AdminClient] = {}


class Groups:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # A call takes its client from here, so no two threads have the same, and only a good answer puts it back.
        self._consumers: dict[str, Consumer] = {}
        self._admin: AdminClient | None = None

    def committed(self, group: str, topic: str, partition: int) -> int | None:
        with self._consumer(group) as consumer:
            [found] = _checked(consumer.committed([TopicPartition(topic, partition)], TIMEOUT))
        return found.offset if found.offset >= 0 else None

    def commit(self, group: str, offsets: list[TopicPartition]) -> None:
        """Only for a group that has no members."""
        with self._consumer(group) as consumer:
            _checked(consumer.commit(offsets=offsets, asynchronous=False))

    def offsets(self, group: str) -> list[TopicPartition]:
        """All that it has committed."""
        asked = ConsumerGroupTopicPartitions(group)
        with self._errors(group):
            return _checked(self._ask(AdminClient.list_consumer_group_offsets, asked).topic_partitions)

    def members(self, group: str) -> list[str]:
        """Their client IDs."""
        with self._errors(group):
            described = self.describe(group)
        return [each.client_id for each in described.members] if described else []

    def named(self, prefix: str) -> list[str]:
        """Those that we may describe."""
        client = AdminClient(kafka_config(self._settings, "admin"))
        with self._errors(f"{prefix}*"):
            listing = client.list_consumer_groups(request_timeout=TIMEOUT).result()
            if listing.errors:
                raise KafkaException(listing.errors[0])
        return sorted(each.group_id for each in listing.valid if each.group_id.startswith(prefix))

    def describe(self, group: str) -> Any:
        """None if there is no such group. Raises KafkaException, which tells a denial from an outage."""
        try:
            return self._ask(AdminClient.describe_consumer_groups, group, include_authorized_operations=True)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            raise

    def _ask(self, call: Callable[..., dict[str, Future[Any]]], about: object, **options: bool) -> Any:
        for answered in [each for each in list(_unanswered) if each.done()]:
            _unanswered.pop(answered, None)
        if len(set(_unanswered.values())) >= _MOST_UNANSWERED:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        client, self._admin = self._admin, None
        client = AdminClient(kafka_config(self._settings, "admin")) if client is None else client
        # A new cluster has no coordinator until it is first asked for one, and librdkafka does not ask again.
        asked: list[Future[Any]] = []
        for _ in range(math.ceil(TIMEOUT)):
            asked += call(client, [about], request_timeout=_LONGEST_REQUEST, **options).values()
            _unanswered[asked[-1]] = client
            if done := wait(asked, 1, FIRST_COMPLETED).done:
                _unanswered.pop(answer := done.pop(), None)
                result = answer.result()
                client.poll(0)
                self._admin = client
                return result
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    @contextmanager
    def _consumer(self, group: str) -> Iterator[Consumer]:
        """It never joins the group."""
        config = kafka_config(self._settings, "consumer") | {"group.id": group}
        config.pop("group.instance.id", None)
        consumer = self._consumers.pop(group, None)
        consumer = Consumer(config) if consumer is None else consumer
        with self._errors(group):
            try:
                yield consumer
            except KafkaException as error:
                # A refusal by the coordinator shows as a time-out. Its cause is in the queue.
                cause = None
                with suppress(KafkaException):
                    cause = next((each.error() for each in consumer.consume(10, 0)), None)
                    consumer.close()
                raise KafkaException(cause or error.args[0]) from None
        consumer.poll(0)
        self._consumers[group] = consumer

    @contextmanager
    def _errors(self, group: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                user = kafka_config(self._settings, "admin").get("sasl.username")
                raise Unavailable(explain([Acl("group", group, "Read")], user)) from None
            raise Unavailable(
                f"Kafka did not answer about the group {group}: {error.args[0].str()}."
            ) from None


def _checked(offsets: list[TopicPartition]) -> list[TopicPartition]:
    if error := next((each.error for each in offsets if each.error), None):
        raise KafkaException(error)
    return offsets
