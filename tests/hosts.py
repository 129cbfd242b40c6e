"""A real sandboxd in a process of its own, and the small image that most tests run."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from perennial.local.downloads.cache import cached
from perennial.local.server import free_port
from sandboxd import Client
from sandboxd.runtime.cgroup import ROOT
from sandboxd.runtime.tools import RUN
from sandboxd.storage.chunks import Chunks, path_of
from sandboxd.storage.marks import Marks
from sandboxd.storage.records import Records, manifest_path
from sandboxd.storage.store import Store
from tests.forked import Forked
from tests.waiting import until, until_sync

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
TUNNEL_URL = "http://*.preview.test"
# A process whose only state is in its memory. Each line that it is sent is added to all the earlier ones.
MEMORY = 'while read -r word; do all="$all$word"; echo "$all"; done'
COUNTER = "n=0; exec 3<>/www/asked 4<>/www/told; while read -r _ <&3; do n=$((n + 1)); echo $n >&4; done"
COUNTER_PAGE = (
    '#!/bin/sh\necho >/www/asked; read -r n </www/told; printf "\\r\\n%s " $n; head -c "$CONTENT_LENGTH"\n'
)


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


def store_with_tiny(shared, folder):
    """A new store with nothing but a copy of that template, which is much less work than building it."""
    source, target = Store(str(shared)), Store(str(folder))
    golden = (records := Records(source)).manifest(records.template("tiny").checkpoint)
    (marks := Marks(records, Chunks(source))).add(golden)
    for path in *map(path_of, marks.used - {""}), manifest_path(golden.id), "templates/tiny":
        target.put(path, source.get(path))
    return folder


async def remembered(sandbox, word=""):
    """All that the sandbox's `MEMORY` process has been told, now also `word`."""
    command = await sandbox.start(MEMORY, id="memory", stdin=True, background=True)
    offset = len((await command.read()).stdout)
    await command.write(f"{word}\n".encode())
    return (await command.read(offset, wait=20)).stdout.decode().strip()


async def serve_counter(sandbox):
    """A web server on port 8000, which answers each POST with one more than the last. The count is only in memory."""
    await sandbox.write("/www/cgi-bin/next", COUNTER_PAGE, mode=0o755)
    await sandbox.run("mkfifo /www/asked /www/told")
    await sandbox.start(COUNTER, background=True)
    assert (await sandbox.run("httpd -p 127.0.0.1:8000 -h /www")).exit_code == 0
    return await sandbox.tunnel(8000)


async def visit(http, door, tunnel, token=True):
    """Its status and text. `door` is the URL that the tunnel's own name would lead to."""
    headers = {"Host": urlsplit(tunnel.origin).netloc} | ({"Sandboxd-Token": tunnel.token} if token else {})
    async with http.post(f"{door}/cgi-bin/next", data="body", headers=headers) as response:
        return response.status, (await response.text()).strip()


@asynccontextmanager
async def visiting(door, tunnel):
    """Visits go on throughout, and some come before and after. Each must be answered, and counted exactly once."""
    answers, going = [], True

    async def keep_on():
        async with aiohttp.ClientSession() as http:
            while going:
                answers.append(await visit(http, door, tunnel))

    async def three_more():
        enough = len(answers) + 3
        await until(lambda: len(answers) >= enough or visitor.done(), 120)

    visitor = asyncio.create_task(keep_on())
    try:
        await three_more()
        yield
        await three_more()
    finally:
        going = False
        await visitor
    assert answers == [(200, f"{n} body") for n in range(1, len(answers) + 1)]


def _run(command, env, log):
    """With `env` as its whole environment."""
    log.touch()
    return Forked("-m", "sandboxd", command, env=dict.fromkeys(os.environ) | env, log=log)


class Router:
    """In front of hosts that have its `token`, `store` and `TUNNEL_URL`."""

    def __init__(self, folder, store, token, hosts, **env):
        self.token, self._log = token, folder / "router.log"
        self.port, self.tunnel_port = free_port(), free_port()
        self.url, self.door = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{self.tunnel_port}"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SANDBOXD_")}
        given = {"store": store, "token": token, "hosts": " ".join(hosts), "tunnel_url": TUNNEL_URL}
        given |= {"port": self.port, "tunnel_port": self.tunnel_port}
        self.env |= {f"SANDBOXD_{name.upper()}": str(value) for name, value in given.items()} | env

    def start(self):
        self.process = _run("router", self.env, self._log)
        until_sync(lambda: "Routing on" in self._log.read_text() or not self.process.alive)
        assert self.process.alive, self._log.read_text()
        return self

    def client(self, **options):
        return Client(self.url, self.token, **options)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self._log.read_text()
        assert "Traceback" not in self._log.read_text(), self._log.read_text()


class Daemon:
    def __init__(self, home, store, **env):
        self.home, self.process = home, None
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SANDBOXD_")}
        self.env |= {"SANDBOXD_HOME": str(home), "SANDBOXD_STORE": str(store), **env}

    def launch(self, **env):
        self.home.mkdir(parents=True, exist_ok=True)
        self.process = _run("serve", self.env | env, self.home / "log")

    def start(self, **env):
        (address := self.home / "sandboxd.json").unlink(missing_ok=True)
        self.launch(**env)
        until_sync(lambda: address.exists() or not self.process.alive, 120)
        assert self.process.alive, self.log
        found = json.loads(address.read_text())
        self.url, self.token = found["url"], found["token"]
        return self

    def client(self, **options):
        return Client(self.url, self.token, **options)

    def kill(self):
        self.process.kill()

    def stop(self):
        """Also checks that it leaves nothing behind."""
        if self.process.wait(0) == 0:
            return
        if not self.process.alive:
            self.start()
        self.process.terminate()
        assert self.process.wait(120) == 0, self.log
        assert "Traceback" not in self.log, self.log
        assert (left := self.leftovers()) == [], left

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
