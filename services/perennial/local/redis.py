"""A local Redis. It saves its data at a clean stop only, since all of it can be rebuilt from Kafka."""

from perennial.local.downloads import conda_package
from perennial.local.process import Process
from perennial.local.server import LOOPBACK, Server

REDIS_VERSION = "8.8.0"


class Redis(Server):
    name = "redis"
    _ready_line = b"Ready to accept connections"

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}"

    def _wait_until_ready(self, process: Process) -> None:
        super()._wait_until_ready(process)
        # It is loaded by now. After a crash, an empty Redis is better than one from the past.
        (self.folder / "dump.rdb").unlink(missing_ok=True)

    def _launch(self) -> Process:
        program = conda_package(f"redis-server={REDIS_VERSION}") / "bin/redis-server"
        settings = {
            "bind": LOOPBACK,
            "port": str(self.port),
            "maxmemory-policy": "noeviction",
            "save": "",
            "shutdown-on-sigterm": "save",
            "locale-collate": "C",  # It refuses to start in a locale that is not installed.
        }
        options = [word for name, value in settings.items() for word in (f"--{name}", value)]
        return Process([program, *options], log=self.log, cwd=self.folder)
