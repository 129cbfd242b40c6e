"""Usage: python ask_with_registry.py KAFKA REGISTRY TOPIC REPLY_TOPIC AGENT TEXT"""

import sys
from pathlib import Path
from uuid import uuid4

from confluent_kafka import DeserializingConsumer, SerializingProducer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer

kafka, url, topic, reply_topic, agent, text = sys.argv[1:]
registry, message_id = SchemaRegistryClient({"url": url}), uuid4().hex
naming = {"subject.name.strategy.type": "TOPIC"}

serializer = AvroSerializer(registry, Path("schemas/inbox/v1.avsc").read_text(), conf=naming)
producer = SerializingProducer({"bootstrap.servers": kafka, "value.serializer": serializer})
producer.produce(topic, agent, {"text": text, "id": message_id, "reply_to": reply_topic})
producer.flush()

reading = {"bootstrap.servers": kafka, "group.id": message_id, "auto.offset.reset": "earliest"}
consumer = DeserializingConsumer(reading | {"value.deserializer": AvroDeserializer(registry, conf=naming)})
consumer.subscribe([reply_topic])
while (record := consumer.poll(60)) is not None and record.key() != message_id.encode():
    pass
consumer.close()
if record is None:
    sys.exit("No reply within a minute.")
print(f"{record.value()['status']}: {record.value()['text']}")
