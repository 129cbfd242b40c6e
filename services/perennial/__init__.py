"""Durable, forkable AI agents on your own Kafka."""
