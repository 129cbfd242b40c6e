"""The HTTP API. Its OpenAPI document is at /openapi.json."""
