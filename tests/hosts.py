"""A real sandboxd in a process of its own, and the small image that most tests run."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from perennial.local.downloads.cache import cached
from sandboxd import Client
from sandboxd.runtime.cgroup import ROOT
from sandboxd.runtime.tools import RUN
from tests.waiting import until_sync

TINY = """
name: tiny
from: {containerfile: Containerfile}
setup: [mkdir -p /tmp /root, "echo nobody:x:65534:65534::/:/bin/sh > /etc/passwd"]
limits: {disk: 256MiB}
"""
CONTAINERFILE = """
FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
ENV FROM_THE_IMAGE=yes
"""
# A process whose only state is in its memory. Each line that it is sent is added to all the earlier ones.
MEMORY = 'while read -r word; do all="$all$word"; echo "$all"; done'


def tiny_template(folder):
    def unpack(to):
        subprocess.run(["apt-get", "download", "busybox-static"], cwd=to, check=True, capture_output=True)
        subprocess.run(["dpkg-deb", "--extract", *to.glob("*.deb"), to], check=True)

    [busybox] = cached("busybox-static", unpack).glob("**/bin/busybox")
    (folder / "busybox").write_bytes(busybox.read_bytes())
    (folder / "busybox").chmod(0o755)
    (folder / "Containerfile").write_text(CONTAINERFILE)
    (folder / "template.yaml").write_text(TINY)
    return folder / "template.yaml"


async def remembered(sandbox, word=""):
    """All that the sandbox's `MEMORY` process has been told, now also `word`."""
    command = await sandbox.start(MEMORY, id="memory", stdin=True, background=True)
    offset = len((await command.read()).stdout)
    await command.write(f"{word}\n".encode())
    return (await command.read(offset, wait=20)).stdout.decode().strip()


class Daemon:
    def __init__(self, home, store, **env):
        self.home, self.process = home, None
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SANDBOXD_")}
        self.env |= {"SANDBOXD_HOME": str(home), "SANDBOXD_STORE": str(store), **env}

    def start(self, **env):
        self.home.mkdir(parents=True, exist_ok=True)
        (address := self.home / "sandboxd.json").unlink(missing_ok=True)
        with (self.home / "log").open("ab") as log:
            command = [sys.executable, "-m", "sandboxd", "serve"]
            self.process = subprocess.Popen(command, env=self.env | env, stdout=log, stderr=log)
        until_sync(lambda: address.exists() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log
        found = json.loads(address.read_text())
        self.url, self.token = found["url"], found["token"]
        return self

    def client(self, **options):
        return Client(self.url, self.token, **options)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Also checks that it leaves nothing behind."""
        if self.process.poll() is not None:
            if self.process.returncode == 0:
                return
            self.start()
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(120) == 0, self.log
        assert "Traceback" not in self.log, self.log
        assert self.leftovers() == []

    @property
    def log(self):
        return (self.home / "log").read_text()

    @property
    def id(self):
        return (self.home / "host").read_text().strip()

    def containers(self):
        return sorted(path.name for path in (self.home / "state/containers").iterdir())

    def leftovers(self):
        """Its mounts, cgroups and loop devices. A process or a namespace would keep its cgroup."""
        mounts = [
            line for line in Path("/proc/mounts").read_text().splitlines() if f"{RUN / self.id}" in line
        ]
        cgroups = [*ROOT.glob(f"sandboxd-{self.id}"), *ROOT.glob(f"*/sandboxd-{self.id}")]
        loops = subprocess.run(["losetup", "--list"], capture_output=True, text=True).stdout.splitlines()
        return [*mounts, *cgroups, *self.containers(), *(line for line in loops if self.id in line)]
