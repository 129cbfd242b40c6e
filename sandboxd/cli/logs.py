"""The log of `sandboxd serve`: lines for a person, or one JSON object a line for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime

from sandboxd.cli.terminal import tame


def show_log(format: str) -> None:
    is_text = sys.stderr.isatty() if format == "auto" else format == "text"
    handler = logging.StreamHandler()
    handler.setFormatter(_Text("%(asctime)s sandboxd: %(message)s", "%H:%M:%S") if is_text else _Json())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(not is_text)
    logging.getLogger("sandboxd").setLevel(logging.INFO)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return tame(super().format(record))


class _Json(logging.Formatter):
    """The fields are those of Perennial's services."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        failure = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | {"message": record.getMessage()} | failure)
