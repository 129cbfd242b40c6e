"""The Kafka log: topics, encoding, fencing and group membership."""
