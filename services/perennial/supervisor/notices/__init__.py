"""Notices: what they say, and delivering them from their topic to each channel."""
