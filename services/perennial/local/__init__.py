"""Kafka and Redis on this machine, with neither Docker nor root."""
