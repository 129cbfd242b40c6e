"""Sandboxes, templates and tunnels: what lasts longer than a container."""
