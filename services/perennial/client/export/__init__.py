"""A trajectory for other tools: its events as JSON Lines, or its conversation as ATIF."""

from perennial.client.export.exporter import Exporter, Format, json_form

__all__ = ["Exporter", "Format", "json_form"]
