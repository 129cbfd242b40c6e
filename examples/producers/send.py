"""Usage: python send.py KAFKA TOPIC AGENT TEXT"""

import io
import sys

from confluent_kafka import Producer
from fastavro import schemaless_writer
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

kafka, topic, agent, text = sys.argv[1:]
schema = load_schema("schemas/inbox/v1.avsc")

value = io.BytesIO()
value.write(b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")))
schemaless_writer(value, schema, {"text": text, "source": "shop"})

errors = []
producer = Producer({"bootstrap.servers": kafka, "partitioner": "murmur2_random", "enable.idempotence": True})
producer.produce(topic, value.getvalue(), agent, on_delivery=lambda error, _: errors.append(error))
producer.flush()
sys.exit(errors[0])
