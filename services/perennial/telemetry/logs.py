"""The log on stderr: lines for a person, or one JSON object a line for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from perennial.core.text import safe

if TYPE_CHECKING:
    from perennial.settings import Settings


def show_service_log(settings: "Settings") -> None:
    if settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty()):
        show_log()
    else:
        _show(logging.INFO, _Json())
        logging.captureWarnings(True)


def show_log(
    level: int = logging.INFO, format: str = "%(asctime)s %(levelname)s %(name)s: %(message)s"
) -> None:
    _show(level, _Text(format))


def _show(level: int, formatter: logging.Formatter) -> None:
    """Our records from `level` up, and other libraries' warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("perennial").setLevel(level)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
